"""The sensitive-robust dilemma: what models gain in detection, and lose under damage."""

from collections.abc import Mapping

import pandas as pd

from ood_engine import text
from ood_engine.corruptions.catalogue import Condition


def compare(
    tables: Mapping[str, pd.DataFrame], bases: Mapping[str, str | None], condition: Condition
) -> pd.DataFrame:
    """By model: its row of `Sweep.table` under `condition`, its clean row as `clean_` columns,
    and `base`, the model among them that it started from."""
    rows = {}
    for name, table in tables.items():
        there = (table.corruption == condition.corruption) & (table.severity == condition.severity)
        clean = table[table.severity == 0].iloc[0].add_prefix("clean_")
        base = bases.get(name) if bases.get(name) in tables.keys() - {name} else None
        rows[name] = {**table[there].iloc[0], **clean, "base": base}
    return pd.DataFrame.from_dict(rows, orient="index")


def trades(models: pd.DataFrame) -> list[str]:
    """A sentence for each model of `compare` that has a base."""
    sentences = []
    for name, model in models.dropna(subset="base").iterrows():
        base = models.loc[model.base]
        detection = _against(model, base, "clean_auroc", ("better", "worse", "about as well"))
        accuracy = _against(model, base, "accuracy", ("more", "less", "about as"))
        sentences.append(
            f"Against {model.base}, {name} detects {detection} (AUROC {base.clean_auroc:.3f} to "
            f"{model.clean_auroc:.3f}) and is {accuracy} accurate under damage "
            f"({text.percent(base.accuracy)} to {text.percent(model.accuracy)})."
        )
    return sentences


def _against(model: pd.Series, base: pd.Series, measure: str, words: tuple[str, str, str]) -> str:
    """The word for above, below, or intervals that overlap."""
    if model[f"{measure}_low"] > base[f"{measure}_high"]:
        return words[0]
    return words[1] if model[f"{measure}_high"] < base[f"{measure}_low"] else words[2]
