"""Which image Inspect shows: the one in its link, with steps to the previous and the next."""

import functools

import numpy as np
import pandas as pd
import streamlit as st

from ood_engine.workspace.results import galleries
from ood_engine.workspace.results.analysis import Analysis
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import address, review, state


def current(verdicts: StudyVerdicts) -> int:
    """Return the row in the link, or else the most unusual one, which the link then names."""
    linked = st.query_params.get("image")
    row = verdicts.analysis.row_of(linked or "")
    if digest := review.just_unmarked():  # show the image whose mark was taken back
        same = verdicts.rows.digest == digest
        if same.any() and not (row is not None and same.iat[row]):
            row = int(same.argmax())
    if row is None:
        if not verdicts.judged.any():
            state.stop_with("There is nothing to inspect yet. Add images to be judged.")
        if linked:
            st.info("That image is not in this study. Here is the most unusual one that is.")
        row = int(verdicts.most_unusual_first(verdicts.judged)[0])
    if linked != verdicts.rows.id.iat[row]:
        st.query_params.update(study=state.study_id(), image=verdicts.rows.id.iat[row])
        address.remember()
    return row


def steps(verdicts: StudyVerdicts, row: int) -> None:
    """Step through the gallery that the image came from, or else from most to least unusual."""
    order = _rows_of_gallery(verdicts.analysis, st.query_params.get("gallery", ""))
    if row not in order:
        order = verdicts.most_unusual_first(verdicts.judged == verdicts.judged[row])
    at = int((order == row).argmax())

    def step(label: str, shortcut: str, to: int) -> None:
        possible = 0 <= to < len(order)
        image = verdicts.rows.id.iat[order[to if possible else at]]
        st.button(
            label,
            shortcut=shortcut,
            disabled=not possible,
            on_click=st.query_params.update,
            args=({"image": image},),
        )

    with st.container(horizontal=True, vertical_alignment="center", width="content"):
        step("Previous", "Left", at - 1)
        st.markdown(f"{at + 1:,} of {len(order):,}", width="content")
        step("Next", "Right", at + 1)


@functools.lru_cache(maxsize=2)
def _rows_of_gallery(analysis: Analysis, name: str) -> np.ndarray:
    ids = analysis.rows.id.drop_duplicates()
    found = pd.Index(ids).get_indexer(galleries.load(analysis.study_id, name))
    return ids.index.to_numpy()[found[found >= 0]]
