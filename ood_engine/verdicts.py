"""Verdicts in plain words."""

from ood_engine.common import text


def headline(caught: float | None, false_alarms: float | None, asked: float) -> str:
    """The result in one plain sentence, from whichever rates could be measured."""
    if false_alarms is None:
        cost = f"set to wrongly flag about {text.of_100(asked)} familiar"
    else:
        cost = f"wrongly flags {text.of_100(false_alarms)} familiar"
    if caught is None:
        return f"{cost.capitalize()} images."
    joint = ", " if false_alarms is None else " and "
    return f"Catches {text.of_100(caught)} unfamiliar images{joint}{cost} ones."


def rarity(p_value: float) -> str:
    """A p-value in plain words."""
    if p_value < 0.2:
        return f"Only about 1 in {round(1 / p_value):,} familiar images looks this unusual."
    return f"{text.of_100(p_value)} familiar images look at least this unusual."
