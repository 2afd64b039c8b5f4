"""A chart of the errors in each class."""

import pandas as pd
import plotly.graph_objects as go

from ood_engine.common import text
from ood_engine.figures import style


def errors_by_class(table: pd.DataFrame, role: str, chosen: str | None = None) -> go.Figure:
    """Draw a bar for each row of `Verdicts.by_class`, with the class's name as `customdata`."""
    notes = [f"{row.errors:,} of {row.images:,}" for row in table.itertuples()]
    if role == "novel":
        notes = [
            note if pd.isna(guess) else f"{note}, most as {text.plotly(guess)} ({sure:.0%} sure)"
            for note, guess, sure in zip(notes, table.passed_as, table.confidence, strict=True)
        ]
    names = table["class"].tolist()
    positions = list(range(len(names)))
    bars = go.Bar(
        x=table.share.tolist(),
        y=positions,
        orientation="h",
        customdata=names,
        text=notes,
        textposition="auto",
        constraintext="none",
        cliponaxis=False,
        hovertemplate="%{x:.0%}: %{text}<extra></extra>",
        marker_color=style.NOVEL if role == "novel" else style.KNOWN,
        marker_opacity=[1 if chosen in (None, name) else 0.25 for name in names],
    )
    title = "Share missed" if role == "novel" else "Share wrongly flagged"
    widest = 1 if role == "novel" else min(1, 1.4 * table.share.max() + 0.02)
    return style.figure(
        bars,
        height=70 + 26 * len(names),
        hovermode="y",
        xaxis=style.share_axis(title, range=[0, widest], fixedrange=True),
        yaxis=style.name_axis(text.plotly(name[:30]) for name in names),
    )
