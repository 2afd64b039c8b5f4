import pytest
import torch

from ood_engine.doctor.checks import diagnose
from ood_engine.training import loop
from ood_engine.training.recipes import RECIPES
from ood_engine.training.run import Run
from ood_engine.training.settings import Settings
from tests.training import setups

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("depth", ["head", "full"])
@pytest.mark.parametrize("recipe", RECIPES)
def test_a_graphed_run_equals_an_eager_one(recipe, depth, monkeypatch):
    model, examples = setups.on_features() if depth == "head" else setups.on_pixels()
    settings = Settings(recipe, depth, epochs=2, batch=8)
    graphed = Run(model, examples, settings).finish()
    monkeypatch.setattr(loop, "Graphed", lambda step: step)
    setups.same_weights(graphed, Run(model, examples, settings).finish(), rtol=1e-3, atol=1e-4)


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_training_on_a_gpu_that_is_not_the_current_one(monkeypatch):
    monkeypatch.setenv("OOD_LENS_DEVICE", "cuda:1")
    assert diagnose().passed
