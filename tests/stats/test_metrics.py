import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sklearn

from ood_engine.stats import metrics

tied_scores = st.lists(st.integers(-8, 8), min_size=1, max_size=40)


def test_reference_values(reference_values):
    case = reference_values["metrics"]
    found = metrics.separation(case["scores_in"], case["scores_out"])
    assert found.auroc == pytest.approx(case["auroc"])
    assert found.fpr95 == pytest.approx(case["fpr95_id_positive"])
    assert found.fpr95_novel_positive == pytest.approx(case["fpr95_ood_positive"])
    assert found.aupr_base_rate == 0.5


@given(tied_scores, tied_scores)
def test_agrees_with_scikit_learn(known, novel):
    is_novel, scores = np.repeat([0, 1], [len(known), len(novel)]), np.array(known + novel)
    found = metrics.separation(known, novel)
    assert found.auroc == pytest.approx(sklearn.roc_auc_score(is_novel, scores))
    assert found.aupr == pytest.approx(sklearn.average_precision_score(is_novel, scores))
    for ours, truth, sign in (
        (found.fpr95, 1 - is_novel, -1),
        (found.fpr95_novel_positive, is_novel, 1),
    ):
        fpr, tpr, _ = sklearn.roc_curve(truth, sign * scores, drop_intermediate=False)
        assert ours == pytest.approx(fpr[np.argmax(tpr >= 0.95)])


@pytest.mark.parametrize("scale", [1, 1e6])
def test_large_scores_are_not_squashed(scale):
    known, novel = np.arange(30, 41) * scale, np.arange(41, 51) * scale
    assert metrics.auroc(known, novel) == 1
    assert metrics.auroc(known, known) == pytest.approx(0.5)


def test_roc_runs_corner_to_corner_and_encloses_the_auroc():
    rng = np.random.default_rng(0)
    known, novel = rng.normal(size=3000), rng.normal(1, 1, 2000)
    x, y = metrics.roc(known, novel)
    assert (x[0], y[0], x[-1], y[-1]) == (0, 0, 1, 1)
    expected = stats.mannwhitneyu(novel, known).statistic / (2000 * 3000)
    assert np.trapezoid(y, x) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("hits", [0, 3, 50])
def test_share_interval_is_clopper_pearson(hits):
    exact = stats.binomtest(hits, 50).proportion_ci()
    assert metrics.share_interval(hits, 50) == pytest.approx((exact.low, exact.high))


def test_prevalence_turns_rates_into_precision():
    # Of 1,000 images 20 are novel: 8 are caught, and 49 of the other 980 are false alarms.
    assert metrics.precision_at(0.02, 0.4, 0.05) == pytest.approx(8 / 57)
