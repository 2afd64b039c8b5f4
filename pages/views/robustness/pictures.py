"""Damaged pictures with their verdicts. Each opens in Inspect, damaged as it is."""

from collections.abc import Callable
from typing import Any

import numpy as np
import streamlit as st

from ood_engine.corruptions.catalogue import SIGMA, Condition
from ood_engine.data.roles import Role
from ood_engine.workspace.tasks.robustness import Plan
from pages.common import components, gallery, widgets

_STRIP_KNOWN, _STRIP_NOVEL = 5, 3


def strip(plan: Plan, stops: list[Condition], at: int, on_slide: Callable[[int], None]) -> None:
    """Draw a few images under a slider over `stops`."""
    known = min(len(plan.known), _STRIP_KNOWN + max(_STRIP_NOVEL - len(plan.novel), 0))
    novel = len(plan.known) + np.arange(min(len(plan.novel), _STRIP_NOVEL))
    positions = np.concatenate([np.arange(known), novel])
    unit = "σ =" if stops[0].corruption == SIGMA else "Severity"
    frames = [
        {
            "label": f"{unit} {stop.severity:g}" if stop.severity else "Clean",
            "cards": _cards(plan, stop, positions),
        }
        for stop in stops
    ]
    data = {"frames": frames, "at": at}
    _open(
        plan,
        stops[at],
        positions,
        components.mount("strip", data, "strip", ["open"], slide=on_slide).open,
    )


def cell(plan: Plan, condition: Condition) -> None:
    """Draw the images of one cell of the heat map, by what went wrong."""
    sweep = plan.sweep
    flagged = sweep.known(condition)["score"] > sweep.threshold
    missed = sweep.novel(condition)["score"] <= sweep.threshold
    views = {
        "Silently wrong": np.flatnonzero(sweep.misclassified(condition) & ~flagged),
        "False alarms": np.flatnonzero(flagged),
        "Missed": len(flagged) + np.flatnonzero(missed),
        "All": np.arange(len(flagged) + len(missed)),
    }
    # The first view that has images, until the user picks one.
    picked = st.session_state.get("cell_view") or next(n for n, v in views.items() if len(v))
    st.session_state["cell-view"] = picked
    st.segmented_control(
        "Show",
        list(views),
        format_func=lambda name: f"{name} {len(views[name]):,}",
        key="cell-view",
        on_change=widgets.on_edit(
            "cell-view", picked, lambda view: st.session_state.update(cell_view=view)
        ),
        label_visibility="collapsed",
    )
    positions = views[picked]
    cards, empty = _cards(plan, condition, positions), "None here. Choose another view or cell."
    _open(plan, condition, positions, gallery.of_cards(cards, "cell", 104, 15, empty=empty))


def _rows(plan: Plan, positions: np.ndarray) -> np.ndarray:
    return np.concatenate([plan.known, plan.novel])[positions]


def _open(plan: Plan, condition: Condition, positions: np.ndarray, clicked: int | None) -> None:
    if clicked is not None:
        damage = {"damage": f"{condition.corruption}:{condition.severity:g}"}
        link = damage if condition.severity else {}
        gallery.inspect(plan.verdicts, _rows(plan, positions), clicked, **link)


def _cards(plan: Plan, condition: Condition, positions: np.ndarray) -> dict[str, Any]:
    """Return the usual cards, with the pictures and verdicts of `condition`."""
    sweep, analysis, rows = plan.sweep, plan.verdicts.analysis, _rows(plan, positions)
    outcomes = sweep.outcomes[sweep.key(condition)][positions]
    kinds = np.where(analysis.in_role(Role.KNOWN)[rows], "", "novel: ").astype(object)
    names, labels = np.unique(
        kinds + np.asarray(analysis.truths[rows], object), return_inverse=True
    )
    classes = analysis.classes if len(analysis.classes) > 1 else [""]
    cards = gallery.cards(plan.verdicts, rows)
    cards["analysis"] += f"/{condition.corruption}/{condition.severity:g}"
    cards["heat"] = ""  # it is that of the undamaged picture
    cards["names"] = [*classes, *names]
    cards["columns"] |= {
        "label": components.packed(labels + len(classes), "uint16"),
        "prediction": components.packed(outcomes["guess"], "uint16"),
        "confidence": components.packed(100 * outcomes["confidence"], "uint8"),
        "flagged": components.packed(outcomes["score"] > sweep.threshold, "uint8"),
    }
    return cards
