"""Can I make it better?"""

from functools import partial

import streamlit as st

from ood_engine.figures.scores import histogram
from ood_engine.figures.training import losses
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.tasks import train
from pages.common import components, editing, state, waiting
from pages.views.train import form, improve, result


def show_live(job: Job[train.Attempts]) -> None:
    if attempts := job.published(train.Attempts):
        improve.attempts_table(attempts.tried)
    if epochs := job.published(train.Epochs):
        left, right = st.columns(2)
        with left:
            components.chart(losses(epochs.losses, epochs.planned), f"live-losses-{job.id}")
        if sets := {(role, role): values for role, values in epochs.scores.items()}:
            with right:
                components.chart(histogram(sets, height=280), f"live-scores-{job.id}")


st.title("Train")
if len(state.verdicts().analysis.classes) < 2:
    state.stop_with("Training needs at least two classes. Give each its own reference folder.")
runner.warm("long")
study = state.study()
jobs = {run.id: train.job_of(study, run) for run in study.runs}
is_busy = any(job.status.active for job in jobs.values())
st.write("Teach a copy of the model to doubt what it does not know. The original stays as it is.")
if chosen := improve.draw(study, is_busy) or form.draw(study, is_busy):
    train.start(study.id, *chosen)
    st.rerun()

for run in reversed(study.runs):
    job = jobs[run.id]
    if job.status.active:
        waiting.watch(job, f"Training {run.name}", partial(show_live, job))
        continue
    discard = state.action(train.discard, study.id, run.id)
    if job.done:
        improve.nothing_better(job.result().tried, run.id, discard)
        continue
    with st.container(horizontal=True, vertical_alignment="center"):
        waiting.offer_retry(job, f"Training {run.name}")
        editing.remove_button("run", run.id, "What it has learnt so far is deleted.", discard)
if any(job.status.active for job in jobs.values()):
    st.stop()

study = state.study()
trained, names = train.trained_models(study), study.model_names
if not trained:
    st.caption("Once a model is trained, it is shown here before and after.")
    st.stop()

st.subheader("Before and after")
ids = list(trained)
shown = st.selectbox("Trained model", ids, len(ids) - 1, names.__getitem__, width=320)
result.draw(study, study.find_model(shown), trained[shown])
