"""A study's image sets, and adding to them after showing what was understood."""

import io
from pathlib import Path

import pandas as pd
import streamlit as st

from ood_engine import text
from ood_engine.data.items import ImageSet
from ood_engine.data.sources import open_reference, require_images
from ood_engine.errors import UserError, one_line
from ood_engine.web.access import server_path
from ood_engine.workspace.study import ROLES, SetSpec, Study
from ood_engine.workspace.uploads import Upload, store_images
from pages.common import state

_WAYS = ["Upload files or a zip", "Upload a folder", "Folder on the server"]


def list_sets(study: Study) -> None:
    for spec in sorted(study.sets, key=lambda spec: list(ROLES).index(spec.role)):
        with st.container(border=True, horizontal=True, vertical_alignment="center"):
            role = "" if spec.name == spec.role else f" :gray-badge[{spec.role}]"
            summary = _summary(spec, st.session_state.get("scanned", 0))
            st.markdown(
                f"**{text.markdown(spec.name)}**{role}  \n:small[{text.markdown(summary)}]",
                width="stretch",
            )
            with st.popover("Remove", type="tertiary", key=f"remove-{spec.name}"):
                st.button(
                    "Remove this set", key=f"drop-{spec.name}", on_click=_remove, args=(spec,)
                )
    if study.sets:
        st.button("Check folders for changes", icon=":material/refresh:", on_click=state.rescan)


@st.cache_data(max_entries=64, show_spinner=False)
def _summary(spec: SetSpec, scanned: float) -> str:
    try:
        images = spec.open()
    except (UserError, OSError) as error:
        return one_line(error)
    return images.summary() + (f"; {len(images.skipped):,} skipped" if images.skipped else "")


def _remove(spec: SetSpec) -> None:
    with state.edit() as study:
        study.sets = [other for other in study.sets if other.name != spec.name]


def add(study: Study) -> None:
    st.subheader("Add images")
    # A new key for each addition empties the widgets.
    turn = f"{study.id}-{st.session_state.get('additions', 0)}"
    suggested = "incoming" if study.with_role("reference") else "reference"
    role = st.segmented_control(
        "What are they?", list(ROLES), default=suggested, required=True, key=f"role-{turn}"
    )
    st.caption(ROLES[role])
    way = st.segmented_control("From where?", _WAYS, default=_WAYS[0], required=True, key="way")
    try:
        sources = _typed(turn) if way == _WAYS[2] else _uploaded(study, turn, way == _WAYS[1])
        if not sources:
            return
        images = open_reference(sources) if role == "reference" else require_images(sources, "that")
    except (UserError, OSError) as error:
        st.error(text.markdown(one_line(error)))
        return
    _show_understood(images)
    if st.button(f"Add as {role}", type="primary"):
        with state.edit() as changed:
            for source in sources:
                changed.add_source(
                    role, str(source), source.name if source.is_dir() else source.stem
                )
        st.session_state.additions = st.session_state.get("additions", 0) + 1
        st.rerun()


def _typed(turn: str) -> list[Path]:
    typed = st.text_input("Path of a folder, zip or other file", key=f"path-{turn}")
    if not typed.strip():
        return []
    path = server_path(typed)
    if not path.exists():
        raise UserError(f"There is no file or folder at {path}.")
    return [path]


def _uploaded(study: Study, turn: str, is_folder: bool) -> list[Path]:
    files = st.file_uploader(
        "Folder" if is_folder else "Images, zips or .npz arrays",
        accept_multiple_files="directory" if is_folder else True,
        key=f"files-{is_folder}-{turn}",
    )
    identity = [file.file_id for file in files]
    if st.session_state.get("staged", (None,))[0] != identity:
        uploads = [Upload(file.name, io.BytesIO(file.getvalue())) for file in files]
        st.session_state.staged = (identity, store_images(study, uploads))
    return st.session_state.staged[1]


def _show_understood(images: ImageSet) -> None:
    st.success(text.markdown(f"Found {images.summary()}."))
    if len(images.class_counts) > 8:
        with st.expander("All classes"):
            counts = pd.DataFrame(images.class_counts.items(), columns=["Class", "Images"])
            st.dataframe(counts, hide_index=True)
    if images.skipped:
        with st.expander(f"{text.count(len(images.skipped), 'file')} skipped"):
            st.dataframe(pd.DataFrame(images.skipped, columns=["File", "Why"]), hide_index=True)
