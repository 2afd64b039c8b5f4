"""Batches over time. Each bar carries `[series, batch number]` as `customdata`."""

from collections.abc import Mapping, Sequence

import numpy as np
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.figures import style
from ood_engine.monitoring.timeline import Timeline

FLAGGED, OTHERS = "flagged", "all others"
_MOST_SERIES, _MOST_TICKS = 8, 10
_FLAW_COLOURS = {
    "dark": "#5B5FC7",
    "washed out": "#D9C23A",
    "blurred": "#56B4E9",
    "noisy": "#D55E00",
}


def flag_rates(timeline: Timeline) -> go.Figure:
    """Draw each batch's share of flags, in front of the band that chance gives."""
    table = timeline.table
    sides = np.repeat(np.arange(len(table)), 2) + np.tile([-0.5, 0.5], len(table))
    low, high = (np.repeat(table[name].to_numpy(), 2) for name in ("chance_low", "chance_high"))
    band = go.Scatter(
        x=[*sides.tolist(), *sides[::-1].tolist()],
        y=[*high.round(4).tolist(), *low[::-1].round(4).tolist()],
        name="what chance gives, 19 times in 20",
        mode="none",
        fill="toself",
        fillcolor=style.translucent(style.NEUTRAL, 0.22),
        hoverinfo="skip",
        zorder=-1,
    )
    bars = _bars(timeline, FLAGGED, table.flagged.to_numpy(), style.FLAGGED)
    bars.marker.opacity = np.where(table.flag_rate > table.chance_high, 1, 0.5).tolist()
    return _figure(timeline, [bars, band], "Share flagged", height=260)


def kinds(timeline: Timeline) -> go.Figure:
    counts = {kind.name: timeline.per_batch(kind.rows) for kind in timeline.kinds[:_MOST_SERIES]}
    colours = [style.NOVEL, *(colour for colour in style.SERIES[::-1] if colour != style.NOVEL)]
    return _stacked(timeline, counts, colours, "Share of the batch")


def quality(timeline: Timeline) -> go.Figure:
    """Draw each batch's poor pictures, side by side since one picture may have two flaws."""
    table = timeline.table
    flaws = [flaw for flaw in timeline.history.flaws if table[flaw].any()]
    bars = [_bars(timeline, flaw, table[flaw].to_numpy(), _FLAW_COLOURS[flaw]) for flaw in flaws]
    return _figure(timeline, bars, "Share of poor pictures")


def classes(timeline: Timeline) -> go.Figure:
    named = named_classes(timeline)
    counts = {name: timeline.classes[name] for name in named}
    if others := [each for name, each in timeline.classes.items() if name not in counts]:
        counts[OTHERS] = np.sum(others, axis=0)
    return _stacked(timeline, counts, [*style.SERIES[: len(named)], style.NEUTRAL], "Predicted as")


def named_classes(timeline: Timeline) -> list[str]:
    """Return the classes that have bars of their own."""
    return list(timeline.classes)[:_MOST_SERIES]


def _stacked(
    timeline: Timeline, counts: Mapping[str, np.ndarray], colours: Sequence[str], title: str
) -> go.Figure:
    bars = [
        _bars(timeline, *each, colour)
        for each, colour in zip(counts.items(), colours, strict=False)
    ]
    return _figure(timeline, bars, title, barmode="stack")


def _bars(timeline: Timeline, name: str, counts: np.ndarray, colour: str) -> go.Bar:
    sizes, titles = timeline.table.images.to_numpy(), timeline.batches.titles
    return go.Bar(
        x=list(range(len(counts))),
        y=(counts / sizes).round(4).tolist(),
        name=text.plotly(name[:30]),
        marker={"color": colour, "line": {"width": 0}},
        customdata=np.array([[name, batch] for batch in range(len(counts))], object),
        hovertext=np.array(
            [
                f"{text.plotly(title)}: {count:,} of {size:,}"
                for title, count, size in zip(titles, counts.tolist(), sizes.tolist(), strict=True)
            ],
            object,
        ),
        hoverinfo="text+name",
    )


def _figure(
    timeline: Timeline, traces: list[object], title: str, height: int = 240, barmode: str = "group"
) -> go.Figure:
    titles = timeline.batches.titles
    ticks = list(range(0, len(titles), -(-len(titles) // _MOST_TICKS)))
    return style.figure(
        *traces,
        height=height,
        barmode=barmode,
        bargap=0.25 if len(titles) < 60 else 0,
        showlegend=True,
        legend={"traceorder": "normal"},
        xaxis={
            "tickvals": ticks,
            "ticktext": [text.plotly(titles[at][-24:]) for at in ticks],
            "range": [-0.5, len(titles) - 0.5],
            "showgrid": False,
        },
        yaxis=style.axis(title, tickformat=".0%", rangemode="tozero", fixedrange=True),
    )
