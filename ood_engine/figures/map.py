"""The map: a point for each image, over the ellipses of the known classes."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.figures import style
from ood_engine.projection.layout import Layout

MOST_CLASSES = 30  # more ellipses, names or colours than this only hide one another
# The eight colours of all figures first; the others are told apart by their names on the map.
_CLASS_COLOURS = [*style.SERIES, "#7A5230", "#6BBF59", "#3F51B5", "#0B6E66", "#F08A5D", "#8E2F8E"]
_LETTER_WIDTH, _LINE_HEIGHT = 6.5, 13  # pixels
_P_VALUES = (0.5, 0.2, 0.1, 0.05, 0.02, 0.01)
_SCORE_COLOURS = ("#2F86C9", "#62B0C9", "#9DBE7E", "#D9C23A", "#E69F00", "#E3653F", "#C2256B")


class Group(NamedTuple):
    """Images of one colour. Where groups overlap, the later is drawn on top."""

    name: str
    colour: str
    members: np.ndarray  # true or false for each image


def by_verdict(judged: np.ndarray, flagged: np.ndarray) -> list[Group]:
    return [
        Group("reference", style.NEUTRAL, ~judged),
        Group("looks familiar", style.KNOWN, judged & ~flagged),
        Group("flagged", style.FLAGGED, flagged),
    ]


def by_set(sets: Mapping[tuple[str, str], np.ndarray]) -> list[Group]:
    """Return a group for each set, given each set's members by (name, role)."""
    colours = style.set_colours(sets)
    return [Group(name, colours[name], members) for (name, _), members in sets.items()]


def by_class(classes: np.ndarray) -> list[Group]:
    names, numbers, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    largest = np.sort(np.argsort(-sizes, kind="stable")[:MOST_CLASSES])
    colours = zip(largest, itertools.cycle(_CLASS_COLOURS))
    others = Group("other classes", style.NEUTRAL, ~np.isin(numbers, largest))
    return [others, *(Group(names[at], colour, numbers == at) for at, colour in colours)]


def by_score(judged: np.ndarray, p_values: np.ndarray) -> list[Group]:
    """Group the images in bands of p-value, which means the same for every method."""
    bands = np.searchsorted(-np.array(_P_VALUES), -p_values, "right")
    names = ["ordinary", *(f"1 in {round(1 / p)}" for p in _P_VALUES)]
    names[-1] += " or rarer"
    shades = enumerate(zip(names, _SCORE_COLOURS, strict=True))
    scored = (Group(name, colour, judged & (bands == band)) for band, (name, colour) in shades)
    return [Group("reference", style.NEUTRAL, ~judged), *scored]


def map_figure(
    layout: Layout,
    groups: list[Group],
    flagged: np.ndarray,
    *,
    ellipses: bool = True,
    marker: int | None = None,
    height: int = 600,
) -> go.Figure:
    """Draw the map, with flagged images as crosses and an arrow to the image in row `marker`.

    Each point has its row as `customdata`.
    """
    size = float(np.interp(np.log10(len(layout.xy)), [2, 4, 5], [9, 4, 2])) * (height / 600) ** 0.5
    traces = [
        t for at, group in enumerate(groups) for t in _points(layout, group, at, flagged, size)
    ]
    blank = {"showticklabels": False, "showgrid": False, "showline": False}
    shown = layout.xy[np.any([group.members for group in groups], axis=0)]
    low, high = (shown.min(axis=0), shown.max(axis=0)) if len(shown) else (np.zeros(2),) * 2
    margin = 0.05 * (high - low) + 1e-6
    x_range, y_range = np.stack([low - margin, high + margin], axis=1).tolist()
    colours = {group.name: group.colour for group in groups}
    has_room = len(layout.classes) <= MOST_CLASSES
    shapes, notes = _classes(layout, colours) if ellipses and has_room else ([], [])
    _separate_names(notes, (high - low + 2 * margin) / (1.2 * height, 0.9 * height))
    if marker is not None:
        x, y = layout.xy[marker].tolist()
        pointer = {"arrowcolor": style.NOVEL, "arrowhead": 2, "arrowwidth": 2.5, "standoff": 2}
        label = {"bgcolor": style.NOVEL, "font": {"color": "black"}, "borderpad": 3}
        away = {
            "ax": 45 if x < np.mean(x_range) else -45,
            "ay": -35 if y < np.mean(y_range) else 35,
        }
        notes.append({"x": x, "y": y, "text": "<b>this image</b>", **away, **pointer, **label})
    return style.figure(
        *traces,
        height=height,
        showlegend=True,
        legend={"itemsizing": "constant", "y": 0, "yanchor": "top", "tracegroupgap": 0},
        xaxis=blank | {"range": x_range},
        yaxis=blank | {"range": y_range},
        shapes=shapes,
        annotations=notes,
    )


def score_map(
    layout: Layout, groups: list[Group], scores: np.ndarray, threshold: float, height: int = 480
) -> go.Figure:
    """Draw the map's first axis against the score, so that the flagged images lie above a line.

    A plane through the classes hides what is unlike them all, which then lands inside one.
    """
    top = max(np.quantile(scores, 0.99), min(threshold, scores.max()))
    xy = np.column_stack([layout.xy[:, 0], np.minimum(scores, top)])
    layout = dataclasses.replace(layout, xy=xy)
    figure = map_figure(layout, groups, scores > threshold, ellipses=False, height=height)
    names = [
        {"x": x, "y": 1, "yref": "paper", "yanchor": "bottom", "showarrow": False}
        | {"text": text.plotly(name[:30]), "textangle": -90, "font": {"size": 11}}
        for name, x in _apart(layout, np.ptp(xy[:, 0]) * _LINE_HEIGHT / (1.6 * height))
    ]
    if np.isfinite(threshold):
        figure.add_hline(threshold, line={"color": style.FLAGGED, "width": 2})
    return figure.update_layout(
        annotations=names,
        margin_t=8 + _LETTER_WIDTH * max((len(name[:30]) for name in layout.classes), default=0),
        yaxis=style.axis("more unusual →"),
    )


def _apart(layout: Layout, gap: float) -> list[tuple[str, float]]:
    """Return classes and their places along the first axis, less those too near a neighbour."""
    kept: list[tuple[str, float]] = []
    for x, name in sorted(zip(layout.centres[:, 0].tolist(), layout.classes, strict=True)):
        if not kept or x - kept[-1][1] >= gap:
            kept.append((name, x))
    return kept if len(layout.classes) > 1 else []


def _points(
    layout: Layout, group: Group, number: int, flagged: np.ndarray, size: float
) -> Iterator[go.Scatter]:
    faint = group.colour == style.NEUTRAL
    dot: dict[str, object] = {"size": size, "opacity": 0.35 if faint else 0.7}
    cross: dict[str, object] = {"size": size + 2, "symbol": "x", "opacity": 0.85}
    parts = [(group.members & ~flagged, dot), (group.members & flagged, cross)]
    for position, (members, marker) in enumerate(part for part in parts if part[0].any()):
        rows = np.flatnonzero(members).astype(np.int32)
        yield go.Scatter(
            x=layout.xy[rows, 0].astype(np.float32),
            y=layout.xy[rows, 1].astype(np.float32),
            customdata=rows,
            mode="markers",
            marker=marker | {"color": group.colour},
            name=text.plotly(group.name),
            legendgroup=str(number),
            showlegend=position == 0,
            hoverinfo="name",
        )


def _classes(layout: Layout, colours: Mapping[str, str]) -> tuple[list[Any], list[Any]]:
    """Return the classes' ellipses as shapes, and their names as annotations."""
    shapes, names = [], []
    for name, (x, y) in zip(layout.classes, layout.centres.tolist(), strict=True):
        colour = colours.get(name, style.NEUTRAL)
        for share, dash in ((0.5, "solid"), (0.95, "dot")):
            corners = "L".join(f"{x:.5g},{y:.5g}" for x, y in layout.outline(name, share).tolist())
            line = {"color": colour, "width": 1.3, "dash": dash}
            fill = style.translucent(colour, 0.04)
            shapes.append({"type": "path", "path": f"M{corners}Z", "line": line, "fillcolor": fill})
        names.append(
            {"x": x, "y": y, "text": f"<b>{text.plotly(name[:30])}</b>", "showarrow": False}
        )
    return shapes, names


def _separate_names(names: list[Any], pixel: np.ndarray) -> None:
    """Move each name down until it clears those above it.

    `pixel` is the width and height of one screen pixel, in the units of the map.
    """
    placed: list[tuple[float, float, float]] = []
    for name in sorted(names, key=lambda name: -name["y"]):
        x, wanted = name["x"] / pixel[0], name["y"] / pixel[1]
        y, half_width = wanted, _LETTER_WIDTH * len(name["text"].removeprefix("<b>")[:-4]) / 2
        for other_x, other_y, other_half_width in placed:
            if abs(x - other_x) < half_width + other_half_width:
                y = min(y, other_y - _LINE_HEIGHT)
        placed.append((x, y, half_width))
        name["yshift"] = round(y - wanted)
