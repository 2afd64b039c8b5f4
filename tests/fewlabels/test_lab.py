import numpy as np
import pytest
from scipy import stats

from ood_engine.fewlabels import lab, protocol
from ood_engine.fewlabels.synthetic import Synthesiser


@pytest.fixture(scope="module")
def synthesiser():
    rng = np.random.default_rng(0)
    return Synthesiser(rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 400))


def groups(synthesiser, kind):
    rows, truth = synthesiser.sample(kind, 4000, 4000)
    return rows[~truth], rows[truth]


def test_local_anomalies_have_five_times_the_covariance(synthesiser):
    plain, odd = groups(synthesiser, "local")
    assert np.cov(odd.T) == pytest.approx(5 * np.cov(plain.T), rel=0.1)


def test_clustered_anomalies_lie_five_times_as_far_out(synthesiser):
    plain, odd = groups(synthesiser, "clustered")
    assert odd.mean(axis=0) == pytest.approx(5 * plain.mean(axis=0), rel=0.03)
    assert odd.std(axis=0) == pytest.approx(plain.std(axis=0), rel=0.1)


def test_global_anomalies_are_uniform_over_the_range(synthesiser):
    plain, odd = groups(synthesiser, "global")
    uniform = stats.uniform(1.1 * plain[:, 0].min(), 1.1 * np.ptp(plain[:, 0]))
    assert stats.kstest(odd[:, 0], uniform.cdf).statistic < 0.03


def test_dependency_anomalies_keep_each_column_and_lose_the_correlation(synthesiser):
    plain, odd = groups(synthesiser, "dependency")
    assert stats.ks_2samp(plain[:, 0], odd[:, 0]).statistic < 0.05
    assert [np.corrcoef(g.T)[0, 1] for g in (plain, odd)] == pytest.approx([0.9, 0], abs=0.05)


@pytest.mark.parametrize(("share", "labels"), [(0.2, 14), (0.05, 3), (0.001, 1)])
def test_a_trial_labels_only_training_anomalies(share, labels):
    truth = np.arange(1000) % 10 == 0
    train, test, labelled = protocol.trial(truth, share, seed=3)
    assert sorted([*train, *test]) == list(range(1000))
    assert (len(test), truth[test].sum(), labelled.sum()) == (300, 30, labels)
    assert truth[train[labelled]].all()


def test_a_large_table_is_capped_but_keeps_its_few_anomalies():
    truth = np.arange(50_000) < 10
    train, test, _ = protocol.trial(truth, 1.0, seed=0)
    assert (len(train) + len(test), truth[train].sum(), truth[test].sum()) == (10_000, 7, 3)


@pytest.mark.parametrize(
    ("anomalies", "shares"), [(200, [0.05, 0.1, 0.2]), (15, [0.2, 0.5, 1]), (5, [])]
)
def test_the_shares_suit_the_number_of_labels(anomalies, shares):
    assert lab.shares_for(np.arange(1000) < anomalies) == shares
