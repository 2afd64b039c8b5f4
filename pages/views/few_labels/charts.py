"""What Few labels shows of a training run, for images and tables alike."""

from collections.abc import Mapping, Sequence
from typing import Any

import streamlit as st

from ood_engine.figures.few_labels import colour_of, densities_by_epoch
from ood_engine.figures.scores import Pair, precision_recall_curves
from pages.common import components


def figure_tile(label: str, value: str, beside: str) -> None:
    st.metric(label, value, beside, delta_color="off", delta_arrow="off", border=True)


def training(
    frames: Sequence[Mapping[str, Any]],
    names: tuple[str, str],
    pairs: Mapping[str, Pair],
    measured_on: str,
) -> None:
    left, right = st.columns(2, gap="large")
    with left:
        st.markdown("**The two groups part**")
        st.caption("Scores (ticks) are blurred into densities. Overlap loss is the shaded area.")
        components.chart(densities_by_epoch(frames, names), "densities")
    with right:
        st.markdown("**Precision and recall**")
        st.caption(measured_on)
        if pairs:
            colours = {name: colour_of(name) for name in pairs}
            components.chart(precision_recall_curves(pairs, colours, 330), "precision")
