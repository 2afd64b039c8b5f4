"""A job's progress, with time left and cancel, while the rest of the app stays usable."""

from collections.abc import Callable
from typing import Any, TypeVar

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.jobs import runner
from ood_engine.workspace.jobs.job import Job, Status
from pages.common import address, errors

R = TypeVar("R")
Meanwhile = Callable[[], None] | None


def watch(job: Job[Any], title: str, meanwhile: Meanwhile = None) -> bool:
    """Start the job, and return whether it is done. If not, show how it stands.

    The page runs again when the job ends.
    """
    status = runner.start(job)
    if status.active:
        _follow(job, title, meanwhile)
    elif status.state != "done":
        offer_retry(job, title)
    return status.state == "done"


def require(job: Job[R], title: str) -> R:
    """Return the job's result. Until it is there, the page stops here."""
    if not watch(job, title):
        st.stop()
    return job.result()


def offer_retry(job: Job[Any], title: str) -> None:
    status = job.status
    if status.state == "failed":
        st.error(text.for_app(status.error), icon=":material/error:")
    else:
        st.info(text.markdown(f"{title}: cancelled. What was done so far is kept."))
    label = "Try again" if status.state == "failed" else "Resume"
    st.button(label, key=f"retry-{job.id}", on_click=runner.retry, args=(job,))


@st.fragment(run_every=0.4)
def _follow(job: Job[Any], title: str, meanwhile: Meanwhile) -> None:
    # A job that was removed or set aside stays so, unless the page still asks for it.
    status = runner.start(job) if job.status.active else job.status
    if not status.active:
        address.restore()
        errors.keep()
        st.rerun()
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        share = min(status.done / status.total, 1.0) if status.total else 0.0
        st.progress(share, f"**{text.markdown(title)}** · {text.markdown(_in_words(status))}")
        st.button("Cancel", key=f"cancel-{job.id}", on_click=job.cancel)
    if meanwhile:
        meanwhile()


def _in_words(status: Status) -> str:
    words = status.stage
    if status.total:
        words += f", {status.done:,} of {status.total:,}"
    if status.seconds_left:
        words += f", about {text.duration(status.seconds_left)} left"
    return words
