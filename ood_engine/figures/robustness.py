"""Charts of how a detector fares under corruptions, from a sweep's table."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.corruptions.catalogue import COMMON, SIGMA, Condition, title
from ood_engine.figures import style
from ood_engine.robustness.results import MEASURES, Sweep

_RISES_WITH_HARM = ("false_alarm_rate", "silently_wrong")


def by_severity(tables: Mapping[str, pd.DataFrame], corruption: str, measure: str) -> go.Figure:
    """Draw `measure` against severity, as a line with its 95% band for each named table."""
    traces, stops = [], []
    for (name, table), colour in zip(tables.items(), itertools.cycle(style.SERIES), strict=False):
        rows = table[table.corruption == corruption]
        stops = rows.severity.tolist()
        low, high = (rows[f"{measure}_{end}"].tolist() for end in ("low", "high"))
        band = go.Scatter(
            x=stops + stops[::-1],
            y=low + high[::-1],
            mode="none",
            fill="toself",
            fillcolor=style.translucent(colour, 0.16),
            hoverinfo="skip",
            showlegend=False,
            legendgroup=name,
        )
        shown = _format(measure, 1)
        line = go.Scatter(
            x=stops,
            y=rows[measure].tolist(),
            customdata=list(zip(low, high, strict=True)),
            mode="lines+markers",
            line_color=colour,
            name=text.plotly(name),
            legendgroup=name,
            hovertemplate=f"%{{y:{shown}}} (%{{customdata[0]:{shown}}} to "
            f"%{{customdata[1]:{shown}}})",
        )
        traces += [band, line]
    return style.figure(
        *traces,
        height=230,
        hovermode="x",
        showlegend=len(tables) > 1,
        xaxis=style.axis(
            "σ, of 255 grey levels" if corruption == SIGMA else "Severity",
            tickvals=stops,
            ticktext=[f"{stop:g}" if stop else "clean" for stop in stops],
            fixedrange=True,
        ),
        yaxis={
            "tickformat": _format(measure),
            "rangemode": "tozero" if measure in _RISES_WITH_HARM else "normal",
            "fixedrange": True,
        },
    )


def heat_map(table: pd.DataFrame, measure: str, chosen: Condition | None = None) -> go.Figure:
    """Draw `measure` by corruption and severity, darker where it is worse.

    Each cell has the text "corruption severity" as `customdata`.
    """
    names = [name for name in table.corruption.unique() if name in COMMON]
    cells = table.pivot(index="corruption", columns="severity", values=measure).loc[names]
    cells = cells.dropna(axis="columns", how="all")
    stops = cells.columns.tolist()
    heat = go.Heatmap(
        z=cells.to_numpy().tolist(),
        customdata=[[f"{name} {stop:g}" for stop in stops] for name in names],
        texttemplate=f"%{{z:{_format(measure)}}}",
        textfont={"color": "#1B1F24", "size": 12},
        colorscale=[[0, "#F4F1F2"], [1, "#E66A9A"]],
        reversescale=measure not in _RISES_WITH_HARM,
        showscale=False,
        xgap=2,
        ygap=2,
        hovertemplate=f"{MEASURES[measure]}: %{{z:{_format(measure, 1)}}}<extra></extra>",
    )
    figure = style.figure(
        heat,
        height=50 + 29 * len(names),
        xaxis=_cell_axis([f"{stop:g}" if stop else "clean" for stop in stops], side="top"),
        yaxis=_cell_axis([f"{title(name)} " for name in names], autorange="reversed"),
    )
    if chosen and chosen.corruption in names and chosen.severity in stops:
        x, y = stops.index(chosen.severity), names.index(chosen.corruption)
        outline = {"color": style.KNOWN, "width": 3}
        figure.add_shape(type="rect", x0=x - 0.5, x1=x + 0.5, y0=y - 0.5, y1=y + 0.5, line=outline)
    return figure


def uncertainty(sweep: Sweep, condition: Condition, kind: str) -> go.Figure:
    """Draw boxes of the "data" or "distributional" uncertainty, with whiskers at 5% and 95%."""
    clean = condition._replace(severity=0)
    groups = [
        ("Known, clean", sweep.known(clean), style.KNOWN),
        ("Known, damaged", sweep.known(condition), style.SERIES[3]),
        ("Novel, clean", sweep.novel(clean), style.NOVEL),
    ]
    boxes = []
    for name, outcomes, colour in groups:
        if len(outcomes):
            marks = np.quantile(outcomes[kind], [[0.05], [0.25], [0.5], [0.75], [0.95]]).tolist()
            parts = zip(("lowerfence", "q1", "median", "q3", "upperfence"), marks, strict=True)
            look = {"orientation": "h", "marker": {"color": colour}, "hoverinfo": "skip"}
            boxes.append(go.Box(y=[name], **look, **dict(parts)))
    return style.figure(
        *boxes,
        height=180,
        showlegend=False,
        xaxis=style.axis("nats", fixedrange=True),
        yaxis={"autorange": "reversed", "ticksuffix": " ", "fixedrange": True},
    )


def _cell_axis(labels: list[str], **settings: str) -> dict[str, object]:
    ticks = {"tickvals": list(range(len(labels))), "ticktext": labels, "ticks": ""}
    return {**ticks, "showgrid": False, "showline": False, "fixedrange": True, **settings}


def _format(measure: str, more_digits: int = 0) -> str:
    return f".{2 + more_digits}f" if measure == "auroc" else f".{more_digits}~%"
