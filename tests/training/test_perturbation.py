import copy

import pytest
import torch
from torch import nn

from ood_engine.models.heads import LinearHead
from ood_engine.training.losses import regret, uniformity
from ood_engine.training.perturbation import matrices, perturbed, steepest
from ood_engine.training.perturbed_model import PerturbedModel
from ood_engine.training.recipes.base import Batch
from ood_engine.training.run import Run
from ood_engine.training.settings import Settings
from tests.training import setups


def test_the_worst_direction_matches_the_reference(reference_values):
    given = reference_values["doe"]["linear_model"]
    inputs, weight, bias, ascent = (
        torch.tensor(given[name], dtype=torch.float64) for name in ("x_out", "W", "b", "P_ascent")
    )
    head = LinearHead(3, 3).double()
    head.classifier.load_state_dict({"weight": weight, "bias": bias})
    direction = steepest(matrices(head), regret(head(inputs).logits))
    torch.testing.assert_close(direction, {"classifier.weight": ascent}, rtol=1e-9, atol=1e-10)
    assert direction["classifier.weight"].norm().item() == pytest.approx(weight.norm().item())
    for sign, name in (1, "regret_after_ascent"), (-1, "regret_after_official_code"):
        moved = perturbed(head, inputs, direction, sign * given["alpha"])
        assert regret(moved.logits).item() == pytest.approx(given[name], rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_a_multiplicative_perturbation_equals_a_transformed_input(seed):
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(6, 9), nn.ReLU(), nn.Linear(9, 4)).double()
    inputs, mixing = torch.randn(7, 6).double(), torch.randn(6, 6).double()
    moved = perturbed(network, inputs, {"0.weight": network[0].weight @ mixing}, 0.1)
    transformed = inputs @ (torch.eye(6) + 0.1 * mixing).T
    torch.testing.assert_close(moved, network(transformed))
    assert not torch.allclose(moved, network(inputs))


def test_a_perturbed_pass_leaves_weights_and_running_statistics_alone():
    network = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3))
    before = copy.deepcopy(network.state_dict())
    perturbed(network, torch.randn(8, 3), {"0.weight": torch.ones(3, 3)}, 0.5)
    torch.testing.assert_close(network.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("sign", [1, -1])
def test_doe_steps_on_the_running_average_of_worst_directions(sign):
    model, examples = setups.on_features()
    options = {"strengths": 0.05, "sign": sign}
    run = Run(model, examples, Settings("doe", learning_rate=0, options=options))
    learner, weights, average = run.learner, matrices(run.learner), None
    before = copy.deepcopy(learner.state_dict())
    for outliers in examples.outliers.split(60):
        worst = steepest(weights, regret(learner(outliers).logits))
        average = {n: 0.6 * (average or worst)[n] + 0.4 * worst[n] for n in worst}
        expected = uniformity(perturbed(learner, outliers, average, sign * 0.05).logits).mean()
        terms = run.recipe.perturb(run.optimiser, Batch(examples.inputs, examples.labels, outliers))
        torch.testing.assert_close(terms["outliers"], expected)
    torch.testing.assert_close(learner.state_dict(), before, rtol=0, atol=0)  # the rate is 0


def test_doe_warms_up_as_outlier_exposure():
    recipe = Run(*setups.on_features(), Settings("doe")).recipe
    updates = [recipe.update_for(epoch, 10) for epoch in range(10)]
    assert updates == [recipe.update] * 5 + [recipe.perturb] * 5


@pytest.fixture(scope="module")
def on_pixels():
    return setups.on_pixels()


@pytest.mark.parametrize("layers", ["all", "early", "late", "head"])
def test_the_worst_direction_raises_regret_more_than_a_random_one(on_pixels, layers):
    model, examples = on_pixels
    perturbable = PerturbedModel(model, examples.outliers, layers)
    worst, random = perturbable.worst(), perturbable.random()
    with torch.no_grad():
        unperturbed = perturbable.learner(examples.outliers.float()).logits
    assert torch.equal(perturbable.outputs(worst, 0).logits, unperturbed)
    for strength in 1e-4, 1e-3:
        raised, by_chance = (
            regret(perturbable.outputs(d, strength).logits) for d in (worst, random)
        )
        assert raised > max(by_chance, regret(unperturbed))


def test_equivalent_images_give_the_perturbed_response(on_pixels):
    model, examples = on_pixels
    perturbable, image = PerturbedModel(model, examples.outliers[:1], "all"), examples.outliers[0]
    direction, strengths = perturbable.worst(), [1e-3, 1e-2]
    images, achieved = perturbable.equivalents(image, direction, strengths)
    targets = torch.cat([perturbable.outputs(direction, strength).logits for strength in strengths])
    misses = (perturbable.learner(images).logits - targets).norm(dim=1)
    assert (misses < 0.1 * (perturbable.outputs(direction, 0).logits - targets).norm(dim=1)).all()
    assert achieved.min() > 0.9 and images.min() >= 0 and images.max() <= 255
    small, large = (images - image).flatten(1).norm(dim=1)
    assert 0 < small < large
