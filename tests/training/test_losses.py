"""Each loss against reference_values.json, and the properties that define it."""

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import dirichlet

from ood_engine.models.encoder import PassThrough
from ood_engine.models.heads import LinearHead, NdccHead, Outputs
from ood_engine.models.model import Model
from ood_engine.models.uncertainty import dirichlet_entropy, energy, split_uncertainty
from ood_engine.scorers import Reference, make_scorer
from ood_engine.training import losses
from ood_engine.training.learner import Learner
from ood_engine.training.recipes import RECIPES
from ood_engine.training.recipes.base import Batch, Examples
from ood_engine.training.settings import Settings


@st.composite
def logits(draw):
    generator = torch.Generator().manual_seed(draw(st.integers(0, 999)))
    scale, classes = draw(st.sampled_from([0.1, 3, 40])), draw(st.integers(2, 12))
    return scale * torch.randn(5, classes, generator=generator, dtype=torch.float64)


def tensor(values):
    return torch.tensor(values, dtype=torch.float64)


def assert_close(found, expected):
    expected = torch.as_tensor(expected, dtype=torch.float64)
    torch.testing.assert_close(found.detach(), expected.detach(), rtol=1e-9, atol=1e-10)


def recipe_on(head, batch, name, **options):
    model = Model("rows", PassThrough(batch.known.shape[1], torch.device("cpu")), head)
    examples = Examples(batch.known, batch.labels, batch.known, batch.outliers)
    settings = Settings(name, options=options).completed(model)
    return RECIPES[name](Learner(model, head, "head"), examples, settings.options)


@pytest.fixture
def batch(reference_values):
    """Its inputs are the reference's logits, for a head that passes them on."""
    inputs = reference_values["inputs"]
    known, outliers = tensor(inputs["logits_in"]), tensor(inputs["logits_out"])
    return Batch(known, torch.tensor(inputs["labels_in"]), outliers)


def passing_on():
    return LinearHead.of(torch.eye(4), None).double()


def total(batch, name, **options):
    return sum(recipe_on(passing_on(), batch, name, **options).terms(batch).values())


def test_plain_and_outlier_exposure(reference_values, batch):
    assert_close(total(batch, "plain"), reference_values["cross_entropy_in"])
    assert_close(total(batch, "oe"), reference_values["outlier_exposure"]["total"])
    divergence = losses.uniformity(batch.outliers).mean() - math.log(4)
    assert_close(divergence, reference_values["outlier_exposure"]["kl_uniform_to_p"])


def test_energy_bounded(reference_values, batch):
    for case in reference_values["energy_bounded"]:
        terms = losses.energy_bounds(batch.known, batch.outliers, case["m_in"], case["m_out"])
        assert_close(torch.stack(terms), [case["in_term"], case["out_term"]])
        options = {"weight": case["weight"], "margin_in": case["m_in"], "margin_out": case["m_out"]}
        assert_close(total(batch, "energy", **options), case["total"])


def test_regret_and_its_gradient(reference_values, batch):
    expected, outliers = reference_values["doe"], batch.outliers.requires_grad_()
    assert_close(losses.uniformity_slope(outliers).mean(), expected["g"])
    assert_close(losses.regret(outliers), expected["regret"])
    (gradient,) = torch.autograd.grad(losses.regret(outliers), outliers)
    assert_close(gradient, expected["d_regret_d_logits"])


@pytest.mark.parametrize("name", ["paper_eq12", "paper_cifar10_settings"])
def test_dul_as_in_its_paper(reference_values, batch, name):
    case, inputs = reference_values["dul_loss"][name], reference_values["inputs"]
    margins = {"margin_in": case["m_in"] or 1000, "margin_out": case["m_out"]}
    weights = {"weight": case["lam"], "anchor": case["gamma"], "power": case["tau"]}
    recipe = recipe_on(passing_on(), batch, "dul", **margins, **weights)
    frozen = tensor(inputs["frozen_logits_in"] + inputs["frozen_logits_out"])
    recipe._before = lambda _: Outputs(frozen, frozen)
    assert_close(sum(recipe.terms(batch).values()), case["total"])


@pytest.mark.parametrize("name", ["official_code_tau1", "official_code_tau2"])
def test_dul_terms_as_in_its_code(reference_values, batch, name):
    case = reference_values["dul_loss"][name]
    bounds = case["m_in"], case["m_out"], case["tau"]
    frozen = tensor(reference_values["inputs"]["frozen_logits_out"])
    hinges = losses.entropy_bounds(batch.known, batch.outliers, *bounds)
    terms = torch.stack([*hinges, losses.divergence(frozen, batch.outliers)])
    assert_close(terms, [case["in_term"], case["out_term"], case["kl_term"]])


def ndcc_head(given, strategy, delta):
    head = NdccHead(3, 2, given["r"], strategy).double()
    weights = {"classifier.weight": given["W"], "classifier.bias": given["b"]}
    weights |= {"sigma": 1.2, "delta": delta or [0, 0, 0]}
    head.load_state_dict({name: tensor(values) for name, values in weights.items()})
    return head


@pytest.mark.parametrize("strategy", [1, 2])
def test_ndcc_values_gradients_and_score(reference_values, strategy):
    given = reference_values["ndcc"]
    expected = given[f"strategy_{strategy}"]
    head = ndcc_head(given, strategy, expected["delta"])
    features, labels = tensor(given["raw_features"]), torch.tensor(given["labels"])
    embedding = head(features).embedding.requires_grad_()
    assert_close(embedding, given["v"])
    assert_close(head.means, expected["means"])
    by = {"v": embedding, "W": head.classifier.weight, "sigma": head.sigma}
    by |= {"delta": head.delta} if strategy == 2 else {}
    for name, term in zip(("MD", "NLL"), losses.gaussian_fit(head, embedding, labels), strict=True):
        assert_close(term, expected[f"L_{name}"])
        found = torch.autograd.grad(term, [*by.values()], retain_graph=True, materialize_grads=True)
        for variable, gradient in zip(by, found, strict=True):
            assert_close(gradient, expected["grads"][f"d{name}_d{variable}"])
    batch = Batch(features, labels, features[:0])
    recipe = recipe_on(head, batch, "ndcc", weight=given["lam"])
    assert_close(sum(recipe.terms(batch).values()), expected["total"])
    reference = Reference(features, labels, 2, head)
    assert_close(make_scorer("ndcc").fit(reference)(reference.outputs), expected["score"])


@given(logits())
def test_ndcc_properties(features):
    width, labels = features.shape[1], torch.tensor([0, 1, 2, 0, 1])
    head, other = (NdccHead(width, 3, 5.0, strategy).double() for strategy in (2, 1))
    head.sigma.data.fill_(0.7)
    other.load_state_dict(head.state_dict())
    embedding = head(features).embedding
    assert_close(embedding.norm(dim=1), [5.0] * 5)
    distance, misfit = losses.gaussian_fit(head, embedding, labels)
    assert_close(misfit, distance + width * math.log(0.7))
    assert_close(losses.gaussian_fit(other, embedding, labels)[1], misfit)
    head.delta.data = torch.linspace(-0.3, 0.3, width).double()
    head.classifier.bias.data = -(head.classifier.weight * head.means).sum(dim=1).detach() / 2
    distances = ((embedding[:, None] - head.means).square() / head.variances).sum(dim=2)
    assert distances.argmin(dim=1).tolist() == head(features).logits.argmax(dim=1).tolist()


@given(logits(), st.floats(-50, 50))
def test_energy_properties(z, shift):
    top, energies = z.amax(dim=1), energy(z)
    assert_close(z.log_softmax(dim=1).amax(dim=1), energies + top)
    assert_close(energy(z + shift), energies - shift)
    assert (-top - math.log(z.shape[1]) <= energies).all() and (energies <= -top).all()
    highest, lowest = float(energies.max()), float(energies.min())
    assert losses.energy_bounds(z, z, highest, lowest) == (0, 0)
    assert min(losses.energy_bounds(z, z, highest - 1e-6, lowest + 1e-6)) > 0


@given(logits())
def test_doe_terms_are_least_for_flat_logits_and_ignore_a_shift(z):
    shifts, floor = z[:, :1] * 7, math.log(z.shape[1])
    assert (losses.uniformity(z) > floor).all() and (losses.uniformity_slope(z) > 0).all()
    assert_close(losses.uniformity(shifts.expand_as(z)), [floor] * 5)
    assert_close(losses.regret(shifts.expand_as(z)), 0)
    assert_close(losses.uniformity(z + shifts), losses.uniformity(z))
    assert_close(losses.regret(z + shifts), losses.regret(z))


@given(logits())
def test_dul_decouples_doubt_from_class_probabilities(z):
    ceiling, entropies = -math.lgamma(z.shape[1]), dirichlet_entropy(z)
    assert_close(entropies, [dirichlet(row).entropy() for row in (z.relu() + 1).numpy()])
    assert (entropies <= ceiling + 1e-12).all()
    whole, data, _ = split_uncertainty(z)
    assert ((data >= 0) & (data <= whole) & (whole <= math.log(z.shape[1]) + 1e-12)).all()
    lowered = z - z.amax(dim=1, keepdim=True)
    assert_close(dirichlet_entropy(lowered), [ceiling] * 5)
    assert_close(losses.divergence(lowered, z), 0)


def test_dul_starts_without_divergence(batch):
    assert recipe_on(passing_on(), batch, "dul").terms(batch)["anchor"] == 0


def test_dro_lies_between_the_mean_outlier_and_the_hardest(batch):
    each, entropy = 0.5 * losses.uniformity(batch.outliers), total(batch, "plain")
    assert_close(total(batch, "dro", temperature=0.01), entropy + each.max())
    assert total(batch, "oe") < total(batch, "dro") < entropy + each.max()


def test_mixoe_is_cross_entropy_against_blended_targets(batch, monkeypatch):
    monkeypatch.setattr(torch, "rand", lambda count, device: tensor([0.2, 0.5, 0.9]))
    share = tensor([[0.2], [0.5], [0.9]])
    targets = share * torch.eye(4)[batch.labels] + (1 - share) / 4
    blends = share * batch.known + (1 - share) * batch.outliers[:3]
    expected = total(batch, "plain") + torch.nn.functional.cross_entropy(blends, targets)
    assert_close(total(batch, "mixoe", alpha=1), expected)


def test_energy_margins_follow_the_logits_scale_and_offset(batch):
    follow = recipe_on(passing_on(), batch, "energy").follow
    usual, shifted, steep = (follow(z) for z in (batch.known, batch.known + 9, batch.known * 10))
    assert usual["margin_in"] < energy(batch.known).mean() < usual["margin_out"]
    assert shifted["margin_in"] == pytest.approx(usual["margin_in"] - 9)
    assert steep["margin_in"] == pytest.approx(10 * usual["margin_in"], rel=0.05)
