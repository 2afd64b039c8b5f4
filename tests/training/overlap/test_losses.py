import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ood_engine.models.overlap import rivals
from ood_engine.models.overlap.loss import densities, overlap_loss

CASES = [
    "ordered",
    "swapped",
    "multiple_crossings",
    "identical_no_crossing",
    "far_ordered",
    "far_swapped",
    "collapsed_swapped",
]
groups = st.lists(st.floats(-4, 4), min_size=1, max_size=12)


def scores(*lists):
    return [torch.tensor(values, dtype=torch.float64, requires_grad=True) for values in lists]


def close(found, expected):
    np.testing.assert_allclose(torch.as_tensor(found).detach(), expected, rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_match_the_reference(name, reference_values):
    case = reference_values["overlap"][name]
    plain, odd = scores(case["s_u"], case["s_a"])
    found = densities(plain, odd, case["bandwidth"])
    close(found.grid[[0, -1]], case["grid_range"])
    assert found.crossings.tolist() == case["crossing_indices"]

    loss = overlap_loss(plain, odd, case["bandwidth"])
    close(loss, case["loss_mean"])
    if "dloss_ds_u" in case:
        loss.backward()
        close(plain.grad, case["dloss_ds_u"])
        close(odd.grad, case["dloss_ds_a"])


def test_a_generator_picks_each_of_several_crossings(reference_values):
    case, generator = reference_values["overlap"]["multiple_crossings"], torch.Generator()
    plain, odd = scores(case["s_u"], case["s_a"])
    losses = {overlap_loss(plain, odd, 0.5, generator).item() for _ in range(20)}
    assert sorted(losses) == pytest.approx(sorted(case["loss_per_crossing"]), rel=1e-9)


@pytest.mark.parametrize("name", ["multiple_crossings", "identical_no_crossing"])
def test_the_closed_form_gradient_equals_autograd(name, reference_values):
    case = reference_values["overlap"][name]
    pair, width = scores(case["s_u"], case["s_a"]), case["bandwidth"]
    grid = torch.linspace(*case["grid_range"], 1000, dtype=torch.float64)
    kernels = (torch.distributions.Normal(s[:, None], width).log_prob(grid).exp() for s in pair)
    plain, odd = (kernel.mean(dim=0) for kernel in kernels)
    areas = [
        torch.trapezoid(plain[at + 1 :], grid[at + 1 :]) + torch.trapezoid(odd[:at], grid[:at])
        for at in case["crossing_indices"]
    ] or [torch.trapezoid(plain + odd, grid) / 2]
    expected = torch.autograd.grad(sum(areas) / len(areas), pair)
    close(torch.cat(torch.autograd.grad(overlap_loss(*pair, width), pair)), torch.cat(expected))


@given(groups, groups)
def test_the_loss_is_bounded_and_its_gradient_finite(plain, odd):
    pair = scores(plain, odd)
    loss = overlap_loss(*pair)
    assert 0 <= loss <= 2 + 1e-4 * 1.4 * 8
    assert torch.cat(torch.autograd.grad(loss, pair)).isfinite().all()


@given(st.integers(0, 1000), st.floats(-50, 50))
def test_a_shift_and_the_order_within_groups_change_nothing(seed, shift):
    plain, odd = np.random.default_rng(seed).normal([[0], [2]], size=(2, 9))
    moved = overlap_loss(*scores(plain[::-1] + shift, np.roll(odd, 3) + shift))
    assert moved.item() == pytest.approx(overlap_loss(*scores(plain, odd)).item())


@pytest.mark.parametrize("name", ["minus", "inverse", "hinge", "deviation"])
def test_rivals_match_the_reference(name, reference_values):
    case = reference_values["rival_losses"]
    close(getattr(rivals, name)(*scores(case["s_u"], case["s_a"])), case[name])


def test_ordinal_matches_the_reference(reference_values):
    case = reference_values["rival_losses"]["ordinal"]
    assert case["pair_types"] == ["aa", "au", "uu", "uu"]
    close(rivals.ordinal(*scores(case["pair_scores"])[0].split([1, 1, 2])), case["loss"])


def test_inverse_survives_a_score_of_zero():
    assert rivals.inverse(*scores([1.0], [0.0])).isfinite()
