"""From scores to p-values and a threshold, by the scores of known images that nothing fitted."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from ood_engine.common import text
from ood_engine.errors import UserError
from ood_engine.stats import metrics

DEFAULT_FALSE_ALARM = 0.05
_BOUND_RATES = (0.02, 0.05, 0.15, 0.4)


@dataclass(frozen=True)
class Calibration:
    scores: np.ndarray  # ascending
    # As many independent images would be worth as much, given the look-alikes among them.
    effective_count: float
    # The share of the false alarms that is left if new images show the reference's own scenes.
    familiar_share: float = 1.0

    @classmethod
    def of(
        cls, scores: np.ndarray, groups: np.ndarray | None = None, familiar_share: float = 1.0
    ) -> "Calibration":
        order = np.argsort(scores)
        # Look-alikes cost information as far as they raise false alarms together.
        tail = order[-max(1, len(order) // 10) :]
        copies = 1.0 if groups is None else np.bincount(groups[tail])[groups[tail]].mean()
        return cls(scores[order], float(len(scores) / copies), familiar_share)

    def p_values(self, scores: ArrayLike) -> np.ndarray:
        """Return the share of known images that are at least as unusual, counting this one."""
        scores = np.asarray(scores)
        p = (1 + metrics.count_at_least(self.scores, scores)) / (len(self.scores) + 1)
        return np.where(np.isnan(scores), np.nan, p)

    def threshold(self, rate: float) -> float:
        """Return the score above which the p-value is at most `rate`."""
        allowed = self._rank(rate)
        return float(self.scores[-allowed]) if allowed else math.inf

    @property
    def lowest_rate(self) -> float:
        return 1 / (len(self.scores) + 1)

    def nearest_rate(self, asked: float) -> float:
        return max(asked, self.lowest_rate)

    def shortfall(self, rate: float) -> str | None:
        """Return what stands in the way of `rate`, if anything does."""
        if self._rank(rate):
            return None
        return (
            f"A false-alarm rate of {text.percent(rate)} needs at least "
            f"{math.ceil(1 / rate - 1e-9) - 1:,} known images to calibrate on, and there are "
            f"{len(self.scores):,}. The lowest rate possible now is "
            f"{text.percent(min(math.ceil(self.lowest_rate * 1000) / 1000, 1))}."
        )

    def rate_interval(self, rate: float, level: float = 0.95) -> tuple[float, float]:
        """Return where the true false-alarm rate lies when `rate` is asked for."""
        achieved = self._rank(rate) * self.lowest_rate
        count = self.effective_count
        low, high = metrics.share_interval(achieved * count, count, level)
        return low * self.familiar_share, high

    def chance_band(self, rate: float, images: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """Return where the flagged share of so many known images lies, 95 times in 100.

        Both the batch and the calibration are samples, and look-alikes make each worth less.
        """
        achieved = max(self._rank(rate), 1) * self.lowest_rate
        worth = np.asarray(images) * self.effective_count / len(self.scores)
        both = 1 / (1 / worth + 1 / self.effective_count)
        low, high = (
            betaincinv(achieved * both + shift, (1 - achieved) * both + 1 - shift, level)
            for shift, level in ((0.0, 0.025), (0.25, 0.975))
        )
        return low * self.familiar_share, high

    def novel_share_at_least(self, scores: np.ndarray, level: float = 0.95) -> float:
        """A lower confidence bound on the share of a batch that is novel.

        Flags beyond the most that chance gives must come from novel images. A few thresholds
        are tried, and the allowed error is divided among them.
        """
        each = 1 - (1 - level) / len(_BOUND_RATES)
        bounds = [0.0]
        for rate in _BOUND_RATES:
            flags = int((scores > self.threshold(rate)).sum())
            flagged, _ = metrics.share_interval(flags, len(scores), each)
            _, by_chance = self.rate_interval(rate, each)
            bounds.append((flagged - by_chance) / max(1 - by_chance, 1e-9))
        return max(bounds)

    def batch_summary(self, scores: np.ndarray, rate: float) -> str:
        """Return what the flags on a batch of unlabelled images mean, in plain words."""
        flags = int((scores > self.threshold(rate)).sum())
        by_chance = len(scores) * self._rank(rate) * self.lowest_rate
        share = math.floor(100 * self.novel_share_at_least(scores)) if len(scores) else 0
        said = (
            f"Flagged {flags:,} of {text.count(len(scores), 'image')}; chance alone would flag "
            f"about {by_chance:,.0f}."
        )
        least = f" At least {share}% of the batch is unlike the reference (95% confidence)."
        return said + least if share else said

    def _rank(self, rate: float) -> int:
        return min(int(rate * (len(self.scores) + 1) + 1e-9), len(self.scores))


def check_rate(rate: float) -> float:
    if not isinstance(rate, Real) or not 0 < rate < 1:
        raise UserError(f"The false-alarm rate must lie between 0 and 1, such as 0.05; got {rate}.")
    return rate
