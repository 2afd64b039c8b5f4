"""The sensitive-robust dilemma: what models gain in detection, and lose under damage."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ood_engine.common import text
from ood_engine.corruptions.catalogue import Condition


def own_method(notes: Mapping[str, Any]) -> str:
    """Return the score that a model's training shaped: for a plain classifier, its softmax."""
    return notes.get("method", "msp")


def compare(
    tables: Mapping[str, pd.DataFrame], bases: Mapping[str, str | None], condition: Condition
) -> pd.DataFrame:
    """Return a row for each model, with its figures of `Sweep.table` under `condition`.

    Its clean figures are in columns that start with `clean_`, and `base` names the model among
    them that it was trained from.
    """
    rows = {}
    for name, table in tables.items():
        there = (table.corruption == condition.corruption) & (table.severity == condition.severity)
        clean = table[table.severity == 0].iloc[0].add_prefix("clean_")
        base = bases.get(name) if bases.get(name) in tables.keys() - {name} else None
        rows[name] = {**table[there].iloc[0], **clean, "base": base}
    return pd.DataFrame.from_dict(rows, orient="index")


def trades(models: pd.DataFrame) -> list[str]:
    """Return a sentence for each model of `compare` that has a base."""
    sentences = []
    for name, model in models.dropna(subset="base").iterrows():
        base = models.loc[model.base]
        sentences.append(
            f"From {model.base} to {name}, detection {_change(base, model, 'clean_auroc')} "
            f"(AUROC {base.clean_auroc:.3f} to {model.clean_auroc:.3f}) and accuracy under damage "
            f"{_change(base, model, 'accuracy')} "
            f"({text.percent(base.accuracy)} to {text.percent(model.accuracy)})."
        )
    return sentences


def _change(base: pd.Series, model: pd.Series, measure: str) -> str:
    if model[f"{measure}_low"] > base[f"{measure}_high"]:
        return "rises"
    return "falls" if model[f"{measure}_high"] < base[f"{measure}_low"] else "shows no clear change"
