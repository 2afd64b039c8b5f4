import numpy as np
import pytest
import torch
from scipy import stats

from ood_engine.corruptions.apply import corrupt
from ood_engine.corruptions.draws import Draws
from ood_engine.corruptions.noise import gaussian_noise


def grey(level, count=2, size=224):
    return torch.full((count, 3, size, size), level, dtype=torch.uint8)


def test_draws_are_normal_and_unrelated_even_for_neighbouring_seeds():
    draws = Draws(list(range(8)), 8, torch.device("cpu"))
    first, second = draws.normal(20_000).numpy(), draws.normal(20_000).numpy()
    assert stats.kstest(first.ravel(), "norm").pvalue > 0.01
    streams = np.concatenate([first, second, np.roll(first, 1, axis=1)])
    assert np.abs(np.triu(np.corrcoef(streams), 1)).max() < 0.03


def test_each_image_gets_noise_of_its_own_sigma():
    noise = gaussian_noise(grey(128).float(), torch.tensor([2.5, 20])) - 128
    assert noise.std(dim=(1, 2, 3)).tolist() == pytest.approx([2.5, 20], rel=0.01)
    assert noise.mean().abs() < 0.1


def test_noise_is_clipped_and_does_not_wrap_round():
    dark, light = gaussian_noise(grey(0), 10), gaussian_noise(grey(255), 10)
    assert dark.max() < 70 and light.min() > 185
    assert (dark == 0).float().mean() == pytest.approx(stats.norm.cdf(0.05), abs=0.01)


def test_shot_noise_counts_photons():
    counts = (corrupt(grey(51), "shot_noise", 2).float() * 25 / 255).round().long()
    shares = counts.flatten().bincount(minlength=26) / counts.numel()
    assert shares.numpy() == pytest.approx(stats.poisson.pmf(range(26), 5), abs=0.003)
