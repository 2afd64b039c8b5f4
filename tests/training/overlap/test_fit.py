import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score

from ood_engine.models.overlap.settings import LOSSES, NETWORKS, Settings, published, recommended
from ood_engine.training.overlap.cross_fit import NEVER, cross_fit
from ood_engine.training.overlap.fit import fit

TRUTH = np.arange(300) < 30
LABELLED = np.arange(300) < 8


def rows(seed=0):
    points = np.random.default_rng(seed).normal(size=(300, 2))
    return torch.tensor(points + TRUTH[:, None] * [3.5, -3.5]).float()


def trained(settings, **options):
    return fit(rows()[~LABELLED], rows()[LABELLED], settings, **options)


@pytest.mark.parametrize(
    ("network", "loss"),
    [*(("mlp", loss) for loss in LOSSES), *((name, "overlap") for name in list(NETWORKS)[1:])],
)
def test_every_loss_and_network_finds_new_anomalies(network, loss):
    steps = {"ft-transformer": 4, "mlp": 60}.get(network, 25)
    ranker = trained(recommended(network, loss).but(epochs=1, steps=steps))
    assert average_precision_score(TRUTH, ranker.score(rows(seed=1))) > 0.9


def test_a_seed_fixes_the_result_and_leaves_the_global_generator_alone():
    short, before = Settings(epochs=1, steps=3), torch.get_rng_state()
    first, again, other = (trained(short, seed=seed).score(rows()) for seed in (1, 1, 2))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), before)


def test_patience_stops_the_run_and_keeps_the_best_epoch():
    merits = []

    def merit(ranker):
        return average_precision_score(LABELLED, ranker.score(rows()))

    settings = published().but(epochs=100, patience=3, rate=0.05)
    ranker = trained(settings, watch=lambda ranker: merits.append(merit(ranker)))
    assert np.argmax(merits[1:]) + 1 == len(merits) - 1 - 3
    assert merit(ranker) == pytest.approx(max(merits[1:]))


def test_a_rows_score_comes_from_a_network_that_never_saw_its_fold():
    folds = np.where(LABELLED, NEVER, np.arange(300) % 3)
    disturbed = rows()
    disturbed[np.flatnonzero(folds == 0)[20:]] += 5
    first, second = (
        cross_fit(each, LABELLED, [folds], Settings(epochs=1, steps=5)).scores
        for each in (rows(), disturbed)
    )
    untouched = np.flatnonzero(folds == 0)[:20]
    np.testing.assert_allclose(first[untouched], second[untouched], atol=1e-5)
    assert np.abs(first - second)[folds == 1].max() > 0.05
