"""Galleries. Every picture in one opens Inspect."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import streamlit as st

from ood_engine.workspace.verdicts import Verdicts
from pages.common import components, state


def gallery(
    verdicts: Verdicts,
    rows: np.ndarray,
    key: str,
    *,
    captions: Sequence[str] | None = None,
    width: int = 118,
    page_size: int = 24,
    one_row: bool = False,
    empty: str = "No images.",
    flagged: np.ndarray | None = None,
) -> None:
    """`rows` of the analysis as pictures. With `one_row`, only as many as fit side by side.

    `flagged`, for each row of the analysis, replaces the verdicts that are drawn.
    """
    rows = rows[:page_size] if one_row else rows
    data = {
        "cards": cards(verdicts, rows, flagged) | {"captions": captions and list(captions)},
        "width": width,
        "pageSize": page_size,
        "oneRow": one_row,
        "empty": empty,
    }
    clicked = components.mount("gallery", data, key, ["open"]).open
    if clicked is not None:
        inspect(verdicts, rows, clicked)


def inspect(verdicts: Verdicts, rows: np.ndarray, position: int) -> None:
    """Open Inspect on one of `rows`, through which its previous and next then step."""
    st.session_state.browsing = verdicts.rows.id.iloc[rows]
    image = st.session_state.browsing.iloc[position]
    st.switch_page("pages/inspect_image.py", query_params={"image": image})


def cards(
    verdicts: Verdicts, rows: np.ndarray, flagged: np.ndarray | None = None
) -> dict[str, Any]:
    """What `Cards` in pictures.js unpacks."""
    table = verdicts.rows
    labels, predictions = table.label.cat, table.prediction.cat
    sets = [name for name, _ in verdicts.sets]
    sets += [name for name in table.set.cat.categories if name not in sets]
    guesses = predictions.codes.to_numpy(int)[rows]
    marks = np.zeros(len(rows))
    if marked := state.study().marks:
        digests = table.digest.iloc[rows]
        for number, mark in enumerate(("novel", "fine"), start=1):
            marks[digests.isin([d for d, m in marked.items() if m == mark]).to_numpy()] = number
    return {
        "analysis": verdicts.analysis.id,
        "names": ["", *labels.categories, *predictions.categories],
        "sets": sets,
        "columns": {
            "row": components.packed(rows, "int32"),
            "set": components.packed(
                table.set.cat.set_categories(sets).cat.codes.iloc[rows], "uint8"
            ),
            "label": components.packed(labels.codes.to_numpy(int)[rows] + 1, "uint16"),
            "prediction": components.packed(
                np.where(guesses < 0, 0, guesses + 1 + len(labels.categories)), "uint16"
            ),
            "confidence": components.packed(100 * table.confidence.to_numpy()[rows], "uint8"),
            "flagged": components.packed(
                (verdicts.flagged if flagged is None else flagged)[rows], "uint8"
            ),
            "mark": components.packed(marks, "uint8"),
        },
    }
