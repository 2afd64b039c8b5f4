"""Numbers that users may set on a scorer or a recipe."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ood_engine.common import text
from ood_engine.errors import UserError


class Option(NamedTuple):
    """A number that users may set, with its default, help text and range.

    A default of None means that the value is derived from the model or the reference. A tuple as
    the default means that the option takes a list of numbers.
    """

    default: float | tuple[float, ...] | None
    help: str
    low: float
    high: float
    whole: bool = False


def check_options(owner: str, offered: Mapping[str, Option], chosen: Mapping[str, Any]) -> None:
    """Raise a `UserError` if a chosen option is unknown to `owner`, or out of its range."""
    for name, value in chosen.items():
        if (option := offered.get(name)) is None:
            listed = text.some(offered, 6) or "none"
            raise UserError(f"{owner} has no option {name!r}. Its options: {listed}.")
        if np.ndim(value) and not isinstance(option.default, tuple):
            raise UserError(f"{name} takes one number.")
        if value is not None or option.default is not None:
            check_number(name, value, option.low, option.high, option.whole)


def check_number(name: str, value: Any, low: float, high: float, whole: bool = False) -> None:
    """Raise a `UserError` unless `value` is a number, or a list of them, within the range."""
    numbers = np.ravel(value)
    fits = numbers.dtype.kind in "biuf" and ((low <= numbers) & (numbers <= high)).all()
    if not (fits and len(numbers)) or (whole and (numbers % 1).any()):
        kind = "a whole number" if whole else "a number"
        raise UserError(f"{name} must be {kind} from {low:,.12g} to {high:,.12g}.")
