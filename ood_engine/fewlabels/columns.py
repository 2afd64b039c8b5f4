"""What a table's columns mean: labels, numbers or categories."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from ood_engine.common import text
from ood_engine.errors import UserError

_YES = {"1", "yes", "y", "true", "t", "x", "anomaly", "anomalous", "outlier", "novel"}
_NO = {"0", "no", "n", "false", "f", "normal", "fine", "ok"}
_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-"}
# By decimal mark, what may stand between thousands.
_GROUPING = {".": "[, ']", ",": "[. ']"}
_NUMBER = r"[+-]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)"
_CURRENCY = (
    r"(?:us|r|a|c|hk|nz)?\$|[€£¥₹₩₽₺₪₫฿₴₦₱]|zł|kč|kr\.?|"
    r"usd|eur|gbp|chf|jpy|cny|inr|cad|aud|sek|nok|dkk|pln|czk|brl"
)
# A sign or bracket may stand on either side of the currency: -$5, $-5, ($5), $ (5), 5 €, 8 %.
_WITH_UNIT = rf"^([(+-]?) ?({_CURRENCY})? ?([(+-]?[0-9.,' ]*[)-]?) ?({_CURRENCY}|%)?([)-]?)$"
_BEFORE_DECIMAL_POINTS = ("$", "us$", "£", "¥", "₹")
_MOSTLY = 0.6


class Columns(NamedTuple):
    numbers: pd.DataFrame
    categories: pd.DataFrame
    left_out: dict[str, str]  # the reason, by name

    def summary(self) -> str:
        said = [f"Using {text.count(self.numbers.shape[1], 'column')} of numbers"]
        if names := list(self.categories):
            said[0] += f", and as categories {text.some(map(repr, names), 6)}"
        for reason in dict.fromkeys(self.left_out.values()):
            names = [name for name, why in self.left_out.items() if why == reason]
            said.append(f"Left out {text.some(map(repr, names), 6)} ({reason})")
        return ". ".join(said) + "."


def read_labels(column: pd.Series, anomaly: str | None = None) -> np.ndarray:
    """Return True for confirmed anomalies. With `anomaly`, other values count as unlabelled."""
    words = _label_words(column)
    if anomaly is not None:
        found = words.isin(_label_words(pd.Series([anomaly])).dropna()).to_numpy(bool, copy=True)
        if not found.any():
            offered = text.some(map(repr, words.dropna().unique()), 6) or "only blanks"
            raise UserError(f"No row of {column.name!r} says {anomaly!r}. It holds {offered}.")
        return found
    if (unclear := words.notna() & ~words.isin(_YES | _NO)).any():
        raise UserError(
            f"{_first(column, unclear)}, which is not 1, 0, yes, no or blank. Say which value "
            "marks an anomaly (--anomaly), or remove the row if it holds totals."
        )
    return words.isin(_YES).to_numpy(bool, copy=True)


def read_columns(table: pd.DataFrame, decimal: str | None = None) -> Columns:
    """Sort columns into numbers and categories, by name, so that their order changes nothing."""
    table = table[sorted(table.columns, key=str.casefold)]
    numbers = {name: table[name] for name in table if table[name].dtype.kind in "iuf"}
    words = {name: _words(table[name]) for name in table if name not in numbers}
    numbers |= _numbers_among(words, decimal)

    kept: dict[str, pd.Series] = {}
    left_out = {}
    for name in table:
        is_number = name in numbers
        values = _finite(numbers[name]) if is_number else words[name]
        distinct = values.nunique()
        if values.nunique(dropna=False) < 2:
            left_out[name] = "the same in every row"
        elif is_number and distinct == len(values) and (np.diff(np.sort(values)) == 1).all():
            left_out[name] = "a running number"
        elif not is_number and distinct > max(len(values) / 2, 2):
            sample = str(table[name].dropna().iloc[0])[:30]
            left_out[name] = f"text that seldom repeats, like {sample!r}"
        else:
            kept[name] = values
    if not kept:
        reasons = text.some((f"{name}: {why}" for name, why in left_out.items()), 4)
        raise UserError(
            f"No column is left to tell the rows apart ({reasons or 'all are ignored'})."
        )
    frame = pd.DataFrame(kept)
    numeric = frame.columns.isin(list(numbers))
    return Columns(frame.loc[:, numeric], frame.loc[:, ~numeric], left_out)


def _numbers_among(words: Mapping[str, pd.Series], decimal: str | None) -> dict[str, pd.Series]:
    """Return the columns that are mostly numbers, all read with one decimal mark."""
    amounts = {name: _amounts(cells) for name, cells in words.items()}
    point, comma = ({n: _parse(a.figures, mark) for n, a in amounts.items()} for mark in ".,")
    names = [n for n in words if point[n].fillna(comma[n]).count() > _MOSTLY * words[n].count()]
    if decimal is None:
        lead = sum(int(comma[name].count() - point[name].count()) for name in names)
        if lead == 0 and not any(
            amounts[n].units.isin(_BEFORE_DECIMAL_POINTS).any() for n in names
        ):
            for name in names:
                _refuse_unclear_marks(words[name], amounts[name])
        decimal = "," if lead > 0 else "."
    read = comma if decimal == "," else point
    for name in names:
        if (stray := words[name].notna() & read[name].isna()).any():
            raise UserError(
                f"{_first(words[name], stray)}, in a table of numbers like 12{decimal}5. Correct "
                "or empty that cell, remove its row, or ignore the column."
            )
        units = amounts[name].units
        if units.nunique() > 1:
            usual = units.mode()[0]
            raise UserError(
                f"{_first(words[name], units.notna() & (units != usual))}, where others are in "
                f"{usual}. Give the column one unit, or ignore it."
            )
        read[name] = read[name].mask(units.isin(["%"]), read[name] / 100)
    return {name: read[name] for name in names}


class _Amounts(NamedTuple):
    figures: pd.Series  # as text, with any minus in front
    units: pd.Series  # a currency, "%", or missing


def _amounts(cells: pd.Series) -> _Amounts:
    """Split amounts of money and percentages into their figures and their units."""
    has_unit = cells.str.contains(f"{_CURRENCY}|%", na=False)
    parts = cells[has_unit].str.extract(_WITH_UNIT).dropna(subset=[2])
    figures = (parts[0] + parts[2].str.strip() + parts[4]).replace("-", "0")  # "$ -" is zero
    units = parts[1].fillna(parts[3]).reindex(cells.index)
    return _Amounts(_with_leading_minus(figures.reindex(cells.index).fillna(cells)), units)


def _refuse_unclear_marks(cells: pd.Series, amounts: _Amounts) -> None:
    """Refuse 1,234, and 1.234 €, in a table that does not show its decimal mark."""
    is_money = amounts.units.notna() & ~amounts.units.isin(["%"])
    with_point = is_money & amounts.figures.str.contains(".", regex=False, na=False)
    for mark, unclear in ("comma", cells.str.contains(",", na=False)), ("point", with_point):
        if unclear.any():
            raise UserError(
                f"{_first(cells, unclear)}, where the {mark} may mark decimals or thousands. Say "
                "what the decimal mark is (--decimal)."
            )


def _with_leading_minus(cells: pd.Series) -> pd.Series:
    """Rewrite the negative numbers of accounts, (12.5) and 12.5-, as -12.5."""
    is_negative = cells.str.fullmatch(r"\([0-9][^()]*\)|[0-9][^-]*-", na=False)
    return cells.mask(is_negative, "-" + cells[is_negative].str.strip("()-"))


def _parse(cells: pd.Series, decimal: str) -> pd.Series:
    gap = _GROUPING[decimal]
    groups = rf"(\d?(,\d\d)+|\d{{0,2}})({gap}\d{{3}})+"  # India writes 12,34,567
    grouped = cells.str.fullmatch(rf"[+-]?[1-9]{groups}([{decimal}]\d*)?", na=False)
    plain = cells.mask(grouped, cells[grouped].str.replace(gap, "", regex=True))
    plain = plain.mask(plain.str.contains(gap, na=False)).str.replace(decimal, ".")
    numbers = plain.where(plain.str.fullmatch(_NUMBER, na=False)).str.removeprefix("+")
    return numbers.astype("float64[pyarrow]").astype(float)


def _words(column: pd.Series) -> pd.Series:
    if column.dtype == object:  # Parquet's lists, decimals and bytes
        column = column.map(str, na_action="ignore")
    words = column.astype("string")
    if words.str.contains(r"[^ -~]", na=False).any():  # it is slow, and ASCII needs none
        words = words.str.normalize("NFKC")
    words = words.str.strip().str.lower()
    return words.mask(words.isin(_MISSING)).str.replace("−", "-")


def _label_words(column: pd.Series) -> pd.Series:
    return _words(column).str.replace(r"^(-?\d+)[.,]0*$", r"\1", regex=True)


def _finite(values: pd.Series) -> pd.Series:
    return values.astype(float).replace([np.inf, -np.inf], np.nan).clip(-1e100, 1e100)


def _first(column: pd.Series, wrong: pd.Series) -> str:
    at = int(wrong.to_numpy(bool).argmax())
    return f"Data row {at + 1:,} has {str(column.iloc[at])!r} under {column.name!r}"
