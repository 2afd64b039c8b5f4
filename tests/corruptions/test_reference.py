"""The distortion at 224 px, against that of imagecorruptions-imaug."""

import numpy as np
import pytest

from benchmarks.corruptions import distortion, ours, photographs, theirs
from ood_engine.corruptions.catalogue import COMMON, SEVERITIES

# These vary so much from one draw to the next that they need more images and more room.
LOOSE = ("frost", "fog")


@pytest.mark.parametrize("name", COMMON)
def test_distortion_rises_with_severity_and_is_close_to_the_reference(name):
    np.random.seed(0)
    images = photographs(None, 32 if name in LOOSE else 4)
    mine = [distortion(images, ours(images, name, severity)) for severity in SEVERITIES]
    reference = [distortion(images, theirs(images, name, severity)) for severity in SEVERITIES]
    assert np.all(np.diff(mine) > 0)
    assert mine == pytest.approx(reference, rel=0.25 if name in LOOSE else 0.12)
