"""A chart of how well models detect, against their accuracy on corrupted images."""

import itertools
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.corruptions.catalogue import Condition
from ood_engine.figures import style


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
    colours = itertools.cycle(style.SERIES)
    for name, model in models.iterrows():
        colour = next(colours)
        base = models.loc[model.base] if pd.notna(model.base) else None
        side = "left" if base is not None and model.accuracy < base.accuracy else "right"
        figure.add_scatter(
            x=[model.accuracy],
            y=[model.clean_auroc],
            error_x=_interval(model, "accuracy", colour),
            error_y=_interval(model, "clean_auroc", colour),
            mode="markers+text",
            marker={"size": 14, "color": colour},
            text=[f"<b>{text.plotly(name)}</b>"],
            textposition=f"{_free_side(models, name)} {side}",  # away from the arrow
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


def _free_side(models: pd.DataFrame, name: Any) -> str:
    """Return "top" or "bottom": the side of a point that faces away from its nearest one."""
    places = models[["accuracy", "clean_auroc"]]
    offsets = (places.drop(name) - places.loc[name]) / (places.max() - places.min() + 1e-9)
    nearest_first = offsets.loc[offsets.pow(2).sum(axis="columns").sort_values().index]
    return "bottom" if (nearest_first.clean_auroc.head(1) > 0).any() else "top"


def _interval(model: pd.Series, measure: str, colour: str) -> dict[str, Any]:
    return {
        "array": [model[f"{measure}_high"] - model[measure]],
        "arrayminus": [model[measure] - model[f"{measure}_low"]],
        "color": style.translucent(colour, 0.4),
        "thickness": 1,
        "width": 3,
    }
