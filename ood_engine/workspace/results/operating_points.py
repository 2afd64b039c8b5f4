"""Everything that the Detect view shows at each position of the threshold, computed ahead,
so that dragging only looks values up."""

from typing import Any

import numpy as np

from ood_engine.common import text
from ood_engine.stats import metrics
from ood_engine.verdicts import Verdicts, headline

PREVALENCES = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
RATES = np.round(
    np.concatenate([np.arange(1, 20) / 1000, np.arange(4, 40) / 200, np.arange(20, 51) / 100]), 3
)


def operating_points(verdicts: Verdicts) -> list[dict[str, Any]]:
    """Return a stop for each false-alarm rate on offer, strictest first."""
    calibration = verdicts.calibration
    rates = np.union1d(RATES[calibration.lowest_rate <= RATES], [verdicts.false_alarm])
    thresholds = np.array([calibration.threshold(rate) for rate in rates])

    def flagged_among(scores: np.ndarray) -> np.ndarray:
        return len(scores) - np.searchsorted(np.sort(scores), thresholds, "right")

    def share(scores: np.ndarray) -> list[float | None]:
        return (
            (flagged_among(scores) / len(scores)).tolist() if len(scores) else [None] * len(rates)
        )

    sets = verdicts.set_scores
    counts = {key: flagged_among(scores) for key, scores in sets.items()}
    novel = [key for key in sets if key[1] == "novel"]
    everything = flagged_among(verdicts.scores[verdicts.counted])
    caught, measured = (share(verdicts.scores[mask]) for mask in (verdicts.novel, verdicts.known))
    false_alarms = flagged_among(verdicts.known_scores)
    stops = []
    for at, rate in enumerate(rates.tolist()):
        low, high = calibration.rate_interval(rate)
        false_share = false_alarms[at] / len(verdicts.known_scores)
        recalls = [counts[key][at] / len(sets[key]) for key in novel]
        alarms = [counts[key][at] + false_alarms[at] for key in novel]
        stops.append(
            {
                "rate": rate,
                "label": text.percent(rate),
                "interval": f"expect {text.percent(low)} to {text.percent(high)} on new images",
                "threshold": float(thresholds[at]),
                "flagged": int(everything[at]),
                "headline": headline(caught[at], measured[at], rate),
                "counts": [f"{counts[key][at]:,} of {len(sets[key]):,}" for key in sets],
                "shares": [text.percent(counts[key][at] / len(sets[key])) for key in sets],
                "false_share": false_share,
                "recalls": recalls,
                "precisions": [
                    counts[key][at] / total if total else 1.0
                    for key, total in zip(novel, alarms, strict=True)
                ],
                "consequences": _consequences(caught[at], false_share),
            }
        )
    return stops


def _consequences(caught: float | None, false_share: float) -> list[str]:
    if caught is None:
        return []
    sentences = []
    for prevalence in PREVALENCES:
        real = metrics.precision_at(prevalence, caught, false_share)
        if not real > 0:
            sentences.append("no unfamiliar image is caught.")
        elif real < 0.5:
            sentences.append(f"1 alarm in {round(1 / real):,} is real.")
        else:
            sentences.append(f"{text.of_100(real)} alarms are real.")
    return sentences
