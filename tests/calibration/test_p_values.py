import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ood_engine.calibration.p_values import Calibration


def test_p_values_count_the_image_itself():
    calibration = Calibration.of(np.array([3.0, 1, 2, 2]))
    found = calibration.p_values([0, 2, 2.5, 9, np.nan])
    np.testing.assert_allclose(found, [1, 4 / 5, 2 / 5, 1 / 5, np.nan])


@given(st.lists(st.integers(0, 30), min_size=1, max_size=120), st.integers(1, 99))
def test_threshold_and_p_values_give_the_same_verdicts(scores, percent):
    calibration, probes = Calibration.of(np.array(scores, float)), np.arange(-1, 32, 0.5)
    by_p_value = calibration.p_values(probes) <= percent / 100 + 1e-12
    assert np.array_equal(probes > calibration.threshold(percent / 100), by_p_value)


def test_false_alarms_match_the_rate_and_its_interval_covers():
    rng = np.random.default_rng(0)
    calibrations = [Calibration.of(rng.random(199)) for _ in range(400)]
    true_rates = np.array([1 - calibration.threshold(0.05) for calibration in calibrations])
    low, high = calibrations[0].rate_interval(0.05)
    assert true_rates.mean() == pytest.approx(0.05, abs=0.003)
    assert 0.94 < np.mean((low < true_rates) & (true_rates < high)) < 0.99


def test_look_alikes_count_for_less():
    scores = np.repeat(np.arange(100.0), 5)
    assert Calibration.of(scores, np.arange(500) // 5).effective_count == 100
    assert Calibration.of(scores, np.arange(500)).effective_count == 500


def test_too_few_images_say_what_is_needed_and_possible():
    assert Calibration.of(np.arange(19.0)).shortfall(0.05) is None
    message = Calibration.of(np.arange(9.0)).shortfall(0.05)
    assert "at least 19" in message
    assert "possible now is 10%" in message


@pytest.mark.parametrize(("share", "typical"), [(0, 0), (0.3, 0.18)])
def test_novel_share_is_a_valid_and_useful_lower_bound(share, typical):
    rng = np.random.default_rng(1)
    bounds = []
    for _ in range(200):
        batch = rng.normal(size=500) + 4 * (rng.random(500) < share)
        bounds.append(Calibration.of(rng.normal(size=500)).novel_share_at_least(batch))
    assert np.mean(np.array(bounds) > share) <= 0.05
    assert np.median(bounds) >= typical
