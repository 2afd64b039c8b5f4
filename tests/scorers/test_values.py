"""Scores against the papers' reference values, and against pytorch-ood."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.covariance import OAS

from ood_engine.models.heads import Outputs
from ood_engine.models.uncertainty import split_uncertainty
from ood_engine.scorers import Reference, gaussians, make_scorer
from tests.samples import clusters


@pytest.mark.parametrize("case", ["logits_in", "logits_out", "logits_extreme"])
def test_logit_scores_match_the_reference_values(case, reference_values):
    logits = torch.tensor(reference_values["inputs"][case], dtype=torch.float64)
    expected = reference_values["scores"][case] | reference_values["dirichlet"][case]

    def score(name, **options):
        return make_scorer(name, **options)(Outputs(logits, logits))

    found = {
        "energy_T1": score("energy"),
        "energy_T2": score("energy", temperature=2),
        "max_softmax": -score("msp"),
        "max_logit": -score("maxlogit"),
        "softmax_entropy": score("entropy"),
        "differential_entropy": score("dirichlet"),
        "total_entropy": split_uncertainty(logits).total,
        "expected_entropy": split_uncertainty(logits).data,
        "mutual_information": split_uncertainty(logits).distributional,
    }
    for name, values in found.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-9, atol=1e-10, err_msg=name)


def test_shrinkage_is_scikit_learns_oas():
    points = np.random.default_rng(0).normal(size=(30, 12)) * np.arange(1, 13)
    covariance = torch.tensor(points.T @ points / 30)
    expected = OAS(assume_centered=True).fit(points).shrinkage_
    assert gaussians._oas(covariance, 30) == pytest.approx(expected)


@pytest.fixture(scope="module")
def peer():
    """The reference, the queries, and by our name pytorch-ood's scores with our options."""
    from pytorch_ood import detector as peers

    features, labels = map(torch.tensor, clusters([150] * 4, width=20, apart=1))
    queries = torch.tensor(clusters([10] * 6, width=20, seed=3, apart=1)[0])
    reference = Reference(features, labels, 4)
    layer, count = reference.head.classifier.requires_grad_(False), len(labels)
    layer.bias += 3  # as in a trained network, where the evidence is positive
    logits, maps = layer(queries), queries[:, :, None, None]

    def fitted(detector, change=lambda x: x):
        return detector.fit_features(change(features), labels).predict_features(change(queries))

    def on_maps(kind, **options):
        return kind(None, lambda x: layer(x.flatten(1)), **options).predict_feature_maps(maps)

    react = peers.ReAct(None, layer).fit_feature_maps(features, labels)
    unshrunk = {"shrinkage": 0}
    # pytorch-ood leaves its scatter undivided, halves the distance and averages where GEN sums.
    return (
        reference,
        queries,
        {
            "msp": ({}, peers.MaxSoftmax.score(logits)),
            "maxlogit": ({}, peers.MaxLogit.score(logits)),
            "entropy": ({}, peers.Entropy.score(logits)),
            "energy": ({"temperature": 3}, peers.EnergyBased.score(logits, t=3)),
            "gen": ({}, 4 * peers.GEN.score(logits.double())),
            "mahalanobis": (unshrunk, 2 * count * fitted(peers.Mahalanobis(None))),
            "mahalanobis++": (unshrunk, 2 * count * fitted(peers.Mahalanobis(None), F.normalize)),
            "rmds": (unshrunk, count * fitted(peers.RMD(None))),
            "knn": ({"k": 5}, fitted(peers.KNN(None, k=5))),
            "vim": ({"dimensions": 8}, fitted(peers.ViM(None, 8, layer.weight, layer.bias))),
            "react": ({}, react.predict_feature_maps(queries)),
            "ash": ({}, on_maps(peers.ASH, variant="ash-b", percentile=0.9)),
            "scale": ({}, on_maps(peers.SCALE, percentile=0.85)),
            "nnguide": ({"k": 10}, fitted(peers.NNGuide(None, layer, k=10))),
            "fdbd": ({}, fitted(peers.fDBD(None, layer))),
        },
    )


SHARED = "msp maxlogit entropy energy gen mahalanobis mahalanobis++ rmds knn vim react ash scale"


@pytest.mark.parametrize("name", [*SHARED.split(), "nnguide", "fdbd"])
def test_agrees_with_pytorch_ood(name, peer):
    reference, queries, by_name = peer
    options, expected = by_name[name]
    found = make_scorer(name, **options).fit(reference)(reference.apply(queries))
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)
