import numpy as np
import pytest
import torch

from ood_engine.explain import clusters
from ood_engine.models.encoder import PassThrough
from ood_engine.models.heads import LinearHead
from ood_engine.models.model import Model
from tests import samples

MODEL = Model("features", PassThrough(32, torch.device("cpu")), LinearHead(32, 2), ("a", "b"))
FEATURES, KINDS = samples.clusters([50, 50, 12, 38, 1, 1], width=32)
REFERENCE, LABELS = FEATURES[:100], ["a"] * 50 + ["b"] * 50


def find(flagged):
    return clusters.find_clusters(MODEL, flagged, REFERENCE, LABELS)


@pytest.mark.parametrize("most_linked", [3000, 30])
def test_kinds_come_apart_largest_first_and_loners_stay_out(monkeypatch, most_linked):
    monkeypatch.setattr(clusters, "_MOST_LINKED", most_linked)
    found = find(FEATURES[100:])
    kinds = [set(KINDS[100:][cluster.members]) for cluster in found]
    assert kinds[:2] == [{3}, {2}]
    assert not {4, 5} & set.union(*kinds)
    assert len(found[0].members) >= 30


def test_the_nearest_class_is_named():
    found = find(np.concatenate([REFERENCE[60:70], REFERENCE[:20]]) + np.float32(0.1))
    assert [cluster.nearest_class for cluster in found[:2]] == ["a", "b"]


def test_kinds_that_a_classifier_crowds_together_are_divided():
    features, kinds = samples.clusters([100, 100], width=32)
    found = find(features + np.float32(100))  # far closer in direction than any known class
    assert sorted(set(kinds[cluster.members]).pop() for cluster in found) == [0, 1]
    assert [len(set(kinds[cluster.members])) for cluster in found] == [1, 1]


def test_few_images_and_exact_copies():
    assert find(FEATURES[:0]) == find(FEATURES[:2]) == []
    assert [len(cluster.members) for cluster in find(FEATURES[[120] * 250])] == [250]
