import numpy as np
import torch

from ood_engine.models.heads import LinearHead
from ood_engine.scorers import Reference, make_scorer
from ood_engine.stats.metrics import auroc
from tests.samples import clusters


def members(scorer):
    return [member["name"] for member in scorer.settings["members"]]


def rings(classes, each, seed):
    """Classes as thin nested curves, which neighbours tell apart and no line or Gaussian does."""
    rng = np.random.default_rng(seed)
    labels = np.repeat(classes, each)
    angle, radius = rng.uniform(0, 2 * np.pi, len(labels)), 1 + labels
    points = np.c_[radius * np.cos(angle), radius * np.sin(angle), np.full(len(labels), 12)]
    return torch.tensor(points + rng.normal(0, 0.02, points.shape)).float(), labels


def test_it_finds_the_scorer_that_suits_the_data():
    features, labels = rings([0, 2, 4, 6], 150, seed=0)
    reference = Reference(features, torch.tensor(labels // 2), 4)
    known, novel = (reference.apply(rings(c, 50, seed=1)[0]) for c in ([0, 2, 4, 6], [1, 3, 5]))
    auto, energy = (make_scorer(name).fit(reference) for name in ("auto", "energy"))
    assert auroc(auto(known), auto(novel)) > 0.95 > 0.7 > auroc(energy(known), energy(novel))
    assert "kNN" in auto.explain()


def test_two_classes_fall_back_on_a_balanced_blend():
    features, labels = map(torch.tensor, clusters([100, 100]))
    reference = Reference(features, labels, 2)
    auto = make_scorer("auto").fit(reference)
    unseen = reference.apply(torch.tensor(clusters([100, 100], seed=5)[0]))
    assert members(auto) == ["knn", "mahalanobis++"]
    for name, weight in zip(members(auto), auto.settings["weights"], strict=True):
        assert 0.3 < weight * make_scorer(name).fit(reference)(unseen).std() < 0.8


def test_a_trained_model_keeps_the_scorer_it_was_trained_for():
    features, labels = map(torch.tensor, clusters([20] * 3))
    reference = Reference(features, labels, 3, LinearHead(16, 3), trained_for="maxlogit")
    auto = make_scorer("auto").fit(reference)
    assert torch.equal(auto(reference.outputs), -reference.outputs.logits.amax(dim=1).double())
