"""Does it work?"""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.data.roles import Role
from ood_engine.figures.scores import histogram
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import DEMO_ID
from pages.common import components, findings, gallery, notices, state
from pages.views.overview import dropped, tour

if step := tour.step():
    tour.show(step)
    st.stop()

study = state.study()
with st.container(horizontal=True, vertical_alignment="center"):
    st.title(text.markdown(study.name), width="stretch")
    st.button(
        "Take the five-step tour",
        type="primary" if study.id == DEMO_ID else "tertiary",
        icon=":material/tour:",
        on_click=tour.start,
    )
    if study.id == DEMO_ID and st.button("Use my own images", icon=":material/upload:"):
        state.open_study(store.create("My images").id)
        st.switch_page("pages/data.py")
if study.id == DEMO_ID:
    st.caption(
        "This classifier has only ever seen six kinds of clothes. Shown a boot or a bag, it still "
        "names a garment, often with confidence. OOD Lens catches such images."
    )
verdicts = state.verdicts()
timeline = findings.lead(verdicts)
st.header(text.markdown((timeline or verdicts).headline()))
if timeline:
    findings.show(verdicts, timeline, most=3, with_review=False)
    findings.link()
notices.show(verdicts)

with st.container(horizontal=True):
    for key, rows in verdicts.sets.items():
        share = text.percent(verdicts.count(rows).share or 0)
        st.metric(
            f"{text.markdown(key.name.capitalize())}: {key.role.flagged_as}", share, border=True
        )
    if verdicts.accuracy is not None:
        st.metric("Known: classified right", text.percent(verdicts.accuracy), border=True)

left, right = st.columns([3, 2], gap="large")
with left:
    st.subheader("Unfamiliar images score higher" if verdicts.novel.any() else "How images score")
    sets = verdicts.set_scores or {("reference, held out", "known"): verdicts.known_scores}
    components.chart(histogram(sets, verdicts.threshold, height=250), key="scores")
    st.page_link("pages/detect.py", label="Choose where to draw the line", icon=":material/tune:")
with right:
    st.subheader("Try it")
    dropped.show(verdicts)

caught = np.flatnonzero(verdicts.flagged & ~verdicts.analysis.in_role(Role.KNOWN))
if len(caught):
    has_classes = len(verdicts.analysis.classes) > 1
    st.subheader(
        "The classifier was sure. The detector was not fooled."
        if has_classes and verdicts.novel.any()
        else "Flagged"
    )
    gallery.gallery(verdicts, verdicts.surest_first(caught), key="caught", one_row=True)
passed = np.flatnonzero(verdicts.judged & ~verdicts.flagged & ~verdicts.novel)
if len(passed):
    st.subheader("Familiar, and let through")
    sample = np.random.default_rng(0).permutation(passed)
    gallery.gallery(verdicts, sample, key="passed", one_row=True)
if not verdicts.judged.any():
    state.stop_with("Add images to be judged, or look at the reference's own strays on Detect.")
