"""A chart of detectors, ranked by AUROC."""

import pandas as pd
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.figures import style

REAL_BELOW = 0.05


def ranking_chart(table: pd.DataFrame, names: list[str], in_use: int | None) -> go.Figure:
    """Draw a dot and interval for each row of `Comparison.ranking`; `customdata` is the row."""
    labels = [text.plotly(name) for name in names]
    if in_use is not None:
        labels[in_use] = f"<b>▸ {labels[in_use]}</b>"
    behind = table.p < REAL_BELOW
    traces = []
    for name, rows, colour in (
        ("the leader, or not clearly behind it", table[~behind], style.INCOMING),
        ("clearly behind", table[behind], style.NEUTRAL),
    ):
        interval = {
            "array": (rows.high - rows.auroc).tolist(),
            "arrayminus": (rows.auroc - rows.low).tolist(),
        }
        traces.append(
            go.Scatter(
                x=rows.auroc.tolist(),
                y=rows.index.tolist(),
                customdata=rows.index.tolist(),
                name=name,
                mode="markers",
                marker={"color": colour, "size": 11},
                error_x={"type": "data", "width": 0, "thickness": 2, **interval},
                hovertemplate="AUROC %{x:.3f}. Click to use it.<extra></extra>",
            )
        )
    return style.figure(
        *traces,
        height=100 + 24 * len(table),
        hovermode="y",
        showlegend=True,
        xaxis=style.axis("AUROC, with its 95% interval", fixedrange=True),
        yaxis=style.name_axis(labels) | {"showgrid": True},
    )
