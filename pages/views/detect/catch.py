"""The threshold, set by how much of the novel images it should catch."""

import streamlit as st

from ood_engine.common import text
from ood_engine.errors import UserError
from ood_engine.workspace.results.verdicts import StudyVerdicts
from pages.common import state


def offer(verdicts: StudyVerdicts) -> None:
    if not verdicts.novel.any():
        return
    with st.popover("Set the line by the catch", icon=":material/target:"):
        percent = st.number_input("Catch this % of the novel images", 1.0, 100.0, 95.0, 1.0, "%g")
        try:
            rate = verdicts.rate_to_catch(percent / 100)
        except UserError as error:
            st.warning(text.for_app(error))
            return
        st.caption(
            f"That takes a false-alarm rate of {text.percent(rate)}. Other novel images may be "
            "harder to catch than these."
        )
        st.button(f"Catch {percent:g}%", type="primary", on_click=state.setter("false_alarm", rate))
