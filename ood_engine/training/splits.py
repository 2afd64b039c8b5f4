"""Which reference images a run learns from, and which ones then judge it."""

from typing import NamedTuple

import numpy as np

from ood_engine.calibration.lookalikes import Grouping, split
from ood_engine.models.fold_model import FoldModel

NO_ROWS = np.empty(0, int)
ROUNDS = 3  # of validation; each hides a third of the classes
_HOLD_OUT_FOLDS = 40  # a hold-out grows by one of these at a time
# A threshold is steady with this many images in this many scenes. Look-alikes count as one scene.
_ENOUGH_IMAGES, _ENOUGH_SCENES = 400, 200
_MOST_HELD_SHARE = 0.15


class Split(NamedTuple):
    """Rows of a `TrainingSet`."""

    train: np.ndarray
    known: np.ndarray = NO_ROWS  # held-out images of the classes that train
    hidden: np.ndarray = NO_ROWS  # images of classes that do not, and so stand in for novel ones
    outlier_fold: int | None = None  # the part of the outliers that is held out
    start: FoldModel | None = None  # the model to start from, if the base has seen `known`


def cross_fitting(
    grouping: Grouping, labels: np.ndarray, rows: np.ndarray, unseen: np.ndarray, folds: int
) -> list[Split]:
    """Hold out each of `rows` once, with its look-alikes. Only those in the mask `unseen` judge."""
    numbers = split(grouping.groups[rows], labels[rows], folds)
    held = [rows[(numbers == fold) & unseen[rows]] for fold in range(folds)]
    return [
        Split(np.intersect1d(grouping.unlike(known), rows), known, outlier_fold=fold)
        for fold, known in enumerate(held)
        if len(known)
    ]


def hold_out(
    grouping: Grouping, labels: np.ndarray, rows: np.ndarray, unseen: np.ndarray
) -> Split | None:
    """Hold out no more than a steady threshold needs. Return None if `rows` cannot spare that."""
    numbers = split(grouping.groups[rows], labels[rows], _HOLD_OUT_FOLDS)
    for count in range(1, int(_MOST_HELD_SHARE * _HOLD_OUT_FOLDS) + 1):
        known = rows[(numbers < count) & unseen[rows]]
        if len(known) >= _ENOUGH_IMAGES and len(set(grouping.groups[known])) >= _ENOUGH_SCENES:
            train = rows[~np.isin(grouping.groups[rows], grouping.groups[known])]
            return Split(train, known) if set(labels[train]) == set(labels[rows]) else None
    return None


def hiding_classes(grouping: Grouping, labels: np.ndarray, rows: np.ndarray) -> list[Split]:
    """Hide each class once, and hold out a third of the others' scenes. It takes three classes."""
    classes, splits = np.unique(labels[rows]), []
    numbers = split(grouping.groups[rows], labels[rows], ROUNDS)
    # Not in the order of their names, which often puts similar classes side by side.
    turns = np.random.default_rng(0).permutation(len(classes)) % ROUNDS
    for turn in range(ROUNDS):
        is_hidden = np.isin(labels[rows], classes[turns == turn])
        known = rows[~is_hidden & (numbers == turn)]
        if is_hidden.any() and len(known):
            train = np.intersect1d(grouping.unlike(known), rows[~is_hidden])
            known = known[np.isin(labels[known], labels[train])]
            if len(known) and len(set(labels[train])) > 1:
                splits.append(Split(train, known, rows[is_hidden], turn))
    return splits
