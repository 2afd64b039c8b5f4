"""A new threshold for incoming images that have drifted, from a sample confirmed as known."""

import numpy as np
import streamlit as st

from ood_engine.workspace.verdicts import Verdicts
from pages.common import components, gallery, state

_SAMPLE = 100


def offer(verdicts: Verdicts, name: str) -> None:
    if not st.toggle(
        "Too many flags on images that are fine? Recalibrate on a sample",
        key=f"recalibrate-{name}",
        help="A new camera or new lighting makes every image look unusual.",
    ):
        return
    candidates = np.flatnonzero(verdicts.analysis.in_set(name) & ~verdicts.rows.seen.to_numpy())
    # At random: a sample of flagged or of passed images would bias the threshold.
    sample = np.random.default_rng(0).permutation(candidates)[:_SAMPLE]
    struck: set[int] = st.session_state.setdefault(f"struck-{verdicts.analysis.id}-{name}", set())
    st.caption("This sample is random. Click every image that is **not** of a known kind.")
    is_struck = np.isin(np.arange(len(sample)), list(struck))
    # Verdicts are hidden, so that they do not sway the choice.
    cards = gallery.cards(verdicts, sample, flagged=np.zeros_like(verdicts.flagged))
    cards["columns"]["mark"] = components.packed(is_struck, "uint8")
    gallery.of_cards(
        cards,
        f"sample-{name}",
        90,
        _SAMPLE,
        open=lambda at: struck.symmetric_difference_update({at}),
    )
    confirmed = sample[~is_struck]
    label = f"The other {len(confirmed):,} are known: recalibrate"
    if st.button(label, key=f"confirm-{name}", type="primary", disabled=not len(confirmed)):
        with state.edit() as study:
            chosen = study.add_set(f"confirmed in {name}", "calibration")
            chosen.pick([verdicts.analysis.item(row) for row in confirmed])
        st.rerun()
