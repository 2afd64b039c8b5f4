"""What changed in the incoming images, for every page that leads with it."""

import streamlit as st

from ood_engine.common import text
from ood_engine.monitoring.findings import NEW
from ood_engine.monitoring.timeline import Timeline
from ood_engine.workspace.results.timeline import StudyTimeline
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import gallery, review, state, waiting


def lead(verdicts: StudyVerdicts) -> Timeline | None:
    """Return the timeline of a study whose only images to judge are incoming ones.

    Until it is there, show progress and return None.
    """
    if verdicts.known.any() or verdicts.novel.any() or not verdicts.incoming.any():
        return None
    results = StudyTimeline(state.study(), verdicts)
    with st.container():  # always there, so that what follows keeps its place
        is_done = waiting.watch(results.following, "Testing the batches")
    return results.result() if is_done else None


def show(verdicts: StudyVerdicts, timeline: Timeline, most: int, *, with_review: bool) -> None:
    """Draw the first few findings, each with its pictures."""
    for number, finding in enumerate(timeline.findings[:most]):
        key = f"finding-{number}"
        with st.container(border=True, key=key):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.markdown(f"**{text.markdown(timeline.caption(finding))}**", width="stretch")
                if with_review and finding.what == NEW:
                    review.buttons(verdicts, finding.rows, key)
            gallery.gallery(verdicts, finding.rows, f"{key}-images", width=96, one_row=True)


def link() -> None:
    st.page_link(
        "pages/timeline.py", label="See each batch on Timeline", icon=":material/timeline:"
    )
