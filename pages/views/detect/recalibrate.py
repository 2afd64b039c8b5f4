"""A new threshold for incoming images that have drifted, from a sample confirmed as known."""

import numpy as np
import streamlit as st

from ood_engine.calibration.p_values import Calibration
from ood_engine.common import text
from ood_engine.data.image_table import NamedSet
from ood_engine.data.roles import Role
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study import review
from ood_engine.workspace.study.study import Study
from pages.common import components, gallery, state

_SAMPLE = 100


def show_in_force(study: Study) -> None:
    """Draw it before asking for verdicts, so that it can be ended even if they fail."""
    if not (study.calibration and study.calibration.is_recalibration):
        return
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        images = text.markdown(study.calibration.sources[0].name)
        st.markdown(f"**Recalibrated** on {images}, confirmed as known.", width="stretch")
        with st.popover("End recalibration"):
            st.caption("The earlier threshold returns, and the copies of the sample are deleted.")
            st.button("End it", on_click=state.change(Study.remove_set, study.calibration.id))


def offer(verdicts: StudyVerdicts, incoming: NamedSet) -> None:
    study, analysis = state.study(), verdicts.analysis
    # It closes once the new calibration is there.
    key = state.key(f"{incoming.id}-{study.calibration and study.calibration.id}")
    if not st.toggle(
        "Too many flags on images that are fine? Recalibrate on a sample",
        key=f"recalibrate-{key}",
        help="A new camera or new lighting makes every image look unusual.",
    ):
        return
    digests = verdicts.rows.digest
    is_new = ~digests.isin(digests[analysis.in_role(Role.REFERENCE)]) & ~analysis.is_copy
    # In the order of their hashes, which is random: choosing by score would bias the threshold.
    sample = digests[analysis.in_set(incoming.name) & is_new].sort_values().index.to_numpy()
    sample = sample[:_SAMPLE]
    clicked: set[str] = st.session_state.setdefault(f"struck-{key}", set())
    is_novel = review.marks_of(study, analysis, sample) == "novel"
    is_struck = is_novel ^ digests[sample].isin(clicked).to_numpy()
    st.caption("This sample is random. Click every image that is **not** of a known kind.")
    # Verdicts are hidden, so that they do not sway the choice.
    cards = gallery.cards(verdicts, sample, flagged=np.zeros_like(verdicts.flagged))
    cards["columns"]["mark"] = components.packed(is_struck, "uint8")

    def toggle(at: int) -> None:
        clicked.symmetric_difference_update({digests.iat[sample[at]]})

    gallery.of_cards(cards, f"sample-{incoming.id}", 90, _SAMPLE, open=toggle)
    confirmed, struck = sample[~is_struck], sample[is_struck]
    shortfall = (
        Calibration.of(verdicts.scores[confirmed]).shortfall(study.false_alarm)
        if len(confirmed)
        else "No image is left to calibrate on."
    )
    st.button(
        f"The other {len(confirmed):,} are known: recalibrate",
        key=f"confirm-{key}",
        type="primary",
        disabled=bool(shortfall),
        on_click=state.action(review.recalibrate, study.id, analysis, confirmed, struck),
    )
    if shortfall:
        st.caption(shortfall)
