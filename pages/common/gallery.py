"""Galleries. Every picture in one opens Inspect."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import streamlit as st

from ood_engine.workspace.results import galleries
from ood_engine.workspace.results.verdicts import StudyVerdicts
from ood_engine.workspace.study.review import marks_of
from pages.common import components, state


def gallery(
    verdicts: StudyVerdicts,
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
    """Draw `rows` of the analysis as pictures; with `one_row`, only as many as fit side by side.

    `flagged`, for each row of the analysis, replaces the verdicts that are drawn.
    """
    rows = rows[:page_size] if one_row else rows
    shown = cards(verdicts, rows, flagged) | {"captions": captions and list(captions)}
    clicked = of_cards(shown, key, width, page_size, one_row=one_row, empty=empty)
    if clicked is not None:
        inspect(verdicts, rows, clicked)


def of_cards(
    shown: dict[str, Any],
    key: str,
    width: int,
    page_size: int,
    *,
    one_row: bool = False,
    empty: str = "No images.",
    **handlers: Callable[[int], object],
) -> int | None:
    """Draw a gallery of `cards`, and return the position of the one just clicked, if any."""
    layout = {"width": width, "pageSize": page_size, "oneRow": one_row, "empty": empty}
    return components.mount("gallery", {"cards": shown} | layout, key, ["open"], **handlers).open


def inspect(verdicts: StudyVerdicts, rows: np.ndarray, position: int, **more: str) -> None:
    """Open Inspect on one of `rows`, through which its previous and next then step.

    `more` goes into the link.
    """
    ids = verdicts.rows.id.iloc[rows]
    study_id = verdicts.analysis.study_id
    link = {
        "study": study_id,
        "image": ids.iloc[position],
        "gallery": galleries.save(study_id, ids),
    }
    st.switch_page("pages/inspect_image.py", query_params=link | more)


def cards(
    verdicts: StudyVerdicts, rows: np.ndarray, flagged: np.ndarray | None = None
) -> dict[str, Any]:
    """Return the data of `rows` in the form that `Cards` in pictures.js unpacks."""
    table = verdicts.rows
    labels, predictions = table.label.array, table.prediction.array
    sets = [key.name for key in verdicts.sets]
    sets += [name for name in table.set.array.categories if name not in sets]
    guesses = predictions.codes[rows].astype(int)
    marks = marks_of(state.study(), verdicts.analysis, rows)
    set_numbers = np.array([sets.index(name) for name in table.set.array.categories])
    return {
        "analysis": verdicts.analysis.id,
        "heat": verdicts.method.name if verdicts.has_heat_maps else "",
        "names": ["", *labels.categories, *predictions.categories],
        "sets": sets,
        "columns": {
            "row": components.packed(rows, "int32"),
            "set": components.packed(set_numbers[table.set.array.codes[rows]], "uint8"),
            "label": components.packed(labels.codes[rows].astype(int) + 1, "uint16"),
            "prediction": components.packed(
                np.where(guesses < 0, 0, guesses + 1 + len(labels.categories)), "uint16"
            ),
            "confidence": components.packed(100 * table.confidence.to_numpy()[rows], "uint8"),
            "flagged": components.packed(
                (verdicts.flagged if flagged is None else flagged)[rows], "uint8"
            ),
            "mark": components.packed((marks == "novel") + 2 * (marks == "fine"), "uint8"),
        },
    }
