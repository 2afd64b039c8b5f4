"""A study's image sets, a line for each, and what was understood of them."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.data.items import Skipped
from ood_engine.data.sources import require_images
from ood_engine.errors import UserError, one_line
from ood_engine.storage.files import workspace_root
from ood_engine.workspace.fingerprint import fingerprint
from ood_engine.workspace.study import ROLES, SetSpec, Study
from pages.common import changes, state

_MOST_ROWS = 10_000


class Understood(NamedTuple):
    summary: str
    size: int
    are_features: bool
    classes: dict[str, int]
    skipped: list[Skipped]

    @property
    def brief(self) -> str:
        parts = [text.count(self.size, "row" if self.are_features else "image")]
        parts += [text.count(len(self.classes), "class", "classes")] * bool(self.classes)
        return " · ".join(parts + [f"{len(self.skipped):,} skipped"] * bool(self.skipped))


def understand(spec: SetSpec, since: float) -> Understood:
    """`spec` as its files were at some time after `since`."""
    return _understand(spec, [fingerprint(source, since) for source in spec.sources])


@st.cache_data(max_entries=64, show_spinner="Listing the files")
def _understand(spec: SetSpec, fingerprints: list[str]) -> Understood:
    images = require_images(spec.open(), text.some(map(_last_name, spec.sources)) or spec.name)
    are_features = images.items[0].kind == "features"
    counts = images.class_counts
    return Understood(images.summary(), len(images), are_features, counts, images.skipped)


def show(study: Study) -> None:
    with st.container(border=True, gap=None, key="sets"):
        for spec in sorted(study.sets, key=lambda spec: list(ROLES).index(spec.role)):
            _line(spec)
    if any(
        Path(s).is_absolute() and not _is_upload(s) for spec in study.sets for s in spec.sources
    ):
        refresh = ":material/refresh:"
        st.button(
            "Check the files for changes", type="tertiary", icon=refresh, on_click=state.rescan
        )


def _line(spec: SetSpec) -> None:
    try:
        found = understand(spec, st.session_state.get("scanned", 0))
        brief = f":gray[{found.brief}]"
    except (UserError, OSError) as error:
        found, problem, brief = None, one_line(error), ":red[cannot be read]"
    role = "" if spec.name == spec.role else f" :gray-badge[{spec.role}]"
    with st.container(horizontal=True, vertical_alignment="center", gap="small"):
        st.markdown(f"**{text.markdown(spec.name)}**{role} &ensp;:small[{brief}]", width="stretch")
        with st.popover("Details", type="tertiary", key=f"details-{spec.name}"):
            st.caption(ROLES[spec.role])
            for source in spec.sources:
                st.text(_last_name(source) if _is_upload(source) else source)
            if spec.picked:
                st.text(f"{text.count(len(spec.picked), 'image')} picked from other sets")
            if found:
                details(found)
            else:
                st.error(text.markdown(problem))
            key = f"remove-set-{spec.name}"
            st.button(
                "Remove this set", key, icon=":material/delete:", on_click=_remove, args=[spec]
            )


def details(found: Understood) -> None:
    if found.classes:
        with st.expander(text.count(len(found.classes), "class", "classes")):
            counts = pd.DataFrame(found.classes.items(), columns=["Class", "Images"])
            st.dataframe(counts, hide_index=True)
    if found.skipped:
        reasons = Counter(reason.partition(";")[0] for _, reason in found.skipped).most_common()
        why = text.some(f"{reason} ({count:,})" for reason, count in reasons)
        with st.expander(text.markdown(f"{text.count(len(found.skipped), 'file')} skipped: {why}")):
            files = pd.DataFrame(found.skipped[:_MOST_ROWS], columns=["File", "Why"])
            st.dataframe(files, hide_index=True)


def _is_upload(source: str) -> bool:
    return Path(source).is_relative_to(workspace_root())


def _last_name(source: str) -> str:
    return Path(source).name


def _remove(spec: SetSpec) -> None:
    with changes.edit() as study:
        study.remove_set(spec.name)
