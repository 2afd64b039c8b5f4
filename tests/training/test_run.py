import copy

import pytest
import torch

from ood_engine.errors import UserError
from ood_engine.models.model import Model
from ood_engine.scorers import Reference, make_scorer
from ood_engine.stats import metrics
from ood_engine.training import loop
from ood_engine.training.augment import augment
from ood_engine.training.outliers import generate_images
from ood_engine.training.recipes import RECIPES
from ood_engine.training.run import Run
from ood_engine.training.scratch import untrained
from ood_engine.training.settings import Settings, parse_option
from tests.training import setups


@pytest.mark.parametrize("name", RECIPES)
def test_every_recipe_keeps_the_classes_and_survives_saving(name, tmp_path):
    base, examples = setups.on_features()
    untouched = copy.deepcopy(base)
    Run(base, examples, Settings(name, epochs=3)).finish().save(tmp_path / "made.model")
    setups.same_weights(base, untouched)
    model, (_, fresh) = Model.load(tmp_path / "made.model"), setups.on_features(seed=5)
    known, outliers = model.outputs(fresh.features), model.outputs(fresh.outliers)
    assert torch.equal(known.logits.argmax(dim=1), fresh.labels)
    assert model.notes.get("method") == RECIPES[name].method
    if RECIPES[name].needs_outliers or name == "ndcc":
        reference = Reference(examples.features, examples.labels, 3, model.head)
        scorer = make_scorer(model.notes["method"]).fit(reference)
        assert metrics.auroc(scorer(known).cpu(), scorer(outliers).cpu()) > 0.99


def test_a_new_head_starts_with_the_models_logits():
    base, examples = setups.on_features()
    started = Run(base, examples, Settings("oe")).learner(examples.features).logits
    torch.testing.assert_close(started, base.outputs(examples.features).logits, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("depth", "blocks"), [("blocks", {"3"}), ("full", set("0123"))])
def test_depth_decides_which_layers_change(depth, blocks):
    base, examples = setups.on_pixels()
    before = copy.deepcopy(base.encoder.tensors())
    after = Run(base, examples, Settings("oe", depth, 1, batch=8)).finish().encoder.tensors()
    assert {name[0] for name in before if not torch.equal(before[name], after[name])} == blocks
    torch.testing.assert_close(base.encoder.tensors(), before, rtol=0, atol=0)


def test_a_seed_repeats_a_run_and_leaves_the_callers_generator_alone():
    base, examples = setups.on_pixels()
    state = torch.get_rng_state()
    first, again, other = (
        Run(base, examples, Settings("doe", "full", 2, seed=seed, batch=24)).finish()
        for seed in (1, 1, 2)
    )
    setups.same_weights(first, again)
    assert first.encoder.key != other.encoder.key
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize(("name", "depth"), [("doe", "full"), ("dul", "blocks"), ("vos", "head")])
def test_a_run_that_is_cancelled_resumes_to_the_same_weights(
    name, depth, device, tmp_path, monkeypatch
):
    monkeypatch.setenv("OOD_LENS_DEVICE", device)
    monkeypatch.setattr(loop, "CHECKPOINT_EVERY", 0)
    setup = setups.on_features() if depth == "head" else setups.on_pixels()
    settings, checkpoint, steps = Settings(name, depth, 4, batch=8), tmp_path / "checkpoint", []

    def cancel(stage, done, total):
        if done == total - 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Run(*setup, settings).finish(progress=cancel, checkpoint=checkpoint)
    resumed = Run(*setup, settings).finish(
        progress=lambda stage, done, total: steps.append(done / total), checkpoint=checkpoint
    )
    unbroken = Run(*setup, settings).finish()
    assert steps[0] == 0.75
    if device == "cpu":
        assert resumed.notes == unbroken.notes
        setups.same_weights(resumed, unbroken)
    else:  # after resuming, three steps run outside the CUDA graph, and may round differently
        setups.same_weights(resumed, unbroken, rtol=1e-3, atol=1e-4)


def test_a_run_that_diverges_says_so():
    base, examples = setups.on_features()
    broken = examples._replace(outliers=examples.outliers * torch.inf)
    with pytest.raises(UserError, match="diverged"):
        Run(base, broken, Settings("oe", epochs=1)).finish()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"recipe": "magic"}, "no recipe 'magic'"),
        ({"epochs": 0}, "epochs must be"),
        ({"learning_rate": float("nan")}, "learning_rate must be"),
        ({"options": {"radius": 3}}, "no option 'radius'"),
        ({"options": {"weight": [1, 2]}}, "one number"),
        ({"recipe": "doe", "options": {"strengths": [0.1, 7]}}, "strengths must be"),
        ({"depth": "full"}, "no network to tune"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(UserError, match=message):
        Settings(**settings).completed(setups.on_features()[0])


def test_options_are_read_from_text():
    typed = ("1e-2", "1, 2", "0.01,0.1", "0.5; 1", "1 2", "0,0.1")
    assert [parse_option("x", t) for t in typed] == [
        0.01,
        [1, 2],
        [0.01, 0.1],
        [0.5, 1],
        [1, 2],
        [0, 0.1],
    ]
    for decimal_commas in "0,01", "0,1, 0,01", "0,1;0,2":
        with pytest.raises(UserError, match="decimals with a point"):
            parse_option("x", decimal_commas)
    with pytest.raises(UserError, match="x takes numbers"):
        parse_option("x", "much")


def test_small_images_are_only_shifted_by_whole_pixels_and_mirrored():
    image = torch.arange(256.0).view(1, 1, 16, 16)
    assert torch.equal(augment(image, 0, False), image)
    with loop.seeded(0):
        centres = augment(image.expand(900, -1, -1, -1), 1 / 8, True)[:, 0, 2:14, 2:14]
    crops = [image[0, 0, y : y + 12, x : x + 12] for y in range(5) for x in range(5)]
    expected = torch.stack(crops + [crop.flip(1) for crop in crops])
    assert torch.equal(centres.unique(dim=0), expected.unique(dim=0))


@pytest.mark.parametrize("shape", [(1, 8, 8), (3, 37, 37), (3, 20, 61)])
def test_generated_outliers_are_new_images_of_the_same_shape(shape):
    with loop.seeded(0):
        known = torch.randint(256, (4, *shape), dtype=torch.uint8)
        made = generate_images(known, 24)
    assert made.shape == (24, *shape) and made.dtype == torch.uint8
    assert len(torch.cat([known, made]).unique(dim=0)) == 28


def test_the_wide_resnet_has_the_published_size():
    model = untrained("0123456789", depth=40, widen=2)
    parameters = [*model.encoder.network.parameters(), *model.head.parameters()]
    assert sum(parameter.numel() for parameter in parameters) == 2_243_546
