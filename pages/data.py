"""What is known, what is to be judged, and by which model?"""

import streamlit as st

from ood_engine import text
from ood_engine.workspace import analysis
from pages.common import model_form, set_form, state, study_form, waiting

st.title("Data and model")
study = state.study()
study_form.show(study)

left, right = st.columns([3, 2], gap="large")
with left:
    st.subheader("Images")
    set_form.list_sets(study)
    set_form.add(study)
with right:
    st.subheader("Model")
    model_form.show(study)
    if study.with_role("reference"):
        job = state.analysis_job()
        if waiting.watch(job, f"Analysing with {study.model}"):
            st.page_link("pages/detect.py", label="Ready: see the results", icon=":material/tune:")
        check = analysis.reference_check(job)
        if check["accuracy"] is not None:
            st.metric("Accuracy on the reference", text.percent(check["accuracy"]))
        for warning in check["warnings"]:
            st.warning(text.markdown(warning))
