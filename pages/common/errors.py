"""A form's error stays until the user does something, although a job's end redraws the page."""

from collections.abc import Iterator
from contextlib import contextmanager

import streamlit as st

from ood_engine.common import text
from ood_engine.errors import UserError, one_line


@contextmanager
def shown(form: str) -> Iterator[None]:
    """Show what goes wrong in this block, below it."""
    try:
        yield
    except (UserError, OSError) as error:
        st.session_state.errors[form] = one_line(error)
    if message := st.session_state.errors.get(form):
        st.error(text.for_app(message), icon=":material/error:")


def keep() -> None:
    """Show the present errors in the next run too. The press that caused one is not repeated."""
    st.session_state.kept_errors = st.session_state.errors


def begin_run() -> None:
    st.session_state.errors = st.session_state.pop("kept_errors", {})
