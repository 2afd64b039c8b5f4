"""A chart of how well models detect, against their accuracy on corrupted images."""

import colorsys
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.corruptions.catalogue import Condition
from ood_engine.figures import style

# Each of another hue. The symbols tell them apart for colour-blind readers.
_COLOURS = (style.NEUTRAL, style.KNOWN, style.NOVEL, style.INCOMING, "#9467D6", style.FLAGGED)
_SYMBOLS = ("circle", "square", "diamond", "triangle-up", "cross", "star", "triangle-down")
_PLOT = (560, 360)  # pixels, in a narrow window
_MARKER, _LETTER, _LINE = 14, 8.5, 17  # pixels
_SIDES = {
    f"{row} {column}": (across, up)
    for column, across in (("right", 1), ("left", -1), ("center", 0))
    for row, up in (("top", 1), ("bottom", -1), ("middle", 0))
    if across or up
}


def dilemma(models: pd.DataFrame, condition: Condition, plainly: bool = False) -> go.Figure:
    """Draw a point for each row of `robustness.dilemma.compare`, with an arrow from its base."""
    across, up = f"Robust → accuracy under {condition}", "Sensitive → AUROC on clean images"
    if plainly:
        across, up = "Noisy pictures named right →", "Spots the unfamiliar (1 is perfect) →"
    figure = style.figure(
        height=460,
        showlegend=False,
        xaxis=style.axis(across, tickformat=".1~%"),
        yaxis=style.axis(up),
    )
    sides = label_sides(models)
    for number, (name, model) in enumerate(models.iterrows()):
        colour = _colour(number)
        base = models.loc[model.base] if pd.notna(model.base) else None
        figure.add_scatter(
            x=[model.accuracy],
            y=[model.clean_auroc],
            error_x=_interval(model, "accuracy", colour),
            error_y=_interval(model, "clean_auroc", colour),
            mode="markers+text",
            marker={"size": _MARKER, "color": colour, "symbol": _SYMBOLS[number % len(_SYMBOLS)]},
            text=[f"<b>{text.plotly(name)}</b>"],
            textposition=sides[number],
            textfont={"color": colour, "size": 13},
            cliponaxis=False,
            hovertext=[model.get("method", "")],
            hovertemplate="%{text} %{hovertext}<br>%{x:.1%}, AUROC %{y:.3f}<extra></extra>",
        )
        if base is not None:
            figure.add_annotation(
                x=model.accuracy,
                y=model.clean_auroc,
                ax=base.accuracy,
                ay=base.clean_auroc,
                axref="x",
                ayref="y",
                text="",
                arrowhead=2,
                arrowwidth=1.6,
                arrowcolor=colour,
                standoff=9,
                startstandoff=9,
            )
    return figure


def label_sides(models: pd.DataFrame) -> list[str]:
    """Choose a side of each point for its name, where that covers the least of all the others."""
    low = models[["accuracy_low", "clean_auroc_low"]].min().to_numpy(float)
    high = models[["accuracy_high", "clean_auroc_high"]].max().to_numpy(float)
    places = models[["accuracy", "clean_auroc"]].to_numpy(float)
    points = (places - low) / np.maximum(high - low, 1e-9) * _PLOT
    # A box is its centre and its half sizes, in pixels. The markers come first.
    boxes = [(point, np.full(2, _MARKER / 2)) for point in points]
    sides = []
    for name, point in zip(models.index, points, strict=True):
        half = np.array([_LETTER * len(str(name)), _LINE]) / 2
        centres = {side: point + (half + _MARKER / 2) * way for side, way in _SIDES.items()}
        covered = {
            side: sum(np.prod((half + size - abs(centre - other)).clip(0)) for other, size in boxes)
            for side, centre in centres.items()
        }
        sides.append(min(covered, key=covered.__getitem__))
        boxes.append((centres[sides[-1]], half))
    return sides


def _colour(number: int) -> str:
    """Return a colour of its own. Beyond the palette, hues step by the golden angle."""
    if number < len(_COLOURS):
        return _COLOURS[number]
    channels = colorsys.hls_to_rgb(number * 0.382 % 1, 0.45, 0.55)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def _interval(model: pd.Series, measure: str, colour: str) -> dict[str, Any]:
    return {
        "array": [model[f"{measure}_high"] - model[measure]],
        "arrayminus": [model[measure] - model[f"{measure}_low"]],
        "color": style.translucent(colour, 0.4),
        "thickness": 1,
        "width": 3,
    }
