import numpy as np
import pytest
import torch

from ood_engine.calibration.lookalikes import Grouping
from ood_engine.training import splits


def bursts(scenes, shots, classes=4):
    groups = np.repeat(np.arange(scenes * classes), shots)
    grouping = Grouping(groups, torch.zeros(len(groups), 1), np.zeros(len(groups)))
    return grouping, groups % classes, np.arange(len(groups))


def test_cross_fitting_holds_out_each_image_once_and_with_its_scene():
    grouping, labels, rows = bursts(10, 3)
    folds = splits.cross_fitting(grouping, labels, rows[5:], np.ones(len(rows), bool), 5)
    assert sorted(np.concatenate([fold.known for fold in folds])) == list(rows[5:])
    for fold in folds:
        assert not set(grouping.groups[fold.train]) & set(grouping.groups[fold.known])
        assert len(fold.train) + len(fold.known) == len(rows) - 5


@pytest.mark.parametrize(
    ("scenes", "shots", "held"), [(1000, 1, 400), (500, 8, 1600), (500, 1, None), (100, 40, None)]
)
def test_a_hold_out_is_as_small_as_a_steady_threshold_allows(scenes, shots, held):
    grouping, labels, rows = bursts(scenes, shots)
    found = splits.hold_out(grouping, labels, rows, np.ones(len(rows), bool))
    assert (found and len(found.known)) == held
    assert not found or not set(grouping.groups[found.train]) & set(grouping.groups[found.known])


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_each_class_is_hidden_once_if_two_are_left_to_train_on(classes):
    grouping, labels, rows = bursts(9, 2, classes)
    rounds = splits.hiding_classes(grouping, labels, rows)
    assert sorted(row for each in rounds for row in each.hidden) == list(rows) * (classes > 2)
    for each in rounds:
        assert (
            set(labels[each.known])
            == set(labels[each.train])
            == set(labels) - set(labels[each.hidden])
        )
        assert not set(grouping.groups[each.train]) & set(grouping.groups[each.known])
