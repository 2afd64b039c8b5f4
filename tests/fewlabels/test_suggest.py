import numpy as np

from ood_engine.fewlabels.suggest import most_useful
from tests import samples

FEATURES, KINDS = samples.clusters([1200, 40, 40, 40])
# The first odd kind fills the top of the ranking.
P_VALUES = np.choose(KINDS, [0.7, 0.001, 0.03, 0.03])
ROWS = np.arange(len(KINDS))


def test_suggestions_cover_every_suspicious_kind():
    assert {1, 2, 3} <= set(KINDS[most_useful(FEATURES, P_VALUES, ROWS, ROWS[:0], 4)])


def test_a_kind_that_has_a_mark_waits_its_turn():
    marked = np.array([0, 1200])
    chosen = most_useful(FEATURES, P_VALUES, np.setdiff1d(ROWS, marked), marked, 2)
    assert set(KINDS[chosen]) == {2, 3}


def test_few_open_rows_are_each_suggested_once():
    for count in (0, 1, 3):
        found = most_useful(FEATURES, P_VALUES, ROWS[:count], ROWS[:0], 5)
        assert sorted(found) == list(range(count))
