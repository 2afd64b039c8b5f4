"""Findings in plain sentences."""

import math
from collections.abc import Sequence

import numpy as np

from ood_engine.common import text
from ood_engine.monitoring.batches import Batches
from ood_engine.monitoring.findings import NEW, SHIFT, Finding
from ood_engine.verdicts import Verdicts

_IN_HEADLINE = 3
_SHARES = {1: "all", 3 / 4: "three quarters", 1 / 2: "half", 1 / 3: "a third", 1 / 4: "a quarter"}


def headline(verdicts: Verdicts, batches: Batches, findings: Sequence[Finding]) -> str:
    """Tell the first few `findings`. New kinds that came together share a sentence."""
    told: dict[object, list[Finding]] = {}
    for finding in findings:
        start = finding.batches[0] if batches.is_sequence else None
        together = (start, finding.is_ongoing) if finding.what == NEW else finding
        told.setdefault(together, []).append(finding)
    parts = list(told.values())
    sentences = [sentence(verdicts, batches, part) for part in parts[:_IN_HEADLINE]]
    if more := sum(map(len, parts[_IN_HEADLINE:])):
        sentences.append(f"And {text.count(more, 'more finding')}.")
    return " ".join(sentences)


def sentence(verdicts: Verdicts, batches: Batches, findings: Sequence[Finding]) -> str:
    """Tell one finding, or several new kinds as one."""
    numbers = sorted({number for finding in findings for number in finding.batches})
    count, first = sum(len(finding.rows) for finding in findings), findings[0]
    is_inside = np.isin(batches.of_row, numbers)
    is_past = batches.is_sequence and not first.is_ongoing
    if first.what == NEW:
        thing = "something new" if len(findings) == 1 else f"{len(findings)} new kinds"
        said = f"{text.count(count, 'image')} of {thing}"
    elif first.what == SHIFT:
        said = f"the images as a whole {'scored' if is_past else 'score'} higher than known ones"
        least = verdicts.calibration.novel_share_at_least(verdicts.scores[is_inside])
        if percent := math.floor(100 * least):
            said += f", and at least {percent}% {'were' if is_past else 'are'} unlike the reference"
    else:
        share = _in_words(count / is_inside.sum())
        said = f"{share} of the photos {'were' if is_past else 'are'} {first.what}"
    when = _when(batches, numbers, is_past)
    return f"{when}: {said}." if when else f"{said[0].upper()}{said[1:]}."


def _when(batches: Batches, numbers: list[int], is_past: bool) -> str:
    titles = [batches.titles[number] for number in numbers]
    if len(batches.titles) == 1:
        return ""
    if not batches.is_sequence:
        return f"In {text.some(titles)}"
    if not is_past:
        return f"Since {titles[0]}"
    return f"From {titles[0]} to {titles[-1]}" if len(titles) > 1 else f"Only {titles[0]}"


def _in_words(share: float) -> str:
    for near, words in _SHARES.items():
        if abs(share - near) <= (0.03 if near < 1 else 0):
            return words
    return f"{min(round(100 * share), 99)}%"
