"""Dialogs that stay open when the page reruns, as it does whenever a job ends."""

from collections.abc import Callable
from typing import Any, NoReturn

import streamlit as st

from pages.common import errors

_OPEN = "open_dialog"


def offer(key: str, title: str, pressed: bool, draw: Callable[..., None], *args: Any) -> None:
    """Show a dialog from the run in which its button is `pressed`, until it is closed."""

    @st.dialog(title, on_dismiss=_close)
    def dialog() -> None:
        with errors.shown(key):
            draw(*args)

    if pressed:
        st.session_state[_OPEN] = key
    if st.session_state.get(_OPEN) == key:
        dialog()


def finish() -> NoReturn:
    _close()
    st.rerun()


def _close() -> None:
    st.session_state.pop(_OPEN, None)
