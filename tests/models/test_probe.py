import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from ood_engine.models import probe
from tests.samples import clusters


def test_it_is_logistic_regression(monkeypatch):
    monkeypatch.setattr(probe, "_WITHIN_SHARE", 0.0)
    features, labels = clusters([60] * 4, apart=0.7)
    head = probe.fit_probe(torch.tensor(features), torch.tensor(labels), 4)
    centred = features - features.mean(axis=0)
    inputs = np.c_[centred / centred.std(), np.ones(240)]
    peer = LogisticRegression(C=1 / (probe.PENALTY * 240), fit_intercept=False, tol=1e-8)
    found = head(torch.tensor(features)).logits.softmax(dim=1).detach()
    np.testing.assert_allclose(found, peer.fit(inputs, labels).predict_proba(inputs), atol=0.01)


def test_the_scale_and_offset_of_features_do_not_matter():
    features, labels = map(torch.tensor, clusters([30] * 3, apart=1))
    plain, moved = (
        probe.fit_probe(x, labels, 3)(x).logits for x in (features, 500 * features + 70)
    )
    torch.testing.assert_close(plain, moved, atol=0.03, rtol=0)
