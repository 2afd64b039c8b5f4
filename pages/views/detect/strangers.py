"""The reference images that the detector has left out, because they fit the rest so badly."""

import streamlit as st

from ood_engine.common import text
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import gallery, state


def show(verdicts: StudyVerdicts) -> None:
    rows = verdicts.analysis.fit.strangers
    if state.study().keeps_strangers:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("Every reference image counts as known, however odd.", width="content")
            st.button("Leave strangers out", on_click=state.setter("keeps_strangers", False))
    elif len(rows):
        st.subheader("Strangers in the reference")
        st.caption(
            f"The detector has left out {text.count(len(rows), 'image')} unlike the rest, the "
            "oddest first, so that they cannot vouch for others like them."
        )
        gallery.gallery(verdicts, rows, key="strangers", page_size=12)
        st.button("They belong: keep them", on_click=state.setter("keeps_strangers", True))
