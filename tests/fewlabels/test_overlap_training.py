import numpy as np

from ood_engine.fewlabels.overlap_training import with_look_alikes
from tests import samples


def test_other_shots_of_a_marked_scene_count_as_marked():
    features, labels, scenes = samples.bursts(scenes=10, shots=5)
    marked = np.isin(np.arange(len(scenes)), [0, 77, 151])
    widened = with_look_alikes(features, labels, marked)
    assert (widened == np.isin(scenes, scenes[marked])).all()
