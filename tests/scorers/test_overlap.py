import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from ood_engine.calibration.p_values import Calibration
from ood_engine.scorers.overlap import combine
from ood_engine.scorers.surprise import knots_of


@given(st.integers(0, 1000), st.sampled_from(["normal", "exponential", "standard_cauchy", "ties"]))
def test_whatever_the_networks_say_the_base_keeps_most_of_its_alarms(seed, tail):
    rng = np.random.default_rng(seed)
    base = torch.tensor(rng.normal(size=2000))
    learnt = torch.tensor(np.zeros(2000) if tail == "ties" else getattr(rng, tail)(size=2000))
    knots = torch.stack([knots_of(base), knots_of(learnt)])
    threshold = Calibration.of(combine(base, learnt, knots).numpy()).threshold(0.05)

    # Flagged by the base at 3%, and as unlike the marks as can be; and the other way round.
    queries = torch.tensor([[base.quantile(0.97), -1e6], [-1e6, learnt.max() + 1e4]])
    assert (combine(*queries.T, knots) > threshold).all()


def test_scores_beyond_all_known_ones_keep_their_order():
    known = torch.linspace(0, 1, 50, dtype=torch.float64)
    knots = torch.stack([knots_of(known)] * 2)
    far = torch.tensor([2.0, 3.0, 40.0])
    assert (combine(far, far * 0, knots).diff() > 0).all()
    assert (combine(far * 0, far, knots).diff() > 0).all()
