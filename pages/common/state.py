"""The open study and its results. Settings live in the study, so a reload loses nothing."""

import time
from collections.abc import Callable
from typing import Any, NoReturn

import streamlit as st

from ood_engine.common import text
from ood_engine.errors import UserError, one_line
from ood_engine.figures.scores import histogram
from ood_engine.workspace.results.current import Current
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import store
from ood_engine.workspace.study.demo import create_demo
from ood_engine.workspace.study.study import Study
from ood_engine.workspace.tasks.analysis.request import NO_REFERENCE, scores_so_far
from pages.common import address, components, errors, waiting


def begin_run() -> None:
    """Settle this tab's study: the one in its address, else its last, else the latest of all."""
    chosen = st.query_params.get("study") or st.session_state.get("study_id")
    st.session_state.study_id = chosen or _latest()
    address.show_study()
    address.remember()
    errors.begin_run()


def study_id() -> str:
    return st.session_state.study_id


def study() -> Study:
    return store.load(study_id())


def open_study(chosen: str | None = None) -> None:
    """Switch this tab to a study, by default the latest. The last one's filters stay behind."""
    st.session_state.study_id = chosen or _latest()
    st.query_params.from_dict({"study": study_id()})
    store.touch(study_id())


def key(name: str) -> str:
    """Return a key for a widget or a session value that must not follow to another study."""
    return f"{name}-{study_id()}"


def kept(name: str) -> dict[str, Any]:
    """Return arguments for a widget of this study that outlives a visit to another page."""
    return {"key": key(name), "persist_state": "session"}


def action(work: Callable[..., object], *bound: Any) -> Callable[..., None]:
    """Return a callback for `work(*bound, ...)`, which says so if its target has gone meanwhile.

    Pass ids as `bound`: the click may come long after the page was drawn.
    """

    def callback(*more: Any) -> None:
        try:
            work(*bound, *more)
        except (UserError, OSError) as error:
            st.toast(text.for_app(one_line(error)), icon=":material/error:", duration="long")

    return callback


def change(method: Callable[..., object], *bound: Any) -> Callable[..., None]:
    """Return an `action` that calls `method(study, *bound, ...)` on the study drawn now."""

    def work(drawn_for: str, *arguments: Any) -> None:
        with store.edit(drawn_for) as stored:
            method(stored, *arguments)

    return action(work, study_id(), *bound)


def setter(name: str, *value: Any) -> Callable[..., None]:
    """Return a callback that stores a setting of the study drawn now."""
    return change(setattr, name, *value)


def scanned() -> float:
    """Return when folders were last checked for changes: on loading the app, and on `rescan`."""
    return st.session_state.setdefault("scanned", time.time())


def rescan() -> None:
    st.session_state.scanned = time.time()


def current(model_id: str | None = None) -> Current:
    return Current(study(), model_id, scanned())


def ready_verdicts(model_id: str | None = None) -> StudyVerdicts | None:
    """Return a model's verdicts, by default the chosen one's, if they are there. Starts nothing."""
    results = current(model_id)
    return results.verdicts() if results.study.reference else None


def watch_verdicts(model_id: str | None = None) -> StudyVerdicts | None:
    """Start what a model's verdicts need. Until they are there, show progress and return None."""
    results = current(model_id)
    results.start()
    job = results.awaited
    if job is None:
        return results.verdicts()

    def first_scores() -> None:
        found = scores_so_far(results.analysing, results.study.method)
        if sets := {
            (s.name, s.role.value): found[s.id] for s in results.study.sets if s.id in found
        }:
            components.chart(histogram(sets), key=f"partial-{job.id}")

    name = results.study.find_model(model_id or results.study.model_id).name
    if job is not results.analysing:
        is_done = waiting.watch(job, "Learning from your marks")
    else:
        is_done = waiting.watch(job, f"Analysing with {name}", None if model_id else first_scores)
    if job.status.state == "failed" and model_id is None:
        _link_to_data()
    return watch_verdicts(model_id) if is_done else None


def verdicts() -> StudyVerdicts:
    """Return the chosen model's verdicts. Until they are there, the page stops here."""
    require_reference()
    return watch_verdicts() or st.stop()


def require_reference() -> None:
    if study().reference is None:
        stop_with(NO_REFERENCE)


def stop_with(message: str) -> NoReturn:
    """Show an empty state that says what to do next."""
    st.info(text.markdown(message), icon=":material/lightbulb:")
    _link_to_data()
    st.stop()


def _link_to_data() -> None:
    st.page_link("pages/data.py", label="Go to Data and model", icon=":material/arrow_forward:")


def _latest() -> str:
    return next(iter(store.list_studies()), None) or create_demo().id
