"""The colours and layout that all figures share. They suit light and dark pages alike."""

import itertools
from collections.abc import Iterable
from typing import Any

import plotly.graph_objects as go

KNOWN, NOVEL, FLAGGED, INCOMING, NEUTRAL = "#2F86C9", "#E69F00", "#D6457F", "#12A383", "#8A8F98"
# For classes, models and methods, which have no colour of their own.
SERIES = ["#2F86C9", "#E69F00", "#12A383", "#9467D6", "#D55E00", "#56B4E9", "#B5A400", "#CC79A7"]
_SHADES = {
    "known": [KNOWN],
    "novel": [NOVEL, "#A8581B", "#D9C23A", "#F08A5D"],
    "incoming": [INCOMING, "#6BBF59", "#0B6E66"],
}
_GRID = "rgba(128,128,128,0.18)"
_AXIS = {"gridcolor": _GRID, "linecolor": _GRID, "zeroline": False, "automargin": True}


def figure(*traces: Any, height: int = 300, **layout: Any) -> go.Figure:
    """Return a figure in the shared style. The page that shows it sets the colour of its text."""
    base: dict[str, Any] = {
        "template": {"layout": {"xaxis": _AXIS, "yaxis": _AXIS, "colorway": SERIES}},
        "height": height,
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    # Merged here, since `update_layout` takes longer than all the rest of a page's chart.
    merged = {key: base[key] | layout[key] for key in ("margin", "legend") if key in layout}
    return go.Figure(traces, base | layout | merged)


def axis(title: str, **settings: Any) -> dict[str, Any]:
    return {"title": {"text": title, "standoff": 8, "font": {"size": 12}}, **settings}


def share_axis(title: str, **settings: Any) -> dict[str, Any]:
    """Return an axis from 0% to 100%."""
    return axis(title, **{"tickformat": ".0%", "range": [-0.01, 1.02]} | settings)


def name_axis(names: Iterable[str]) -> dict[str, Any]:
    """Return an axis that names y = 0, 1, ... from the top. `names` must be escaped already."""
    labels = [f"{name} " for name in names]
    return {
        "tickvals": list(range(len(labels))),
        "ticktext": labels,
        "range": [len(labels) - 0.5, -0.5],
        "showgrid": False,
        "fixedrange": True,
    }


def upright(x: float, **line: Any) -> dict[str, Any]:
    """Return the shape of a vertical line at `x`, over the chart's whole height."""
    return {"type": "line", "x0": x, "x1": x, "yref": "paper", "y0": 0, "y1": 1, "line": line}


def set_colours(sets: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return a colour by name for (name, role) pairs. Sets of one role get shades of one hue."""
    shades = {role: itertools.cycle(colours) for role, colours in _SHADES.items()}
    return {name: next(shades[role]) if role in shades else NEUTRAL for name, role in sets}


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red},{green},{blue},{opacity})"
