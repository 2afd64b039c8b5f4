import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from ood_engine.stats.bootstrap import ALL_NOVEL, Sample, compare


def sample(rng, size, shifts, copies=1):
    common = rng.normal(size=size)
    scores = {
        n: np.repeat(common + rng.normal(0, 0.3, size) + s, copies) for n, s in shifts.items()
    }
    return Sample(np.repeat(np.arange(size), copies), scores)


def test_intervals_match_a_plain_bootstrap():
    rng = np.random.default_rng(0)
    known, novel = sample(rng, 150, {"a": 0}), sample(rng, 100, {"a": 1})
    row = compare(known, {"set": novel}).iloc[0]
    plain = stats.bootstrap(
        (known.scores["a"], novel.scores["a"]),
        lambda k, n, axis: stats.mannwhitneyu(n, k, axis=axis).statistic / (150 * 100),
        method="percentile",
        n_resamples=2000,
        rng=rng,
    ).confidence_interval
    scores = np.concatenate([known.scores["a"], novel.scores["a"]])
    assert row.auroc == pytest.approx(roc_auc_score([0] * 150 + [1] * 100, scores))
    assert (row.low, row.high) == pytest.approx((plain.low, plain.high), abs=0.012)


def test_copies_of_images_do_not_narrow_the_interval():
    widths = []
    for copies in (1, 10):
        rng = np.random.default_rng(1)
        known, novel = sample(rng, 80, {"a": 0}, copies), sample(rng, 80, {"a": 1}, copies)
        row = compare(known, {"set": novel}).iloc[0]
        widths.append(row.high - row.low)
    assert widths[1] == pytest.approx(widths[0], rel=1e-3)


def test_the_paired_test_finds_a_gap_that_intervals_hide():
    rng = np.random.default_rng(2)
    known = sample(rng, 300, {"good": 0, "poor": 0})
    novel = {name: sample(rng, 300, {"good": 1.15, "poor": 1}) for name in ("x", "y")}
    table = compare(known, novel)
    good, poor = table[table.set == ALL_NOVEL].itertuples()
    assert (good.contender, poor.contender) == ("good", "poor")
    assert poor.high > good.low
    assert poor.p < 0.05
    assert good.auroc == pytest.approx(table[table.contender == "good"].auroc[1:].mean())


def test_equal_contenders_are_seldom_told_apart():
    rng = np.random.default_rng(3)
    tables = (
        compare(sample(rng, 60, {"a": 0, "b": 0}), {"set": sample(rng, 60, {"a": 1, "b": 1})})
        for _ in range(200)
    )
    assert np.mean([table.p.iloc[1] < 0.05 for table in tables]) <= 0.09
