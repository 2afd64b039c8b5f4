"""What is known, what is to be judged, and by which model?"""

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.study import uploads
from ood_engine.workspace.tasks import catalogue
from ood_engine.workspace.tasks.analysis.request import Finished, check_so_far
from pages.common import state, waiting
from pages.views.data import (
    checkpoint_form,
    computer,
    looking_for,
    model_form,
    set_form,
    set_list,
    study_form,
)


def show_check(job: Job[Finished]) -> None:
    check = check_so_far(job)
    if check.accuracy is not None:
        st.markdown(
            f"Accuracy on the reference: **{text.percent(check.accuracy)}**",
            width="content",
            help="Lower than you know it to be? Check the class order, size and normalisation.",
        )
    for warning in check.warnings:
        st.warning(text.for_app(warning), icon=":material/warning:")


def show_preprocessing(job: Job[Finished]) -> None:
    check = check_so_far(job)
    if check.preprocessing:
        st.caption(
            text.markdown(f"The model in use sees {check.preprocessing}. Edit changes that.")
        )
    for note in check.assumed:
        st.caption(f":material/info: {text.for_app(note)}")


def show_analysis(job: Job[Finished], title: str) -> None:
    status = job.status
    if status.error_type == "NeedsCalibration":
        show_check(job)
        st.info(
            "Images that a model was trained on look too familiar to set a threshold. Add known "
            "images that it has never seen as **calibration**.",
            icon=":material/lightbulb:",
        )
        if "--unseen-reference" in status.error:
            st.button(checkpoint_form.UNSEEN, on_click=model_form.vouch_unseen(study.model_id))
    elif waiting.watch(job, title, meanwhile=lambda: show_check(job)):
        with st.container(horizontal=True, vertical_alignment="center"):
            st.page_link("pages/detect.py", label="Ready: see the results", icon=":material/tune:")
            show_check(job)
    elif not status.active:
        show_check(job)


study = state.study()
uploads.sweep(study)
with st.container(horizontal=True, vertical_alignment="bottom"):
    st.title("Data and model", width="stretch")
    study_form.show(study)

with st.container():
    if download := catalogue.pending(study):
        waiting.watch(download, "Fetching the data set")
    elif study.reference:
        show_analysis(state.current().analysing, f"Analysing with {study.model.name}")
    else:
        st.info("Start with the reference: the images that are known.", icon=":material/lightbulb:")

left, right = st.columns([3, 2], gap="large")
with left:
    with st.container():
        if study.sets:
            st.subheader("Images")
            set_list.show(study)
    st.subheader("Add images")
    set_form.show(study)
with right:
    st.subheader("What to look for")
    looking_for.ask(study)
    st.subheader("Models")
    model_form.list_models(study)
    with st.container():
        if study.reference:
            show_preprocessing(state.current().analysing)
    st.subheader("Add a model")
    model_form.add(study)
    computer.show()
