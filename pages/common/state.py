"""The open study and its results. Settings live in the study, so a reload loses nothing."""

import time
from contextlib import AbstractContextManager
from typing import Any, NoReturn

import streamlit as st

from ood_engine.common import text
from ood_engine.figures.scores import histogram
from ood_engine.workspace import analysis as analyses
from ood_engine.workspace import lessons
from ood_engine.workspace import study as studies
from ood_engine.workspace.analysis import Analysis
from ood_engine.workspace.demo import create_demo
from ood_engine.workspace.jobs import Job
from ood_engine.workspace.study import Study
from ood_engine.workspace.verdicts import Verdicts
from pages.common import components, waiting


def study_id() -> str:
    """This tab's study: the one it chose, else the one changed last, else the demo."""
    names = studies.list_studies()
    if st.session_state.get("study_id") not in names:
        st.session_state.study_id = next(iter(names), None) or create_demo().id
    return st.session_state.study_id


def study() -> Study:
    return Study.load(study_id())


def edit() -> AbstractContextManager[Study]:
    return studies.edit(study_id())


def update(**settings: Any) -> None:
    with edit() as changed:
        for name, value in settings.items():
            setattr(changed, name, value)


def open_study(chosen: str) -> None:
    st.session_state.study_id = chosen
    update()  # makes it the latest, which a reload opens


def rescan() -> None:
    st.session_state.scanned = time.time()


def analysis_job(model: str | None = None) -> Job:
    """Folders are checked for changes once for each page load, and on `rescan`."""
    return analyses.request(
        study(), model, since=st.session_state.setdefault("scanned", time.time())
    )


def ready_verdicts(model: str | None = None) -> Verdicts | None:
    """The verdicts of a model, by default the chosen one, or None while they are computed."""
    current = study()
    if not current.with_role("reference"):
        return None
    job = analysis_job(model)
    if job.status.state != "done":
        return None
    lesson = lessons.request(job.id)
    in_use = current.method == "overlap" and model in (None, current.model)
    if lesson and in_use and lesson.status.active:
        return None
    analysis = Analysis.open(job.id)
    method = analysis.methods.get(current.method, analysis.methods["auto"])
    return Verdicts.of(analysis, method, current.false_alarm)


def verdicts(model: str | None = None) -> Verdicts:
    """As `ready_verdicts`, but until they are ready the page shows why not, and stops here."""
    if found := ready_verdicts(model):
        return found
    if not study().with_role("reference"):
        stop_with("This study has no reference yet. Add the images that count as known.")
    job, method = analysis_job(model), study().method

    def scores_so_far() -> None:
        if sets := analyses.partial_scores(job, method):
            components.chart(histogram(sets), key="partial")

    waiting.require(job, f"Analysing with {model or study().model}", meanwhile=scores_so_far)
    if (lesson := lessons.request(job.id)) and lesson.status.active:
        waiting.require(lesson, "Learning from your marks")
    return verdicts(model)


def stop_with(message: str, page: str = "data", link: str = "Go to Data and model") -> NoReturn:
    """An empty state that says what to do next."""
    st.info(text.markdown(message), icon=":material/lightbulb:")
    st.page_link(f"pages/{page}.py", label=link, icon=":material/arrow_forward:")
    st.stop()
