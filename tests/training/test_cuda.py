import pytest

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


def test_a_resumed_run_equals_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 0)
    model, examples = setups.on_pixels()
    settings, checkpoint = Settings("doe", "full", epochs=4, batch=8), tmp_path / "checkpoint"
    Run(model, examples, settings).finish(lambda history: len(history) == 4, checkpoint=checkpoint)
    resumed = Run(model, examples, settings).finish(checkpoint=checkpoint)
    setups.same_weights(resumed, Run(model, examples, settings).finish(), rtol=1e-3, atol=1e-4)
