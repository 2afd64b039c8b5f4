"""Improve: one button that searches for a better model, and what it has tried."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import streamlit as st

from ood_engine.common import text
from ood_engine.stats.before_after import Attempt, why_unchanged
from ood_engine.training.settings import IMPROVE, Settings
from ood_engine.workspace.study.study import Study
from pages.common import state


def draw(study: Study, is_busy: bool) -> tuple[str, dict[str, Any]] | None:
    """Return a model's id and the fields of `Settings`, in the run in which the user starts."""
    row = st.container(border=True, horizontal=True, vertical_alignment="center", gap="medium")
    pressed = row.button(
        "Improve", type="primary", icon=":material/auto_awesome:", disabled=is_busy
    )
    row.caption(
        f"Tries the recipes and depths that suit {text.markdown(study.model.name)}, and judges "
        "them on hidden classes or held-out outliers, never on your known and novel sets. It "
        "keeps the best, or the original if none is better.",
        width=480,
    )
    usual = int(Settings.minutes)
    minutes = row.number_input(
        "Minutes at most", 1, 10_000, usual, width=140, **state.kept("minutes")
    )
    return (study.model_id, {"recipe": IMPROVE, "minutes": minutes}) if pressed else None


def nothing_better(tried: Sequence[Attempt], run_id: str, dismiss: Callable[[], None]) -> None:
    st.info(why_unchanged(tried), icon=":material/verified:")
    attempts_table(tried)
    st.button("Dismiss", key=f"dismiss-{run_id}", on_click=dismiss)


def attempts_table(tried: Sequence[Attempt]) -> None:
    rows = [
        {"Tried": Settings(recipe, depth).title}
        | {
            what[0].upper() + what[1:]: f"{text.percent(before)} → {text.percent(after)}"
            for what, before, after, _ in changes
        }
        | ({} if changes else {"Note": "too little time"})
        for recipe, depth, changes in tried
    ]
    if rows:
        st.table(pd.DataFrame(rows).fillna(""), hide_index=True, width="content")
