"""Bar charts about one image."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.figures import style


def top_classes(probabilities: Mapping[str, float]) -> go.Figure:
    """Draw a bar for the probability of each class."""
    shares = list(probabilities.values())
    notes = [text.percent(share) for share in shares]
    return _bars(list(probabilities), shares, notes, style.KNOWN, {"range": [0, 1.2]})


def p_values_by_method(
    p_values: Mapping[str, float], false_alarm: float, lowest: float
) -> go.Figure:
    """Draw each method's p-value as "1 in N". The longer the bar, the more unusual the image."""
    ranked = dict(sorted(p_values.items(), key=lambda entry: entry[1]))
    rarities = [1 / p for p in ranked.values()]
    colours = [style.FLAGGED if p <= false_alarm + 1e-12 else style.KNOWN for p in ranked.values()]
    notes = [f"p = {p:.2g}" for p in ranked.values()]
    ticks = [10**power for power in range(6)]
    axis = style.axis(
        "How rare among familiar images",
        type="log",
        range=[0, 1.35 * np.log10(1 / lowest)],
        tickvals=ticks,
        ticktext=["", *(f"1 in {tick:,}" for tick in ticks[1:])],
        visible=True,
    )
    line = style.upright(1 / false_alarm, color=style.FLAGGED, width=1, dash="dot")
    return _bars(list(ranked), rarities, notes, colours, axis, shapes=[line | {"layer": "below"}])


def uncertainty(splits: Mapping[str, tuple[float, float]]) -> go.Figure:
    """Draw stacked bars of (data, distributional) uncertainty in nats, one for each name."""
    kinds = [("data", style.SERIES[3]), ("distributional", style.NOVEL)]
    bars = [
        go.Bar(
            x=[split[at] for split in splits.values()],
            y=[f"{name} " for name in splits],
            name=kind,
            orientation="h",
            marker_color=colour,
            texttemplate="%{x:.2f}",
            hovertemplate="%{x:.3f} nats",
        )
        for at, (kind, colour) in enumerate(kinds)
    ]
    return style.figure(
        *bars,
        height=60 + 32 * len(splits),
        barmode="stack",
        legend_traceorder="normal",
        xaxis={"visible": False, "fixedrange": True},
        yaxis={"autorange": "reversed", "fixedrange": True},
    )


def _bars(
    names: Sequence[str],
    values: Sequence[float],
    notes: Sequence[str],
    colour: str | Sequence[str],
    axis: dict[str, Any],
    **layout: Any,
) -> go.Figure:
    positions = list(range(len(names)))
    bars = go.Bar(
        x=list(values),
        y=positions,
        orientation="h",
        text=list(notes),
        textposition="outside",
        constraintext="none",
        marker_color=colour,
        hoverinfo="skip",
    )
    return style.figure(
        bars,
        height=(60 if axis.get("visible") else 20) + 24 * len(names),
        xaxis={"visible": False, "fixedrange": True} | axis,
        yaxis=style.name_axis(text.plotly(name[:30]) for name in names),
        **layout,
    )
