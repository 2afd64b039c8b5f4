import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ood_engine.calibration import distances, lookalikes
from tests.samples import bursts, clusters


def groups_of(features, labels):
    return lookalikes.look_alike_groups(torch.tensor(features), torch.tensor(labels))


def test_independent_images_stay_alone():
    assert len(set(groups_of(*clusters([80, 80, 80], width=64)))) == 240


def test_every_burst_stays_whole_and_most_stay_apart():
    features, labels, scenes = bursts(scenes=12, shots=5)
    groups = groups_of(features, labels)
    assert len(set(zip(scenes, groups, strict=True))) == 48
    assert len(set(groups)) > 0.8 * 48


def test_a_class_too_large_for_one_block_keeps_copies_together(monkeypatch):
    monkeypatch.setattr(distances, "_LARGEST_BLOCK", 50)
    features, labels = (np.repeat(array, 2, axis=0) for array in clusters([96], width=512))
    groups = groups_of(features, labels)
    assert np.array_equal(groups[::2], groups[1::2])
    assert np.bincount(groups).max() < 20


@given(st.lists(st.integers(0, 25), min_size=1, max_size=80), st.integers(2, 6))
def test_split_keeps_groups_whole(groups, count):
    groups = np.array(groups)
    folds = lookalikes.split(groups, groups % 3, count)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    assert len(set(folds)) == min(count, len(set(groups))) or len(set(groups)) > count


@pytest.mark.parametrize("count", [3, 10])
def test_split_spreads_each_class_evenly(count):
    labels = np.repeat([0, 1], [30, 90])
    folds = lookalikes.split(np.arange(120), labels, count)
    assert set(np.bincount(folds[labels == 0])) == {30 // count}
    assert set(np.bincount(folds[labels == 1])) == {90 // count}
