import numpy as np
import pytest
from scipy import stats

from ood_engine.calibration.baseline import Baseline
from ood_engine.calibration.p_values import Calibration
from ood_engine.monitoring.findings import NEW, SHIFT, Search
from ood_engine.stats import batch_tests

WIDTH = 32
CENTRES = 1.5 * np.random.default_rng(0).normal(size=(6, WIDTH))


def scenes(rng, count, shots=1, centres=CENTRES[:4], rise=0.0):
    """(features, scores): the shots of a scene share most of both."""
    features = centres[rng.integers(len(centres), size=count)] + rng.normal(size=(count, WIDTH))
    features, scores = features.repeat(shots, axis=0), rng.normal(rise, 1, count).repeat(shots)
    return features + rng.normal(0, 0.2, features.shape), scores + rng.normal(0, 0.1, len(scores))


def join(*parts):
    return tuple(map(np.concatenate, zip(*parts, strict=True)))


def search(rng, days, known=300, shots=1):
    features, scores = scenes(rng, known // shots, shots)
    groups = np.arange(known) // shots
    baseline = Baseline.of(features, scores[:, None], groups, np.empty((0, 4))).of_method(0)
    batch_of = np.repeat(np.arange(len(days)), [len(day[1]) for day in days])
    return Search(*join(*days), batch_of, Calibration.of(scores, groups), baseline)


def with_kind(rng, count, kind=4):
    return join(scenes(rng, 50 - count), scenes(rng, count, centres=CENTRES[[kind]], rise=2))


@pytest.mark.parametrize(("in_reference", "incoming"), [(1, 1), (1, 10), (5, 5), (5, 1)])
def test_clean_weeks_rarely_get_a_finding_even_in_bursts(in_reference, incoming):
    rng = np.random.default_rng(1)
    weeks = ([scenes(rng, 50 // incoming, incoming) for _ in range(7)] for _ in range(30))
    assert sum(bool(search(rng, week, shots=in_reference).findings({})) for week in weeks) <= 3


def test_a_kind_that_flags_alone_would_not_prove_is_named_by_the_next_day():
    rng, named, truly_new = np.random.default_rng(2), 0, []
    for _ in range(20):
        days = [scenes(rng, 50), scenes(rng, 50), with_kind(rng, 10), with_kind(rng, 10)]
        found = search(rng, days).findings({})
        named += [(f.what, f.batches, f.is_ongoing) for f in found] == [(NEW, [2, 3], True)]
        truly_new += [f.rows % 50 >= 40 for f in found]
    assert named >= 18 and np.concatenate(truly_new).mean() > 0.9


def test_two_kinds_keep_their_own_days():
    rng = np.random.default_rng(3)
    first, second = ([with_kind(rng, 15, kind) for _ in range(3)] for kind in (4, 5))
    found = search(rng, [scenes(rng, 50), *first, *second]).findings({})
    told = [(f.what, f.batches, f.is_ongoing) for f in found]
    assert told == [(NEW, [1, 2, 3], False), (NEW, [4, 5, 6], True)]


def test_small_batches_add_up():
    rng = np.random.default_rng(4)
    new = [join(scenes(rng, 3), scenes(rng, 2, centres=CENTRES[[4]], rise=2.5)) for _ in range(12)]
    (found,) = search(rng, [scenes(rng, 5) for _ in range(10)] + new).findings({})
    assert found.what == NEW and found.batches[0] in (10, 11)


def test_a_rise_of_all_scores_is_a_shift():
    rng = np.random.default_rng(5)
    days = [scenes(rng, 50, rise=rise) for rise in (0, 0, 0.8, 0.8, 0.8)]
    assert [(f.what, f.batches[0]) for f in search(rng, days).findings({})] == [(SHIFT, 2)]


def test_the_scenes_that_it_asks_for_would_do():
    rng = np.random.default_rng(6)
    one_burst = search(rng, [scenes(rng, 1, 40, CENTRES[[4]], rise=5)])
    assert not one_burst.findings({}) and one_burst.scenes_lately() == 1
    needed = one_burst.scenes_needed()
    day = join(scenes(rng, needed * 4 // 5), scenes(rng, needed // 5, 1, CENTRES[[4]], rise=4))
    assert [f.what for f in search(rng, [day]).findings({})] == [NEW]
    assert search(rng, [day], known=60).scenes_needed() > needed


def test_the_evidence_is_that_of_the_textbook_tests():
    assert batch_tests.excess(7, 2, 0.2) == pytest.approx(-np.log10(stats.binom.sf(6, 9, 0.2)))
    within = np.array([0.5, 0.01, 0.2])
    expected = -np.log10(stats.combine_pvalues(within).pvalue)
    assert batch_tests.height(3, -np.log(within).mean()) == pytest.approx(expected / 2)


@pytest.mark.parametrize("images", [10, 50, 1000])
def test_the_band_holds_the_flag_rates_of_known_images(images):
    rng, above = np.random.default_rng(7), []
    for _ in range(400):
        calibration = Calibration.of(rng.normal(size=300))
        rate = (rng.normal(size=images) > calibration.threshold(0.05)).mean()
        above.append(rate > calibration.chance_band(0.05, images)[1])
    assert 0 < np.mean(above) <= 0.05
