"""Charts of training on a few labels: score densities, drift, and the losses compared."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ood_engine.figures import style
from ood_engine.models.overlap.settings import LOSSES

# Overlap in the colour of an alarm; the method that uses no label is grey.
_COLOURS = dict(zip(LOSSES.values(), [style.FLAGGED, *style.SERIES], strict=False))


def colour_of(method: str) -> str:
    return _COLOURS.get(method, style.NEUTRAL)


def densities_by_epoch(
    frames: Sequence[Mapping[str, Any]], names: tuple[str, str], height: int = 330
) -> go.Figure:
    """Draw `Epochs.frames`. The slider holds every frame, so dragging needs no server."""
    drawn = [_frame(frame) for frame in frames]
    styles: list[dict[str, Any]] = [
        {"name": names[0], "line": {"color": style.KNOWN, "width": 2.5}},
        {"name": names[1], "line": {"color": style.NOVEL, "width": 2.5}},
        {
            "name": "overlap",
            "fill": "toself",
            "fillcolor": style.translucent(style.FLAGGED, 0.25),
            "line": {"width": 0},
        },
        {"name": "crossing", "line": {"color": style.NEUTRAL, "width": 1.5, "dash": "dot"}},
    ]
    for colour in style.KNOWN, style.NOVEL:
        tick = {"symbol": "line-ns-open", "color": colour, "size": 9, "opacity": 0.7}
        styles.append({"mode": "markers", "marker": tick, "showlegend": False})
    traces = [
        go.Scatter({"mode": "lines"} | trace_style, x=x, y=y, hoverinfo="skip")
        for x, y, trace_style in zip(drawn[-1]["x"], drawn[-1]["y"], styles, strict=True)
    ]
    steps = [{"label": str(at), "method": "restyle", "args": [d]} for at, d in enumerate(drawn)]
    slider = {
        "steps": steps,
        "active": len(steps) - 1,
        "currentvalue": {"prefix": "Drag to replay. Epoch "},
        "pad": {"t": 36, "b": 4},
        "bgcolor": style.translucent(style.NEUTRAL, 0.55),
        "activebgcolor": style.FLAGGED,
        "borderwidth": 0,
        "tickcolor": style.NEUTRAL,
    }
    top = 1.05 * max(max(*frame["unlabelled"], *frame["anomalies"]) for frame in frames)
    return style.figure(
        *traces,
        height=height,
        sliders=[slider],
        legend={"traceorder": "normal"},
        xaxis=style.axis("The network's score", range=[-3, 3], showgrid=False, fixedrange=True),
        yaxis=style.axis("Density", range=[-0.07, top], fixedrange=True),
    )


def _frame(frame: Mapping[str, Any]) -> dict[str, list[list[float]]]:
    """Return one epoch's x and y values for each trace of `densities_by_epoch`."""
    grid, crossing = frame["grid"], frame["crossing"]
    unlabelled, anomalies = frame["unlabelled"], frame["anomalies"]
    if crossing is None:
        overlap, crossing_x = np.add(unlabelled, anomalies) / 2, []
    else:
        overlap = np.where(np.less(grid, crossing), anomalies, unlabelled)
        crossing_x = [crossing] * 2
    ticks = {-0.02: frame["unlabelled_scores"], -0.05: frame["anomaly_scores"]}
    heights = [
        unlabelled,
        anomalies,
        [0, *overlap.tolist(), 0],
        [0, max(*unlabelled, *anomalies)][: len(crossing_x)],
    ]
    return {
        "x": [grid, grid, [grid[0], *grid, grid[-1]], crossing_x, *ticks.values()],
        "y": heights + [[level] * len(scores) for level, scores in ticks.items()],
    }


def movement(rows: Sequence[Mapping[str, Any]], of: str, height: int = 300) -> go.Figure:
    """Draw the rows of `lab.movement`: how far the "embedding" or the "weights" have moved."""
    lines = [
        go.Scatter(
            y=row[of][1:],
            x0=1,
            name=row["method"],
            mode="lines",
            line={"color": colour_of(row["method"]), "width": 2},
            hovertemplate="%{y:.1%} after epoch %{x}",
        )
        for row in rows
    ]
    return style.figure(
        *lines,
        height=height,
        xaxis=style.axis("Epoch", showgrid=False, fixedrange=True),
        yaxis=style.axis(
            "Distance from the start", type="log", dtick=1, tickformat=".1~%", fixedrange=True
        ),
    )


def auc_pr_bars(
    rows: Sequence[Mapping[str, Any]], name_of: Callable[[Any], str], height: int = 320
) -> go.Figure:
    """Draw `lab.by_share` or `lab.by_type`: mean AUC-PR as bars, the seeds' range as whiskers."""
    table = pd.DataFrame(rows)
    bars = []
    for method, own in table.groupby("method", sort=False):
        found = own.groupby("case", sort=False).auc_pr.agg(["mean", "min", "max"])
        whiskers = {
            "array": (found["max"] - found["mean"]).tolist(),
            "arrayminus": (found["mean"] - found["min"]).tolist(),
        }
        bars.append(
            go.Bar(
                x=[name_of(case) for case in found.index],
                y=found["mean"].tolist(),
                name=method,
                marker={"color": colour_of(str(method)), "line": {"width": 0}},
                error_y=whiskers | {"color": style.NEUTRAL, "thickness": 1, "width": 0},
                hovertemplate="AUC-PR %{y:.3f}",
            )
        )
    return style.figure(
        *bars,
        height=height,
        xaxis={"type": "category", "fixedrange": True},
        yaxis=style.axis("AUC-PR: higher is better", range=[0, 1.02], fixedrange=True),
    )
