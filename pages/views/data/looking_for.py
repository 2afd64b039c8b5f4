"""The one question that decides how a study's images are judged."""

import streamlit as st

from ood_engine.common import text
from ood_engine.common.aims import AIMS
from ood_engine.workspace.study.study import Study
from pages.common import state, widgets


def ask(study: Study) -> None:
    st.radio(
        "Are you looking for new kinds of things, or flaws in known things?",
        list(AIMS),
        list(AIMS).index(study.looking_for),
        format_func=AIMS.__getitem__,
        horizontal=True,
        help="A new kind is a whole picture unlike the reference. A flaw is a small part that is, "
        "such as a crack, and it is outlined. Looking for both shares the false alarms.",
        **widgets.bound("looking_for", study.looking_for, state.change(Study.look_for)),
    )
    if study.reference and study.looking_for == "auto" and (found := state.current().verdicts()):
        st.caption(text.markdown(found.analysis.fit.aim))
