"""A sweep on a page: a quick sample first, the rest in the background, a long one on request."""

import time
from typing import Any

import streamlit as st

from ood_engine.common import text
from ood_engine.corruptions.catalogue import grid
from ood_engine.robustness.results import DEFAULT_IMAGES
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.tasks import robustness as sweeps
from ood_engine.workspace.tasks.robustness import Plan
from pages.common import state, waiting


def so_far(plan: Plan, title: str) -> Plan | None:
    """Return the largest finished sample of `plan`. Show progress, or a button, for the rest."""
    if not timed(plan.verdicts):
        return None
    # Once asked for, a sweep is cached, so another method need not ask again.
    asked = st.session_state.setdefault("sweeps_asked", set())
    work = (plan.verdicts.analysis.id, tuple(plan.conditions), plan.images)
    if plan.job.exists:
        asked.add(work)
    best = None
    for stage in (plan.quick(), plan):
        if stage.seconds > sweeps.LONG and work not in asked and not stage.job.exists:
            images = text.count(len(plan.known) + len(plan.novel), "image")
            st.button(
                f"{text.markdown(title)}: run on {images}, about {text.duration(plan.seconds)}",
                key=f"ask-{plan.job.id}-{title}",
                icon=":material/play_arrow:",
                help="It runs in the background. Fewer images a cell make it quicker.",
                on_click=asked.add,
                args=(work,),
            )
            break
        if not _watch(stage.job, title, patience=0 if best else 2 * (stage.seconds < 2)):
            break
        best = stage
    return best


def images_a_cell(verdicts: StudyVerdicts) -> int:
    """Return the sample size chosen on Robustness, or else as many as let one corruption be swept
    without asking. The model must have been `timed`."""
    usual = Plan(verdicts, grid(["fog"]), DEFAULT_IMAGES).within(sweeps.LONG).images
    return st.session_state.get(state.key("images-a-cell"), usual)


def timed(verdicts: StudyVerdicts) -> bool:
    return _watch(sweeps.timing(verdicts.analysis), "Getting ready", patience=1)


def verdicts_of(model_id: str, method: str | None) -> StudyVerdicts | None:
    """Return another model's verdicts, or None while it is analysed.

    Without `method`, or where that does not suit, the sidebar's applies.
    """
    found = state.watch_verdicts(model_id)
    return found.with_method(method) if found and method in found.analysis.methods else found


def _watch(job: Job[Any], title: str, patience: float) -> bool:
    """Do as `waiting.watch`, after up to `patience` seconds, so that a short job shows no bar."""
    until = time.monotonic() + patience
    runner.start(job)
    while job.status.active and time.monotonic() < until:
        time.sleep(0.03)
    return waiting.watch(job, title)
