"""Escapes users' names for wherever they are shown, and puts figures into plain words."""

import html
import re
from collections.abc import Iterable

# A number as spreadsheets write it, such as -1.5e3, -$5,515.27 or -8 %.
_FIGURE = re.compile(
    r"[+-][$€£¥₹]?[\d.,]+(?:[ '\u00a0\u202f][\d.,]+)*(?:[eE][+-]?\d+)?[ \u00a0]?[%$€£]?"
)


def markdown(name: object) -> str:
    """Escape a name so that Markdown shows it as it is, with no formatting or links."""
    escaped = re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(str(name).split()))
    # Escaping does not stop bare addresses and :emoji: codes; an invisible joiner does.
    return re.sub(r"(?i)(www(?=\\\.)|\\[:@](?=\S))", "\\1\u2060", escaped)


def plotly(name: object) -> str:
    """Escape a name so that Plotly shows it as it is, with no HTML or templates."""
    return html.escape(str(name), quote=False).replace("%{", "%&#123;")


def spreadsheet(cell: str) -> str:
    """Put an apostrophe before a cell that a spreadsheet would otherwise run as a formula."""
    looks_like_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if looks_like_formula and not _FIGURE.fullmatch(cell) else cell


def from_spreadsheet(cell: str) -> str:
    """Take away the apostrophe that `spreadsheet` has put before a cell."""
    return cell[1:] if cell.startswith("'") and spreadsheet(cell[1:]) == cell else cell


def percent(share: float) -> str:
    """Format a share as 5%, 4.6% or 0.25%, with more digits close to 0% and 100%."""
    digits = 2 if 0 < min(share, 1 - share) < 0.01 else 1
    return f"{round(100 * share, digits):g}%"


def confidence(share: float) -> str:
    """Format a classifier's confidence in whole percent, rounded down so that 99.6% is not 100%."""
    return f"{int(100 * share)}%"


def of_100(share: float) -> str:
    """Format a share as '91 of 100', or as '2 of 1,000' where it would round to 0 or 100."""
    if 0 < min(share, 1 - share) < 0.005:
        return f"{min(max(round(1000 * share), 1), 999)} of 1,000"
    return f"{round(100 * share)} of 100"


def count(number: int, noun: str, plural: str = "") -> str:
    """Format a number with its noun, such as '1 image' or '1,200 images'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def some(names: Iterable[object], most: int = 3) -> str:
    """List the first few names, such as 'a, b, c and 12 more'."""
    listed = [str(name) for name in names]
    shown = ", ".join(listed[:most])
    return f"{shown} and {len(listed) - most:,} more" if len(listed) > most else shown


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def respell(names: Iterable[str], among: Iterable[str]) -> dict[str, str]:
    """Map each name to the one in `among` that differs only in case, spaces or separators.

    A name with no such match, or with several, is mapped to itself.
    """

    def letters(name: str) -> str:
        return re.sub(r"(?<=[^\W\d_])[\s_-]+|[\s_-]+(?=[^\W\d_])", "", name).casefold()

    spellings: dict[str, set[str]] = {}
    for name in among:
        spellings.setdefault(letters(name), set()).add(name)
    found = {name: spellings.get(letters(name), set()) for name in names}
    return {name: min(matches) if len(matches) == 1 else name for name, matches in found.items()}


def for_app(message: object) -> str:
    """Return an engine's message as Markdown, without hints such as "(--calibration)"."""
    return markdown(re.sub(r" \(--[a-z-]+\)", "", str(message)))
