"""A job's progress, with time left and cancel, while the rest of the app stays usable."""

from collections.abc import Callable

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace import runner
from ood_engine.workspace.jobs import Job, Status


def watch(job: Job, title: str, meanwhile: Callable[[], None] | None = None) -> bool:
    """True if the job is done. Otherwise show how it stands, and rerun the page when it ends."""
    status = runner.attend(job)
    if status.active:
        _follow(job, title, meanwhile)
    elif status.state != "done":
        if status.state == "failed":
            st.error(text.markdown(status.error), icon=":material/error:")
        else:
            st.info(text.markdown(f"{title}: cancelled. What was done so far is kept."))
        label = "Try again" if status.state == "failed" else "Resume"
        st.button(label, key=f"retry-{job.id}", on_click=runner.retry, args=(job,))
    return status.state == "done"


def require(job: Job, title: str, meanwhile: Callable[[], None] | None = None) -> None:
    """Stop the page here until the job is done."""
    if not watch(job, title, meanwhile):
        st.stop()


@st.fragment(run_every=0.4)
def _follow(job: Job, title: str, meanwhile: Callable[[], None] | None) -> None:
    status = runner.attend(job)
    if not status.active:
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
