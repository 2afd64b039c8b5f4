"""Adding images to a study, after showing what was understood."""

import dataclasses
import time
from pathlib import Path

import streamlit as st

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.errors import UserError
from ood_engine.serving.access import server_path
from ood_engine.workspace.study import adding
from ood_engine.workspace.study.adding import Reading
from ood_engine.workspace.study.sets import Files
from ood_engine.workspace.study.study import Study
from pages.common import errors, staging
from pages.views.data import catalogue_form, download_form, reading_form, set_list

_FILES, _FOLDER, _SERVER, _CATALOGUE = _WAYS = ["Files or a zip", "Folder", "Server", "Catalogue"]
_WHOLE = "a whole download"
_ABOUT_WHOLE = (
    "A data set as you downloaded it. Each folder gets a role, and known images are split."
)
_JOINS = "They join the present reference. For a different one, start a new study."


def show(study: Study) -> None:
    turn = staging.turn(study, "images")
    way = st.segmented_control("From", _WAYS, default=_FILES, required=True, key="way")
    if way in (_SERVER, _CATALOGUE):
        staging.staged(study, "images")
    if way == _CATALOGUE:
        catalogue_form.show(study)
        return
    role = st.pills(
        "What are they?",
        [*Role, _WHOLE],
        default=Role.INCOMING if study.reference else Role.REFERENCE,
        required=True,
        key=f"role-{turn}",
        wrap=True,
    )
    joins = role == Role.REFERENCE and study.reference
    st.caption(_ABOUT_WHOLE if role == _WHOLE else _JOINS if joins else Role(role).description)
    with errors.shown("images"):
        paths = _typed(turn) if way == _SERVER else _uploaded(study, turn, way == _FOLDER)
        if paths:
            _read(study, role, paths, turn)


def _read(study: Study, role: str, paths: list[Path], turn: str) -> None:
    reading = reading_form.said(turn)
    first = Files(str(paths[0]), reading=reading)
    found = reading_form.outline(first, time.time() - 10)
    reading_form.ask(found, turn)
    if found.problem and (not found.parts or role in (Role.REFERENCE, _WHOLE)):
        raise UserError(found.problem)
    roles = {part.role for part in found.parts}
    is_mixed = role == Role.REFERENCE and len(paths) == 1 and {"reference", "novel"} <= roles
    if role == _WHOLE and len(paths) > 1:
        raise UserError("A whole download is one folder, zip or list. Add them one at a time.")
    if is_mixed:
        st.info("This seems to hold novel images too. Check the role of each folder.")
    if is_mixed or (role == _WHOLE and found.parts):
        download_form.show(study, first, found, turn)
    else:
        _confirm(study, Role.REFERENCE if role == _WHOLE else Role(role), paths, reading, turn)


def _confirm(study: Study, role: Role, paths: list[Path], reading: Reading, turn: str) -> None:
    files = adding.files_of(role, paths, reading)
    flat, label = adding.without_class(study, role, files), None
    if flat:
        names = text.markdown(text.some(Path(each.path).stem for each in flat))
        st.info(f"The reference will have classes, but the images of {names} have none.")
        present = study.reference.open().class_counts if study.reference else {}
        label = st.selectbox(
            "Their class",
            list(present),
            index=None,
            placeholder="Choose one, or type a new name",
            accept_new_options=True,
            key=f"class-{turn}",
        )
        if not label:
            return
    files = [dataclasses.replace(each, label=label) if each in flat else each for each in files]
    found = set_list.understand(files, role, time.time() - 10)
    st.success(text.for_app(f"Found {found.summary.removesuffix('.')}."))
    set_list.details(found)
    if st.button(f"Add as {role}", key=f"add-{turn}", type="primary"):
        adding.add_images(study.id, role, paths, label, reading)
        staging.clear("images")
        st.rerun()


def _typed(turn: str) -> list[Path]:
    label = "Path of a folder, zip, list, Parquet or .npz file"
    typed = st.text_input(label, key=f"path-{turn}")
    return [server_path(typed)] if typed.strip() else []


def _uploaded(study: Study, turn: str, is_folder: bool) -> list[Path]:
    files = st.file_uploader(
        "A folder" if is_folder else "Images, zips, Parquet, .npz arrays or a list",
        accept_multiple_files="directory" if is_folder else True,
        key=f"files-{is_folder}-{turn}",
    )
    return staging.staged(study, "images", files)
