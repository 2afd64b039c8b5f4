"""What changed in the incoming images, and when?"""

import streamlit as st

from ood_engine.common import text
from ood_engine.monitoring.batches import AUTO, ways_to_batch
from ood_engine.workspace.results.timeline import StudyTimeline
from pages.common import findings, review, state, waiting, widgets
from pages.views.timeline import charts, handoff

FINDINGS_AT_FIRST = 4

with st.container(horizontal=True, vertical_alignment="center"):
    st.title("Timeline", width="stretch")
    review.undo_button()
verdicts = state.verdicts()
if not verdicts.incoming.any():
    state.stop_with(
        "A timeline follows unlabelled images over time. Add an incoming set, such as a folder "
        "with a subfolder for each day."
    )
results = StudyTimeline(state.study(), verdicts)
top = st.container()

with st.container(horizontal=True, vertical_alignment="bottom"):
    ways = ways_to_batch(verdicts.images)
    st.selectbox(
        "Batches by",
        list(ways),
        list(ways).index(results.batch_by),
        format_func=ways.__getitem__,
        width=300,
        **widgets.bound("batch-by", results.batch_by, state.setter("batch_by")),
    )
    st.button("Look for new images", icon=":material/refresh:", on_click=state.rescan)
    note = st.empty()

with top:
    waiting.require(results.following, "Testing the batches")
    waiting.watch(results.clustering, "Grouping look-alikes")
    timeline = results.result()
    st.header(text.markdown(timeline.headline()))
    count = len(timeline.findings)
    shows_all = count > FINDINGS_AT_FIRST and st.toggle(f"Show all {count} findings")
    findings.show(verdicts, timeline, count if shows_all else FINDINGS_AT_FIRST, with_review=True)

batches = timeline.batches
chosen = f", by {ways.get(batches.by, batches.by).lower()}" if results.batch_by == AUTO else ""
note.caption(
    text.markdown(
        f"{text.count(int(timeline.incoming.sum()), 'image')} in "
        f"{text.count(len(batches.names), 'batch', 'batches')}{chosen}. Click a bar for its images."
    )
)
charts.show(verdicts, timeline)
handoff.show(verdicts, timeline)
