"""Dialogs that stay open when the page reruns, as it does whenever a job ends."""

from collections.abc import Callable
from typing import Any, NoReturn

import streamlit as st

_OPEN = "open_dialog"


def offer(key: str, title: str, pressed: bool, draw: Callable[..., None], *args: Any) -> None:
    """Show a dialog from the run in which its button is `pressed`, until it is closed."""
    if pressed:
        st.session_state[_OPEN] = key
    if st.session_state.get(_OPEN) == key:
        st.dialog(title, on_dismiss=_close)(draw)(*args)


def finish() -> NoReturn:
    _close()
    st.rerun()


def _close() -> None:
    st.session_state.pop(_OPEN, None)
