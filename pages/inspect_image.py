"""Why was this image flagged?"""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.figures.scores import histogram
from ood_engine.verdicts import rarity
from pages.common import components, map_view, review, state
from pages.views.inspect import altered, browsing, evidence
from pages.views.overview import dropped

header = st.container(horizontal=True, vertical_alignment="center")
with header:
    st.title("Inspect", width="stretch")
    review.undo_button(shortcuts=True)
if "lab" in st.query_params:
    altered.from_lab()
    st.stop()
verdicts = state.verdicts()
with st.container():
    row = browsing.current(verdicts)
with header:
    browsing.steps(verdicts, row)
if "damage" in st.query_params:
    altered.damaged(verdicts, row)
    st.stop()
image, score = verdicts.rows.iloc[row], verdicts.scores[row]

left, right = st.columns([3, 2], gap="medium")
panels = left.empty()
# A new image appears in stages, the quickest first. One that is already there stays.
is_new = st.session_state.get("inspected") != (verdicts.analysis.id, row)
with panels:
    evidence.image_panels(
        verdicts, row, None if is_new else evidence.of(verdicts, row), heat=not is_new
    )
with right:
    if verdicts.judged[row]:
        dropped.badge(verdicts.flagged[row])
    else:
        st.badge("Reference image", icon=":material/book:", color="gray")
    if not np.isnan(score):
        p_value = verdicts.p_values[row]
        st.markdown(f"**{rarity(p_value)}** (p&nbsp;=&nbsp;{p_value:.2g})")
    label = f", labelled {image.label}" if isinstance(image.label, str) else ""
    where = f"{image['name']}, in {image.set}{label}."
    if verdicts.judged[row] and image.seen:
        where += " The detector was made from this image, among others."
    st.caption(text.markdown(where))
    diagnosis = st.container()
with left:
    review.buttons(verdicts, np.array([row]), "image", shortcuts=True)
beside = st.container()

left, right = st.columns(2, gap="large")
with left:
    st.subheader("Among all scores")
    marker = None if np.isnan(score) else score
    components.chart(
        histogram(verdicts.charted_scores, verdicts.threshold, marker=marker), key="where"
    )
with right:
    st.subheader("On the map")
    map_view.locate(verdicts, row)

inspection = evidence.of(verdicts, row)
if is_new:
    with panels:
        evidence.image_panels(verdicts, row, inspection, heat=False)
with beside:
    evidence.neighbours(inspection)
left, right = st.columns(2, gap="large")
with left:
    evidence.methods(inspection)
if len(verdicts.analysis.classes) > 1:
    with right:
        evidence.classifier(inspection)
with diagnosis, st.spinner("Measuring the picture against the reference"):
    evidence.diagnosis(inspection)
if is_new:
    with panels:
        evidence.image_panels(verdicts, row, inspection, heat=True)
st.session_state.inspected = (verdicts.analysis.id, row)
