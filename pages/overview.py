"""Does it work?"""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.figures.scores import histogram
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import DEMO_ID
from ood_engine.workspace.study.examples import story_of
from ood_engine.workspace.tasks import catalogue
from pages.common import advice, components, findings, gallery, notices, state, waiting
from pages.views.overview import dropped, examples, slides, tour

if tour.is_on():
    tour.show()
    st.stop()

study = state.study()
story = story_of(study.id)
with st.container(horizontal=True, vertical_alignment="center"):
    st.title(text.markdown(study.name), width="stretch")
    if study.reference:
        st.button("Take the tour", type="primary", icon=":material/tour:", on_click=tour.start)
    if story or not study.reference:
        with st.popover("Examples", icon=":material/photo_library:", key=state.key("examples")):
            examples.offer()
    if study.id == DEMO_ID and st.button("Use my own images", icon=":material/upload:"):
        state.open_study(store.create("My images").id)
        st.switch_page("pages/data.py")
if story:
    st.caption(story)
if download := catalogue.pending(study):
    waiting.require(download, "Fetching the photos")
    st.rerun()

verdicts = state.verdicts()
timeline = findings.lead(verdicts)
st.header(text.markdown((timeline or verdicts).headline()))

caught = np.flatnonzero(verdicts.flagged & slides.suspects(verdicts))
with st.container(gap="xsmall"):
    if len(caught) and not (timeline and timeline.findings):
        surest = verdicts.surest_first(caught)
        was_sure = verdicts.novel.any() and verdicts.rows.confidence.iat[surest[0]] > 0.9
        st.markdown(
            "**The classifier was sure. The detector was not fooled.**"
            if was_sure and len(verdicts.analysis.classes) > 1
            else "**Flagged as unfamiliar**"
        )
        gallery.gallery(verdicts, surest, key="caught", one_row=True)

left, right = st.columns([3, 2], gap="medium")
with left:
    if timeline:
        findings.show(verdicts, timeline, most=3, with_review=False)
        findings.link()
    advice.show(verdicts)
    notices.show(verdicts)
with right:
    dropped.show(verdicts)

with st.container(horizontal=True):
    for key, rows in verdicts.sets.items():
        share = text.percent(verdicts.count(rows).share or 0)
        st.metric(
            f"{text.markdown(key.name[:1].upper() + key.name[1:])}: {key.role.flagged_as}",
            share,
            border=True,
        )
    if verdicts.accuracy is not None:
        st.metric("Known: classified right", text.percent(verdicts.accuracy), border=True)

st.subheader("How unusual each image is")
components.chart(histogram(verdicts.charted_scores, verdicts.threshold, height=250), key="scores")
st.page_link("pages/detect.py", label="Choose where to draw the line", icon=":material/tune:")

passed = np.flatnonzero(verdicts.judged & ~verdicts.flagged & ~verdicts.novel)
if len(passed):
    st.subheader("Familiar, and let through")
    sample = np.random.default_rng(0).permutation(passed)
    gallery.gallery(verdicts, sample, key="passed", one_row=True)
if not verdicts.judged.any():
    state.stop_with("Add images to be judged, or look at the reference's own strays on Detect.")
