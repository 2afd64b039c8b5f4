"""What changed in a sequence of batches, and when: a new kind, a shift of scores, poor pictures.

Batches are tested in turn, each alone and with those before it. Whatever is found is then
followed backwards to its start and forwards to its end.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.p_values import Calibration
from ood_engine.common.progress import Progress, silent
from ood_engine.data.quality import Flaw
from ood_engine.stats import batch_tests
from ood_engine.stats.batch_tests import UNUSUAL, Sample

NEW, SHIFT = "new", "shift"
# The evidence that a finding needs. A cluster is the best of many that were tried, so the bar is
# higher unless it has also come back in a later batch.
_BAR, _HIGH_BAR = 3.6, 4.6
_FROM_SEARCHING = 2.5  # about what the best cluster reaches by chance
_WEEK = 7  # beyond this many batches the bars rise, as each batch is another chance to be wrong
_SHORT_HALF, _LONG_HALF = 25, 100  # the fewest images in each half of a window
_FEWEST_TESTED = 150  # a larger window is thinned to this or the baseline's size
_MOST_KINDS_AT_ONCE = 3
# A kind's p-values reach this multiple of their lower quartile, and at least this value.
_SPREAD_OF_KIND, _ALWAYS_UNUSUAL = 4, 0.04
_LEAST_POOR_SHARE = 0.1
_LEAST_POOR_VOTE = 0.25  # all frames of a dead camera look alike, and must still count
_HIGH = 0.1  # the p-value by which a shift is followed
# A stretch of batches without a change ends it, once they should have shown this many images.
_QUIET_BEFORE, _QUIET_AFTER = 4, 12
_TELLING_SHARE, _TELLING_P = 0.2, 0.05  # the new kind that `scenes_needed` is reckoned for


@dataclass(frozen=True, eq=False)
class Finding:
    what: str  # NEW, SHIFT, or a flaw of pictures such as "dark"
    rows: np.ndarray  # its images, the most telling first
    batches: list[int]  # those in which it shows, in order
    found_in: int  # the batch with which it became certain
    is_ongoing: bool
    evidence: float


class _Window(NamedTuple):
    rows: np.ndarray
    is_later: np.ndarray | None  # which rows are in its second half; None for a single batch
    bar_for_kinds: float


class Search:
    """The search for findings among images with `features` and `scores`.

    `batch_of` gives each image's batch, counted from 0 in order, or -1 to leave it out. Without a
    `baseline` only a shift can be found.
    """

    def __init__(
        self,
        features: np.ndarray,
        scores: np.ndarray,
        batch_of: np.ndarray,
        calibration: Calibration,
        baseline: Baseline | None,
    ) -> None:
        self.features, self.batch_of = features, batch_of
        self.calibration, self.baseline = calibration, baseline
        self.p_values = calibration.p_values(scores)
        self.sizes = np.bincount(batch_of[batch_of >= 0])
        self._in_order = np.argsort(batch_of, kind="stable")[(batch_of < 0).sum() :]
        self._starts = np.concatenate([[0], self.sizes.cumsum()])
        self._draw = np.random.default_rng(0).random(len(batch_of))

    def findings(self, flaws: Mapping[str, Flaw], progress: Progress = silent) -> list[Finding]:
        """Return what changed. Poor pictures raise scores too, so they are accounted for first."""
        found = [each for name, flaw in flaws.items() for each in self._poor(name, flaw)]
        is_open = self.batch_of >= 0  # the images that no finding has explained
        for each in found:
            is_open &= ~(flaws[each.what].is_doubtful & np.isin(self.batch_of, each.batches))
        explained = {batch for each in found for batch in each.batches}
        kinds: list[Finding] = []
        for batch in range(len(self.sizes)):
            progress("Testing the batches", batch, len(self.sizes))
            for window in self._windows(batch):
                sample = self._look_for_kinds(batch, window, is_open, kinds)
                if sample is None or explained & set(self.batch_of[window.rows].tolist()):
                    continue
                evidence = batch_tests.shift(self.known, sample)
                if evidence >= _BAR + _rise(batch):
                    is_high = is_open & (self.p_values <= _HIGH)
                    if shift := self._follow(SHIFT, is_high, window, batch, evidence, _HIGH):
                        found.append(shift)
                        explained |= set(shift.batches)
        is_poor = np.any([np.zeros_like(is_open), *(f.is_clear for f in flaws.values())], axis=0)
        kinds = [replace(k, rows=k.rows[np.argsort(is_poor[k.rows], kind="stable")]) for k in kinds]
        return sorted(kinds + found, key=lambda each: each.batches[0])

    def scenes_lately(self) -> int:
        """Return the most scenes that a test of the latest batch has to go on."""
        everything = self.batch_of >= 0
        windows = self._windows(len(self.sizes) - 1)
        return max(self._sample(w.rows[self._thin(w, everything)]).scene_count for w in windows)

    def scenes_needed(self) -> int | None:
        """Return how many scenes would show a new kind in a fifth of them, if any number would."""
        scenes = np.arange(5, self._most_tested + 1, 5)
        new, share = _TELLING_SHARE * scenes, scenes / (scenes + self.known.scene_count)
        surprise = np.log(UNUSUAL / min(max(_TELLING_P, self.calibration.lowest_rate), UNUSUAL))
        evidence = batch_tests.excess(new, 0, share) + batch_tests.height(new, surprise)
        return next(iter(scenes[evidence >= _HIGH_BAR].tolist()), None)

    @cached_property
    def known(self) -> Sample:
        if self.baseline is None:
            # The groups are lost, so keep as many evenly spaced scores as they were worth.
            count = len(self.calibration.scores)
            kept = np.linspace(0, count - 1, round(self.calibration.effective_count)).astype(int)
            return Sample(
                np.empty((len(kept), 0)), (count - kept) / (count + 1), np.arange(len(kept))
            )
        points = self.baseline.points
        scenes = batch_tests.scenes_within(points, self.baseline.scene_radius)
        return Sample(points, self.calibration.p_values(self.baseline.scores), scenes)

    @property
    def _most_tested(self) -> int:
        # More would only show up the chance flaws of the baseline.
        return max(_FEWEST_TESTED, min(len(self.known.scenes), 1000))

    def _windows(self, batch: int) -> Iterator[_Window]:
        """Yield the stretches of images that end with `batch`, the shortest first."""
        starts, end = self._starts, self._starts[batch + 1]
        yield _Window(self._in_order[starts[batch] : end], None, _HIGH_BAR)
        last_start = starts[batch]
        for half, bar in ((_SHORT_HALF, _BAR), (_LONG_HALF, _HIGH_BAR)):
            middle = starts[max(np.searchsorted(starts, end - half, "right") - 1, min(batch, 1))]
            start = starts[max(np.searchsorted(starts, middle - half, "right") - 1, 0)]
            if start < last_start:
                yield _Window(self._in_order[start:end], np.arange(start, end) >= middle, bar)
            last_start = start

    def _thin(self, window: _Window, is_open: np.ndarray) -> np.ndarray:
        """Return the positions in `window` that are tested."""
        positions = np.flatnonzero(is_open[window.rows])
        return positions[np.argsort(self._draw[window.rows[positions]])[: self._most_tested]]

    def _sample(self, rows: np.ndarray) -> Sample:
        points = batch_tests.unit(self.features[rows])
        if self.baseline is None:  # take them to have bursts as the reference had
            copies = len(self.calibration.scores) / self.calibration.effective_count
            ranks = np.argsort(np.argsort(self.p_values[rows]))
            return Sample(points, self.p_values[rows], (ranks / copies).astype(int))
        scenes = batch_tests.scenes_within(points, self.baseline.scene_radius)
        return Sample(points, self.p_values[rows], scenes)

    def _poor(self, name: str, flaw: Flaw) -> Iterator[Finding]:
        is_open = self.batch_of >= 0
        for batch in range(len(self.sizes)):
            for window in self._windows(batch):
                rows = window.rows[self._thin(window, is_open)]
                if not len(rows) or flaw.is_clear[rows].mean() < _LEAST_POOR_SHARE:
                    continue
                votes = self._sample(rows).votes.clip(_LEAST_POOR_VOTE)
                share = votes.sum() / (votes.sum() + flaw.measured)
                poor = votes[flaw.is_clear[rows]].sum()
                evidence = float(batch_tests.excess(poor, flaw.in_reference, share))
                if evidence >= _BAR + _rise(batch):
                    marked = flaw.is_clear & is_open
                    if found := self._follow(name, marked, window, batch, evidence):
                        is_open &= ~np.isin(self.batch_of, found.batches)
                        yield found

    def _look_for_kinds(
        self, batch: int, window: _Window, is_open: np.ndarray, kinds: list[Finding]
    ) -> Sample | None:
        """Add the window's new kinds to `kinds`, close their images, and return the others."""
        for attempt in range(_MOST_KINDS_AT_ONCE + 1):
            positions = self._thin(window, is_open)
            if not len(positions):
                return None
            rows = window.rows[positions]
            sample = self._sample(rows)
            if not self.baseline or self.baseline.is_learnt or attempt == _MOST_KINDS_AT_ONCE:
                break
            is_later = None if window.is_later is None else window.is_later[positions]
            evidence, members = cluster = batch_tests.best_cluster(self.known, sample, is_later)
            if evidence < window.bar_for_kinds + _rise(batch):
                break
            if self._is_tip_of_shift(sample, cluster, batch):
                break
            is_open[rows[members]] = False
            is_open[self._add_kind(rows[members], window, batch, evidence, kinds)] = False
        return sample

    def _is_tip_of_shift(self, sample: Sample, cluster: batch_tests.Cluster, batch: int) -> bool:
        """Return whether a rise of all scores explains `sample` about as well as its cluster."""
        assert self.baseline is not None
        is_apart = np.median(self.baseline.gaps(sample.points[cluster.members])) > self.baseline.far
        enough = max(cluster.evidence - _FROM_SEARCHING, _BAR + _rise(batch))
        return not is_apart and batch_tests.shift(self.known, sample) > enough

    def _add_kind(
        self, seeds: np.ndarray, window: _Window, batch: int, evidence: float, kinds: list[Finding]
    ) -> np.ndarray:
        """Add the kind of the images `seeds`, or let them join an earlier one. Return its rows."""
        seeds = seeds[self._as_unusual(seeds)[seeds]]
        marked = self._resembling(seeds)
        marked[seeds] = True
        if first := self._follow(NEW, marked, window, batch, evidence):
            marked |= self._resembling(first.rows) & self._as_unusual(seeds)
        start = self.batch_of[window.rows].min()
        for earlier in [kind for kind in kinds if kind.batches[-1] >= start - 1]:
            if self._are_one_kind(seeds, earlier.rows):
                marked[earlier.rows] = True
                batch, evidence = min(batch, earlier.found_in), max(evidence, earlier.evidence)
                window = window._replace(rows=np.union1d(window.rows, self._rows_in(earlier)))
                kinds.remove(earlier)
        for other in kinds:
            marked[other.rows] = False
        found = self._follow(NEW, marked, window, batch, evidence)
        kinds += [found] if found else []
        return found.rows if found else seeds

    def _are_one_kind(self, rows: np.ndarray, others: np.ndarray) -> bool:
        """Return whether two clusters' centres are about as near as they are to known images."""
        assert self.baseline is not None
        points = [batch_tests.unit(self.features[each]) for each in (rows, others)]
        ours, theirs = batch_tests.unit(np.stack([each.mean(axis=0) for each in points]))
        to_known = sum(np.median(self.baseline.gaps(each[:256])) for each in points)
        return bool(1 - ours @ theirs < min(to_known, 2 * self.baseline.far))

    def _rows_in(self, finding: Finding) -> np.ndarray:
        return np.flatnonzero(np.isin(self.batch_of, finding.batches))

    @cached_property
    def _unusual(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows of the unusual images, their points, and how near a relative of each must be."""
        assert self.baseline is not None
        rows = np.flatnonzero((self.batch_of >= 0) & (self.p_values <= UNUSUAL))
        points = batch_tests.unit(self.features[rows])
        return rows, points, np.minimum(self.baseline.gaps(points), self.baseline.far)

    def _resembling(self, examples: np.ndarray) -> np.ndarray:
        """Return a mask of the images that are about as unusual as `examples`, and nearer to
        them or their centre than to any known image."""
        rows, points, reach = self._unusual
        some = batch_tests.unit(self.features[examples[:: 1 + len(examples) // 256]])
        some = np.concatenate([some, batch_tests.unit(some.mean(axis=0, keepdims=True))])
        mask = np.zeros(len(self.batch_of), bool)
        mask[rows] = 1 - (points @ some.T).max(axis=1) < reach
        return mask & self._as_unusual(examples)

    def _as_unusual(self, examples: np.ndarray) -> np.ndarray:
        """Return a mask that leaves out the known images which happen to lie among a kind."""
        limit = _SPREAD_OF_KIND * np.quantile(self.p_values[examples], 0.25)
        return self.p_values <= max(limit, _ALWAYS_UNUSUAL)

    def _follow(
        self,
        what: str,
        marked: np.ndarray,
        window: _Window,
        found_in: int,
        evidence: float,
        by_chance: float = 0,
    ) -> Finding | None:
        """Find the batches around `window` in which the `marked` images are about as common."""
        counts = np.bincount(self.batch_of[marked], minlength=len(self.sizes))
        inside = np.unique(self.batch_of[window.rows])
        # Their share in the batches where the typical marked image lies.
        share = float((counts**2 / self.sizes)[inside].sum() / max(counts[inside].sum(), 1))
        if share <= by_chance:
            return None
        surplus = counts - (by_chance + (share - by_chance) / 3) * self.sizes
        shows = surplus >= 0
        batches = inside[shows[inside]].tolist()
        expected = (share - by_chance) * self.sizes
        earlier, _ = _run(range(batches[0] - 1, -1, -1), shows, expected, _QUIET_BEFORE)
        later, quiet = _run(range(batches[-1] + 1, len(shows)), shows, expected, _QUIET_AFTER)
        batches = sorted(earlier + batches + later)
        # It begins where the surplus does, and not with a stray image before that.
        since = surplus[batches[0] : inside[-1] + 1][::-1].cumsum()
        batches = [batch for batch in batches if batch >= inside[-1] - since.argmax()]
        rows = np.flatnonzero(marked & np.isin(self.batch_of, batches))
        order = np.argsort((self.p_values if what == SHIFT else self._draw)[rows], kind="stable")
        if what == NEW:
            points = batch_tests.unit(self.features[rows])
            order = np.argsort(-(points @ points.mean(axis=0)), kind="stable")
        return Finding(what, rows[order], batches, found_in, quiet < _QUIET_BEFORE, evidence)


def _run(
    batches: range, shows: np.ndarray, expected: np.ndarray, most_quiet: float
) -> tuple[list[int], float]:
    """Return the `batches` that show a change before it falls quiet, and how quiet it then is."""
    found, quiet = [], 0.0
    for batch in batches:
        quiet = 0.0 if shows[batch] else quiet + float(expected[batch])
        if quiet >= most_quiet:
            break
        found += [batch] if shows[batch] else []
    return found, quiet


def _rise(batch: int) -> float:
    return float(np.log10(max(1, (batch + 1) / _WEEK)))
