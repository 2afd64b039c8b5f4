"""Score histograms, and ROC and precision-recall curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.figures import style
from ood_engine.stats import metrics

SetScores = Mapping[tuple[str, str], np.ndarray]  # by (name, role)
Pair = tuple[np.ndarray, np.ndarray]  # known scores, novel scores


def bin_edges(sets: SetScores, *also: float, bins: int = 60) -> np.ndarray:
    """Return even bins over the bulk of each set, so that extreme scores do not squash it."""
    ends = [np.quantile(scores, [0.002, 0.985]) for scores in sets.values()]
    shown = np.concatenate([*ends, [value for value in also if np.isfinite(value)]])
    margin = 0.02 * np.ptp(shown) or 0.5
    return np.linspace(shown.min() - margin, shown.max() + margin, bins + 1)


def bin_of(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Return each score's bin. Scores beyond the edges go to the outermost bins."""
    return np.searchsorted(edges[1:-1], scores)


def histogram(
    sets: SetScores,
    threshold: float | None = None,
    *,
    edges: np.ndarray | None = None,
    marker: float | None = None,
    title: str = "Score: more unusual →",
    height: int = 300,
) -> go.Figure:
    """Draw each set's scores as shares of that set, with an arrow at the score `marker`."""
    if edges is None:
        edges = bin_edges(sets, *(value for value in (threshold, marker) if value is not None))
    colours = style.set_colours(sets)
    bars = [
        go.Bar(
            x=((edges[1:] + edges[:-1]) / 2).tolist(),
            y=(np.bincount(bin_of(scores, edges), minlength=len(edges) - 1) / len(scores)).tolist(),
            name=text.plotly(name),
            marker={"color": colours[name], "line": {"width": 0}},
            opacity=0.65,
            hovertemplate="%{y:.1%} of the set",
        )
        for (name, _), scores in sets.items()
    ]
    shapes, notes = [], []
    if threshold is not None and np.isfinite(threshold):
        shade = {"fillcolor": style.translucent(style.FLAGGED, 0.07), "layer": "below"}
        line = style.upright(threshold, color=style.FLAGGED, width=2)
        shapes = [
            style.upright(threshold, width=0) | shade | {"type": "rect", "x1": edges[-1]},
            line,
        ]
    if marker is not None:
        pointer = {"arrowcolor": style.NEUTRAL, "arrowhead": 2, "ay": -0.45 * height}
        pointer["ax"] = -35 if marker > edges.mean() else 35
        notes = [{"x": marker, "y": 0, "text": "<b>this image</b>", **pointer}]
    return style.figure(
        *bars,
        height=height,
        barmode="overlay",
        bargap=0.04,
        showlegend=True,
        xaxis=style.axis(title, range=[edges[0], edges[-1]], showgrid=False, fixedrange=True),
        yaxis=style.axis("Share of the set", tickformat=".0%", fixedrange=True),
        shapes=shapes,
        annotations=notes,
    )


def roc_curves(
    pairs: Mapping[str, Pair],
    colours: Mapping[str, str] | None = None,
    height: int = 300,
    caught: str = "Unfamiliar images caught",
    **layout: Any,
) -> go.Figure:
    guessing = {"color": style.NEUTRAL, "width": 1, "dash": "dot"}
    return style.figure(
        *(_curve(name, *metrics.roc(*pair), colours) for name, pair in pairs.items()),
        height=height,
        xaxis=style.share_axis("Familiar images flagged", fixedrange=True),
        yaxis=style.share_axis(caught, fixedrange=True),
        shapes=[{"type": "line", "x0": 0, "y0": 0, "x1": 1, "y1": 1, "line": guessing}],
        **layout,
    )


def precision_recall_curves(
    pairs: Mapping[str, Pair], colours: Mapping[str, str] | None = None, height: int = 300
) -> go.Figure:
    curves = []
    for name, (known, novel) in pairs.items():
        false_share, recall = (rates[1:] for rates in metrics.roc(known, novel))
        precision = recall * len(novel) / (recall * len(novel) + false_share * len(known))
        curves.append(_curve(name, recall, precision, colours))
    return style.figure(
        *curves,
        height=height,
        xaxis=style.share_axis("Caught (recall)", fixedrange=True),
        yaxis=style.share_axis("Alarms that are real (precision)", fixedrange=True),
    )


def _curve(
    name: str, x: np.ndarray, y: np.ndarray, colours: Mapping[str, str] | None
) -> go.Scatter:
    return go.Scatter(
        x=x.astype(np.float32),  # Plotly checks a list number by number
        y=y.astype(np.float32),
        name=text.plotly(name),
        mode="lines",
        line={"width": 2, "color": colours[name] if colours else None},
        hovertemplate="%{y:.1%} at %{x:.1%}",
    )
