"""Can I make it better?"""

from functools import partial

import streamlit as st

from ood_engine.common import text
from ood_engine.figures.scores import histogram
from ood_engine.figures.training import losses
from ood_engine.training.recipes import RECIPES
from ood_engine.workspace import runner, trainings
from ood_engine.workspace.jobs import Job
from pages.common import components, state, train_form, train_result, waiting


def show_live(job: Job) -> None:
    history, epochs, scores = trainings.so_far(job)
    if history:
        left, right = st.columns(2)
        with left:
            components.chart(losses(history, epochs), "live-losses")
        if sets := {(role, role): values for role, values in scores.items()}:
            with right:
                components.chart(histogram(sets, height=280), "live-scores")


st.title("Train")
if len(state.verdicts().analysis.classes) < 2:
    state.stop_with("Training needs at least two classes. Give each its own reference folder.")
runner.warm("long")
study = state.study()
job = trainings.latest(study)
st.write("Teach a copy of the model to doubt what it does not know. The original stays as it is.")
if settings := train_form.draw(study, is_busy=bool(job and job.status.active)):
    trainings.start(study, settings)
    st.rerun()

if job:
    recipe = RECIPES[job.params["settings"]["recipe"]]
    waiting.watch(job, f"{recipe.title} on {job.params['base']}", partial(show_live, job))
    if job.status.active:
        st.stop()

study = state.study()
trained = trainings.notes_by_model(study)
if not trained:
    st.caption("Once a model is trained, it is shown here before and after.")
    st.stop()

st.subheader("Before and after")
newest = job and trainings.model_made_by(job, study)
names = list(trained)
first = next(name for name in (newest, study.model, names[-1]) if name in trained)
with st.container(horizontal=True, vertical_alignment="bottom"):
    shown = st.selectbox("Trained model", names, names.index(first), width=320)
    st.button(
        f"Use {text.markdown(shown)} everywhere",
        on_click=state.update,
        kwargs={"model": shown},
        disabled=shown == study.model,
    )
train_result.draw(shown, trained[shown])
