"""What users must know before they trust a page's figures."""

import streamlit as st

from ood_engine.common import text
from ood_engine.verdicts import MARKED, SEEN
from ood_engine.workspace.results.verdicts import StudyVerdicts


def show(verdicts: StudyVerdicts) -> None:
    analysis = verdicts.analysis
    unopened = [f"The set {name} is left out. {why}" for name, why in analysis.problems.items()]
    for warning in [*unopened, *analysis.fit.check.warnings, *verdicts.warnings()]:
        st.warning(text.for_app(warning), icon=":material/warning:")
    if len(omitted := verdicts.omissions()):
        title = f"{text.count(len(omitted), 'file')} left out of the figures"
        if reused := omitted.why.isin([SEEN, MARKED]).sum():
            title += f", {reused:,} because the detector was made from them"
        with st.expander(title, icon=":material/info:"):
            st.dataframe(omitted.rename(columns=str.capitalize), hide_index=True)
