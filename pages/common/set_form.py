"""Adding images to a study, after showing what was understood."""

import time
from pathlib import Path

import streamlit as st

from ood_engine.common import text
from ood_engine.data.sources import open_images
from ood_engine.errors import UserError, one_line
from ood_engine.serving.access import server_path
from ood_engine.workspace.study import ROLES, SetSpec, Study
from pages.common import catalogue_form, changes, set_list, staging

_FILES, _FOLDER, _SERVER, _CATALOGUE = _WAYS = ["Files or a zip", "Folder", "Server", "Catalogue"]
_FEATURES = "precomputed features"
_JOINS = "They join the present reference. For a different one, start a new study."


def show(study: Study) -> None:
    turn = staging.turn(study, "images")
    way = st.segmented_control("From", _WAYS, default=_FILES, required=True, key="way")
    if way in (_SERVER, _CATALOGUE):
        staging.staged(study, "images")
    if way == _CATALOGUE:
        catalogue_form.show(study)
        return
    suggested = "incoming" if study.with_role("reference") else "reference"
    role = st.pills(
        "What are they?",
        list(ROLES),
        default=suggested,
        required=True,
        key=f"role-{turn}",
        wrap=True,
    )
    joins = role == "reference" and study.with_role(role)
    st.caption(_JOINS if joins else ROLES[role])
    try:
        sources = _typed(turn) if way == _SERVER else _uploaded(study, turn, way == _FOLDER)
        if not sources:
            return
        found = set_list.understand(SetSpec(role, role, list(map(str, sources))), time.time() - 10)
    except (UserError, OSError) as error:
        st.error(text.markdown(one_line(error)), icon=":material/error:")
        return
    st.success(text.markdown(f"Found {found.summary}."))
    set_list.details(found)
    if st.button(f"Add as {role}", type="primary"):
        _add(role, sources, found.are_features)
        staging.clear("images")
        st.rerun()


def _add(role: str, sources: list[Path], are_features: bool) -> None:
    # Such as a lone README beside a zip, which would make a set without images.
    usable = [s for s in sources if len(sources) == 1 or open_images(s)]
    with changes.edit() as study:
        for source in usable:
            study.add_source(role, str(source), source.name if source.is_dir() else source.stem)
        if role == "reference" and are_features:
            study.models.setdefault(_FEATURES, {"source": _FEATURES})
            study.model = _FEATURES


def _typed(turn: str) -> list[Path]:
    label = "Path of a folder, zip, CSV list, Parquet or .npz file"
    typed = st.text_input(label, key=f"path-{turn}")
    return [server_path(typed)] if typed.strip() else []


def _uploaded(study: Study, turn: str, is_folder: bool) -> list[Path]:
    files = st.file_uploader(
        "A folder" if is_folder else "Images, zips, Parquet, .npz arrays or a CSV list",
        accept_multiple_files="directory" if is_folder else True,
        key=f"files-{is_folder}-{turn}",
    )
    return staging.staged(study, "images", files)
