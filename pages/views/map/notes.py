"""What a map's ellipses and positions do and do not mean."""

import numpy as np
import streamlit as st

from ood_engine.common import text
from ood_engine.figures.map import MOST_CLASSES
from ood_engine.projection.layout import Layout
from ood_engine.workspace.results.verdicts import StudyVerdicts


def show(verdicts: StudyVerdicts, layout: Layout, ellipses: bool) -> None:
    notes = ["Crosses are flagged images. Verdicts come from all dimensions, not from this map."]
    if len(layout.classes) > MOST_CLASSES:
        notes.append("For the classes' ellipses, focus on a few classes in the linear view.")
    elif ellipses and layout.classes:
        notes += [_meaning(layout), _coverage(verdicts, layout)]
    if layout.fitted < len(layout.xy):
        notes.append(
            f"All {len(layout.xy):,} images are drawn. A sample of {layout.fitted:,}, with the "
            "most unusual in it, shaped the map; each other image lies beside its nearest of those."
        )
    st.caption("  \n".join(notes))


def _meaning(layout: Layout) -> str:
    source = (
        f"are the full-dimensional Gaussians of **{text.markdown(layout.gaussians)}**, projected "
        "exactly"
        if layout.gaussians
        else "describe each class's cloud on this map"
    )
    return f"The ellipses (50% and 95%) {source}. They are not the decision boundary."


def _coverage(verdicts: StudyVerdicts, layout: Layout) -> str:
    rows = np.flatnonzero(verdicts.known)
    classes = verdicts.analysis.class_of_rows[rows]
    inner, outer = (layout.coverage(rows, classes, share) for share in (0.5, 0.95))
    if inner is None or outer is None:
        return "Add a known set to see how many unseen images the ellipses really hold."
    return (
        f"Of known images that the detector has not seen, they really hold "
        f"**{text.percent(inner)}** and **{text.percent(outer)}**."
    )
