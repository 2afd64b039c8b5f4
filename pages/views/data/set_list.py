"""A study's image sets, a line for each, and what was understood of them."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.data.download import A_MASK
from ood_engine.data.items import Skipped
from ood_engine.data.roles import Role
from ood_engine.data.sources import require_images
from ood_engine.errors import UserError, one_line
from ood_engine.storage.files import workspace_root
from ood_engine.workspace.study.sets import Files, SetSource, StudySet, open_files
from ood_engine.workspace.study.study import Study
from pages.common import editing, state

_MOST_ROWS = 10_000


class Understood(NamedTuple):
    summary: str
    size: int
    are_features: bool
    classes: dict[str, int]
    skipped: list[Skipped]
    masks: int  # how many of the images have one
    nouns: tuple[str, str]  # what one of `classes` is called, and several

    @property
    def brief(self) -> str:
        parts = [text.count(self.size, "row" if self.are_features else "image")]
        parts += [text.count(len(self.classes), *self.nouns)] * bool(self.classes)
        parts += [text.count(self.masks, "mask")] * bool(self.masks)
        skipped = sum(why != A_MASK or not self.masks for _, why in self.skipped)
        return " · ".join(parts + [f"{skipped:,} skipped"] * bool(skipped))


def understand(files: list[Files], role: Role, since: float) -> Understood:
    """List `files` as they were at some time after `since`."""
    return _understand([each.as_of(since) for each in files], role)


@st.cache_data(max_entries=64, show_spinner="Listing the files")
def _understand(files: list[Files], role: Role) -> Understood:
    names = text.some(Path(each.path).name for each in files)
    images = require_images(open_files(files, role), names)
    counts = images.class_counts
    masks = sum(images.mask_of(item) is not None for item in images.items) if images.masks else 0
    nouns = ("subfolder", "subfolders") if role == Role.INCOMING else ("class", "classes")
    if role == Role.INCOMING and images.columns is not None:
        nouns = ("label", "labels")
    found = (len(images), images.are_features, counts, images.skipped, masks, nouns)
    return Understood(images.summary(*nouns), *found)


def show(study: Study) -> None:
    with st.container(border=True, gap=None, key="sets"):
        for each in sorted(study.sets, key=lambda each: list(Role).index(each.role)):
            _set_line(each, is_idle=each.role == Role.CALIBRATION and each is not study.calibration)
            for source in each.sources if len(each.sources) > 1 else ():
                _source_line(source)
    if any(_is_on_server(source.files) for source in study.sources):
        refresh = ":material/refresh:"
        st.button(
            "Check the files for changes", type="tertiary", icon=refresh, on_click=state.rescan
        )


def _set_line(shown: StudySet, is_idle: bool) -> None:
    files = [source.files for source in shown.sources]
    try:
        found = understand(files, shown.role, state.scanned())
        brief = f":gray[{found.brief}{' · not in force' * is_idle}]"
    except (UserError, OSError) as error:
        found, problem, brief = None, one_line(error), ":red[cannot be read]"
    role = "" if shown.name == shown.role else f" :gray-badge[{shown.role}]"
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        st.markdown(f"**{text.markdown(shown.name)}**{role} &ensp;:small[{brief}]", width="stretch")
        with st.popover("Details", type="tertiary", key=f"details-{shown.id}"):
            st.caption(shown.role.description)
            editing.name_field(shown.id, shown.name)
            for source in shown.sources:
                st.text(source.files.path if _is_on_server(source.files) else source.name)
                if parts := source.files.selection.parts:
                    st.caption(text.markdown(f"Of it: {text.some(parts, 8)}"))
            if found:
                details(found)
            else:
                st.error(text.for_app(problem))
        remove = state.change(Study.remove_set, shown.id)
        editing.remove_button("set", shown.id, _consequence(files), remove)


def _source_line(source: SetSource) -> None:
    as_class = f", as {source.files.label}" if source.files.label else ""
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        st.markdown(f"&emsp;:small[{text.markdown(source.name + as_class)}]", width="stretch")
        with st.popover("Rename", type="tertiary", key=f"details-{source.id}"):
            editing.name_field(source.id, source.name)
        remove = state.change(Study.remove_source, source.id)
        editing.remove_button("part", source.id, _consequence([source.files]), remove)


def _consequence(files: list[Files]) -> str:
    if any(Path(each.path).is_relative_to(workspace_root() / "studies") for each in files):
        return "The study's own copies of these images are deleted for good."
    return "The files stay where they are."


def details(found: Understood) -> None:
    if found.classes:
        with st.expander(text.count(len(found.classes), *found.nouns)):
            counts = pd.DataFrame(found.classes.items(), columns=[found.nouns[0].title(), "Images"])
            st.dataframe(counts, hide_index=True)
    if found.skipped:
        reasons = Counter(reason.partition(";")[0] for _, reason in found.skipped).most_common()
        why = text.some(f"{reason} ({count:,})" for reason, count in reasons)
        with st.expander(text.markdown(f"{text.count(len(found.skipped), 'file')} skipped: {why}")):
            files = pd.DataFrame(found.skipped[:_MOST_ROWS], columns=["File", "Why"])
            st.dataframe(files, hide_index=True)


def _is_on_server(files: Files) -> bool:
    path = Path(files.path)
    return path.is_absolute() and not path.is_relative_to(workspace_root())
