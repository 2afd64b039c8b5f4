"""What can be done with a selection of images."""

from collections.abc import Callable

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.results import exports
from ood_engine.workspace.results.timeline import StudyTimeline
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import gallery, review, state


@st.dialog("Selected images", width="medium", on_dismiss="rerun")
def dialog(verdicts: StudyVerdicts, rows: np.ndarray) -> None:
    st.write(f"**{text.count(len(rows), 'image')}**")
    with st.container(horizontal=True):
        review.buttons(verdicts, rows, "dialog", shortcuts=True)
        review.undo_button("dialog-undo", shortcuts=True)
    downloads(verdicts, rows, key="selected")


def panel(verdicts: StudyVerdicts, rows: np.ndarray, clear: Callable[[], None]) -> None:
    """Draw a count of `rows`, the review buttons and a gallery."""
    with st.container(horizontal=True, vertical_alignment="center"):
        flagged = int(verdicts.flagged[rows].sum())
        counter = f"**{len(rows):,} of {len(verdicts.rows):,}**, {flagged:,} flagged"
        st.markdown(counter, width="stretch")
        st.button("Clear", on_click=clear)
        with st.popover("Export"):
            downloads(verdicts, rows, key="selection")
    review.buttons(verdicts, rows, "selection", shortcuts=True)
    gallery.gallery(verdicts, rows, "selected", width=104, page_size=12)


def downloads(verdicts: StudyVerdicts, rows: np.ndarray, key: str) -> None:
    """Offer `rows` as files, each made only when asked for. Their names start with `key`."""
    results = StudyTimeline(state.study(), verdicts)
    marks = results.study.marks
    files = {
        "Scores (CSV)": (f"{key}-scores.csv", lambda: exports.csv(verdicts.table(rows, marks))),
        "Scores (Parquet)": (
            f"{key}-scores.parquet",
            lambda: exports.parquet(verdicts.table(rows, marks)),
        ),
        "All columns (Parquet)": (
            f"{key}-all-columns.parquet",
            lambda: exports.parquet(results.full_table(rows)),
        ),
        "Images (zip)": (f"{key}-images.zip", lambda: exports.images_zip(verdicts.analysis, rows)),
    }
    with st.container(horizontal=True):
        for label, (name, make) in files.items():
            st.download_button(
                label,
                make,
                name,
                key=name,
                on_click="ignore",
                icon=":material/download:",
            )
