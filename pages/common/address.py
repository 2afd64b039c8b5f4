"""Keeps the browser's address and the page in step.

Every request carries the address, and Streamlit believes it even if it is out of date.
"""

import time

import streamlit as st

from pages.common import components


def show_study() -> None:
    """Name this tab's study in the address, so that the next click goes to the study on screen."""
    # `run` also makes the data new each time, so the script runs again after a change of page.
    data = {"study": st.session_state.study_id, "run": time.time()}
    components.mount("address", data, "address")


def remember() -> None:
    """Note the address that the page is drawn for. Call it again after changing that in a page."""
    st.session_state.drawn_for = _parameters()


def restore() -> None:
    """Go back to the remembered address. A poll may have been sent before a click changed it."""
    if _parameters() != st.session_state.drawn_for:
        st.query_params.from_dict(st.session_state.drawn_for)


def _parameters() -> dict[str, list[str]]:
    given = {name: st.query_params.get_all(name) for name in st.query_params}
    return {"study": [st.session_state.study_id]} | given
