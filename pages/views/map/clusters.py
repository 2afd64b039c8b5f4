"""Flagged images as clusters of look-alikes, each of which can be reviewed at once."""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks.map import FindClusters
from pages.common import gallery, map_view, review, state, waiting

_AT_FIRST = 5


def show(verdicts: StudyVerdicts) -> None:
    st.subheader("Kinds of flagged images")
    flagged = verdicts.flagged & verdicts.counted
    if not flagged.any():
        st.caption("No image is flagged. Add images to be judged, or raise the false-alarm rate.")
        return
    job = Job(state.study_id(), FindClusters(verdicts.method.id, verdicts.false_alarm))
    if not waiting.watch(job, "Grouping look-alikes"):
        return
    found = job.result().found
    alone = flagged.copy()
    for rows, _ in found:
        alone[rows] = False
    st.caption(
        f"{text.count(len(found), 'cluster')} of look-alikes among the "
        f"{text.count(int(flagged.sum()), 'flagged image')}, largest first."
    )
    shown = st.session_state.get("clusters_shown", _AT_FIRST)
    for number, (rows, nearest) in enumerate(found[:shown]):
        has_classes = len(verdicts.analysis.classes) > 1
        note = f":small[Nearest known class: {text.markdown(nearest)}]" if has_classes else ""
        _card(verdicts, rows, f"{len(rows):,} images like these", note, f"cluster-{number}")
    if len(found) > shown:
        more = {"clusters_shown": shown + 2 * _AT_FIRST}
        st.button("Show more clusters", on_click=st.session_state.update, args=(more,))
    if alone.any():
        title = f"{text.count(int(alone.sum()), 'image')} in no cluster"
        _card(verdicts, verdicts.most_unusual_first(alone), title, "", "alone")


def _card(verdicts: StudyVerdicts, rows: np.ndarray, title: str, note: str, key: str) -> None:
    # The most typical alone would look more alike than the images that a click then marks.
    shown = np.concatenate([rows[:1], np.random.default_rng(0).permutation(rows[1:])])
    with st.container(border=True, key=key):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.markdown(f"**{title}**  \n{note}", width="stretch")
            if st.button("Select", key=f"{key}-select", icon=":material/my_location:"):
                map_view.select(verdicts, rows, reveal=True)
                st.rerun()
            review.buttons(verdicts, rows, key)
        gallery.gallery(verdicts, shown, f"{key}-images", width=96, one_row=True)
