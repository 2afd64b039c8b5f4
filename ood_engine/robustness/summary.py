"""A sweep's table in plain words. A change counts only if its interval and the clean one part."""

from typing import Any

import pandas as pd

from ood_engine.common import text
from ood_engine.corruptions.catalogue import COMMON, Condition, title

_FACTORS = {3: "triples", 2: "doubles"}


def findings(table: pd.DataFrame, false_alarm: float) -> list[str]:
    """Return sentences on `Sweep.table`, whose threshold was set for the rate `false_alarm`."""
    damaged = table[table.severity > 0]
    if damaged.empty or len(damaged) == len(table):
        return []
    clean = table[table.severity == 0].iloc[0]
    sentences = _false_alarms(damaged[damaged.corruption.isin(COMMON)], clean, false_alarm)
    # Among the severities of one corruption, the worst says nothing about other corruptions.
    most, furthest, hardest = (" most", " furthest", "hardest")
    if damaged.corruption.nunique() == 1:
        most, furthest, hardest = "", "", "harder"
    worst = _worst(damaged, clean, "false_alarm_rate", rises=True)
    if worst is not None and not sentences:
        change = _change(clean, worst, "false_alarm_rate")
        sentences.append(f"False alarms rise{most} under {_where(worst)}: {change}.")
    if (worst := _worst(damaged, clean, "accuracy", rises=False)) is not None:
        change = _change(clean, worst, "accuracy")
        sentences.append(f"Accuracy falls{furthest} under {_where(worst)}: {change}.")
    if (worst := _worst(damaged, clean, "silently_wrong", rises=True)) is not None:
        sentences.append(
            f"Mistakes slip through{most} under {_where(worst)}: "
            f"{text.of_100(worst.silently_wrong)} familiar images are misclassified and not "
            f"flagged, against {text.of_100(clean.silently_wrong)} clean ones."
        )
    if (worst := _worst(damaged, clean, "auroc", rises=False)) is not None:
        sentences.append(
            f"Familiar and unfamiliar images are {hardest} to tell apart under {_where(worst)}: "
            f"AUROC {worst.auroc:.2f}, against {clean.auroc:.2f} when clean."
        )
    count = text.count(clean.known_images, "known image")
    return sentences or [f"None of this damage does harm that shows clearly on {count}."]


def _false_alarms(damaged: pd.DataFrame, clean: Any, asked: float) -> list[str]:
    # A small sample may have no clean false alarm at all, of which anything is a multiple.
    usual = max(clean.false_alarm_rate, asked)
    clear = damaged.false_alarm_rate_low > clean.false_alarm_rate_high
    for factor, verb in _FACTORS.items():
        reached = clear & (damaged.false_alarm_rate >= factor * usual)
        from_here_on = reached[::-1].groupby(damaged.corruption).cummin()[::-1]
        onsets = damaged[from_here_on].drop_duplicates("corruption")
        if len(onsets):
            first = onsets.sort_values(["severity", "false_alarm_rate"], ascending=[True, False])
            row, others = first.iloc[0], [COMMON[name] for name in first.corruption.iloc[1:]]
            sentence = (
                f"{title(row.corruption)} from severity {row.severity:g} at least {verb} false "
                f"alarms: {_change(clean, row, 'false_alarm_rate')}."
            )
            if others:
                does = "does" if len(others) == 1 else "do"
                sentence += (
                    f" So {does} {text.some(others)}, by severity {damaged.severity.max():g}."
                )
            return [sentence]
    return []


def _worst(damaged: pd.DataFrame, clean: Any, measure: str, *, rises: bool) -> Any:
    if rises:
        clear = damaged[damaged[f"{measure}_low"] > clean[f"{measure}_high"]]
    else:
        clear = damaged[damaged[f"{measure}_high"] < clean[f"{measure}_low"]]
    return clear.sort_values(measure, ascending=not rises).iloc[0] if len(clear) else None


def _where(row: Any) -> Condition:
    return Condition(row.corruption, row.severity)


def _change(clean: Any, row: Any, measure: str) -> str:
    return f"from {text.percent(clean[measure])} to {text.percent(row[measure])}"
