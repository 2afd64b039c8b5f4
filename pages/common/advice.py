"""The advice on a study, with a link to where its next step is taken."""

import streamlit as st

from ood_engine.advice import advise
from ood_engine.common import text
from ood_engine.workspace.results.verdicts import StudyVerdicts

_BADGES = {
    "good": ":green-badge[:material/check_circle: Good]",
    "fair": ":orange-badge[:material/error: Fair]",
    "weak": ":red-badge[:material/cancel: Weak]",
    "unmeasured": ":gray-badge[:material/help: Not measured]",
}
# For each remedy, the script in pages/ and the words of the link.
_PLACES = {
    "sets": ("data", "Add images on Data and model"),
    "scenes": ("data", "Add images on Data and model"),
    "flaws": ("data", "Choose what to look for on Data and model"),
    "sample": ("detect", "See where the line comes from on Detect"),
    "audit": ("detect", "Audit the reference on Detect"),
    "marks": ("few_labels", "Mark images on Few labels"),
    "improve": ("train", "Improve is on Train"),
    "ship": ("share", "Export it on Share"),
}


def show(verdicts: StudyVerdicts) -> None:
    advice = advise(verdicts, looks_for_flaws=verdicts.has_heat_maps)
    with st.container(border=True, key="advice", gap="xsmall"):
        st.markdown(f"{_BADGES[advice.grade]} **{advice.fit_for}** {text.markdown(advice.reason)}")
        st.markdown(f"**Next step.** {text.markdown(advice.step.words)}")
        script, label = _PLACES[advice.step.remedy]
        st.page_link(f"pages/{script}.py", label=label, icon=":material/arrow_forward:")
