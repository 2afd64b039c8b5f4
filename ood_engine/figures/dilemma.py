"""Detection against accuracy under damage."""

import itertools
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from ood_engine import text
from ood_engine.corruptions.catalogue import Condition
from ood_engine.figures import style


def dilemma(models: pd.DataFrame, condition: Condition) -> go.Figure:
    """A point for each row of `robustness.dilemma.compare`, with an arrow from its base."""
    figure = style.figure(
        height=460,
        showlegend=False,
        xaxis=style.axis(f"Robust → accuracy under {condition}", tickformat=".1~%"),
        yaxis=style.axis("Sensitive → AUROC on clean images"),
    )
    colours = itertools.cycle(style.SERIES)
    for name, model in models.iterrows():
        colour = next(colours)
        figure.add_scatter(
            x=[model.accuracy],
            y=[model.clean_auroc],
            error_x=_interval(model, "accuracy", colour),
            error_y=_interval(model, "clean_auroc", colour),
            mode="markers+text",
            marker={"size": 14, "color": colour},
            text=[f"<b>{text.plotly(name)}</b>"],
            textposition="top right",
            textfont={"color": colour, "size": 13},
            cliponaxis=False,
            hovertemplate="%{text}<br>accuracy %{x:.1%}<br>AUROC %{y:.3f}<extra></extra>",
        )
        if pd.notna(model.base):
            base = models.loc[model.base]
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


def _interval(model: pd.Series, measure: str, colour: str) -> dict[str, Any]:
    return {
        "array": [model[f"{measure}_high"] - model[measure]],
        "arrayminus": [model[measure] - model[f"{measure}_low"]],
        "color": style.translucent(colour, 0.4),
        "thickness": 1,
        "width": 3,
    }
