"""How to read a source that does not speak for itself: which files, and which columns."""

from typing import Any, NamedTuple

import streamlit as st

from ood_engine.data import download
from ood_engine.data.items import Item
from ood_engine.errors import UserError
from ood_engine.workspace.study.sets import Files

_ENCODINGS = ["shift_jis", "gbk", "big5", "euc_kr", "cp866", "cp1251", "cp1250", "cp1252"]
_FIELDS = ("files", "path_column", "label_column", "list_file", "image_folder", "encoding")


class PartInfo(NamedTuple):
    name: str
    role: str
    size: int
    example: Item


class Outline(NamedTuple):
    """What a page shows of a download."""

    parts: list[PartInfo]
    lists: dict[str, list[str]]  # the columns of each, by name
    problem: str = ""


def outline(files: Files, since: float) -> Outline:
    """List the parts that the file filter leaves, as they were at some time after `since`."""
    try:
        return _outline(files.as_of(since))
    except UserError as error:  # the widgets that mend it must still be drawn
        return Outline([], {}, str(error))


@st.cache_data(max_entries=16, show_spinner="Listing the files")
def _outline(files: Files) -> Outline:
    found = download.scan(files.selection)
    allowed, parts = download.allowed_files(found, files.selection), []
    for name, role, positions in found.parts:
        if kept := [at for at in positions if allowed[at] or role == "masks"]:
            parts.append(PartInfo(name, role, len(kept), found.images.items[kept[0]]))
    return Outline(parts, found.lists, found.list_problem)


def said(turn: str) -> dict[str, Any]:
    """Return the fields of a Selection that the widgets of `ask` hold."""
    values = {name: st.session_state.get(f"{name}-{turn}") for name in _FIELDS}
    return {name: value.strip() for name, value in values.items() if value and value.strip()}


def ask(found: Outline, turn: str) -> None:
    def choice(label: str, name: str, options: list[str], placeholder: str) -> None:
        key = f"{name}-{turn}"
        options = list(dict.fromkeys(filter(None, [*options, st.session_state.get(key)])))
        st.selectbox(
            label, options, None, key=key, placeholder=placeholder, accept_new_options=True
        )

    columns = [column for listed in found.lists.values() for column in listed]
    with st.expander("How to read them", expanded=bool(found.problem), icon=":material/tune:"):
        st.text_input(
            "File filter",
            placeholder="All images. For example: *.jpg, !*_thumb.*",
            help="Patterns between commas. One that starts with ! leaves files out.",
            key=f"files-{turn}",
        )
        with st.container(horizontal=True):
            choice("Path column", "path_column", columns, "Of a list")
            choice("Label column", "label_column", columns, "Of a list")
        with st.container(horizontal=True):
            choice("List", "list_file", list(found.lists), "If there are several")
            choice("Image folder", "image_folder", [], "Where a list's paths start")
        choice("Encoding", "encoding", _ENCODINGS, "Of names and lists, if they look garbled")
