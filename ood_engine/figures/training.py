"""Charts of the losses by epoch, and of the DOE lab's regret by perturbation strength."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.figures import style


def losses(history: Sequence[Mapping[str, float]], epochs: int, height: int = 280) -> go.Figure:
    """Draw a line for each term of the loss, on an axis with room for all `epochs`."""
    of_role, others = {"known": style.KNOWN, "outliers": style.NEUTRAL}, iter(style.SERIES[2:])
    lines = [
        go.Scatter(
            x=list(range(1, len(history) + 1)),
            y=[terms[name] for terms in history],
            name=name,
            mode="lines+markers",
            line={"color": of_role.get(name) or next(others)},
            hovertemplate="%{y:.3f} in epoch %{x}",
        )
        for name in history[0]
    ]
    return style.figure(
        *lines,
        height=height,
        showlegend=True,
        xaxis=style.axis("Epoch", range=[0.5, epochs + 0.5], dtick=1 + epochs // 12),
        yaxis=style.axis("Terms of the loss", rangemode="tozero"),
    )


def regret_curves(regrets: Mapping[str, np.ndarray], stops: Sequence[str]) -> go.Figure:
    """Draw each model's regret: row 0 along the worst direction, row 1 along a random one."""
    lines = [
        go.Scatter(
            x=list(range(len(stops))),
            y=row.tolist(),
            name=f"{text.plotly(name)}, {direction}",
            mode="lines",
            line={"color": colour, "dash": dash, "width": 2},
            hovertemplate="%{y:.3g}",
        )
        for (name, rows), colour in zip(regrets.items(), style.SERIES[2:], strict=False)
        for row, direction, dash in zip(rows, ("worst", "random"), ("solid", "dot"), strict=True)
    ]
    ticks = {"tickvals": list(range(len(stops))), "ticktext": list(stops), "fixedrange": True}
    return style.figure(
        *lines,
        height=300,
        xaxis=style.axis("Perturbation strength", **ticks),
        yaxis=style.axis("Regret", type="log", dtick=1, exponentformat="power", fixedrange=True),
        shapes=[style.upright(0, color=style.FLAGGED, width=2)],
    )
