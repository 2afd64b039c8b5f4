"""What every scorer that fits on a reference alone must do."""

import json

import numpy as np
import pytest
import torch

from ood_engine import Detector, UserError
from ood_engine.calibration.p_values import Calibration
from ood_engine.common.aims import PATCH_METHODS
from ood_engine.export.graph import OUTPUTS, ToVerdict
from ood_engine.models.encoder import PassThrough
from ood_engine.models.graphs.session import Session
from ood_engine.models.graphs.tracing import trace
from ood_engine.models.heads import LinearHead, NdccHead
from ood_engine.models.model import Model
from ood_engine.models.overlap.committee import Committee
from ood_engine.models.overlap.ranker import Ranker
from ood_engine.models.overlap.settings import Settings
from ood_engine.scorers import SCORERS, Reference, Scorer, make_scorer
from ood_engine.scorers.surprise import knots_of
from ood_engine.stats.metrics import auroc

# The others need training; their own tests hold them to the same contract.
NAMES = [name for name, scorer in SCORERS.items() if scorer.candidate or name == "auto"]


def activations(labels, width, seed):
    """As a ReLU network makes them: each class excites its own eighth of the features. A novel
    image (label -1) excites all classes' weakly, and a few that no class does."""
    rng = np.random.default_rng(seed)
    part = np.arange(width) * 8 // width
    labels = np.asarray(labels)[:, None]
    means = np.where(labels < 0, (part < 4) * 0.5 + (part == 7) * 6.0, (part == labels) * 4.0)
    return torch.tensor(np.maximum(means + rng.normal(0.1, 0.5, means.shape), 0)).float()


def scenario(name):
    sizes, width = {"few images": ([5] * 4, 512), "a lone image": ([30, 30, 30, 1], 64)}.get(
        name, ([30] * 4, 64)
    )
    labels = np.repeat(np.arange(4), sizes)
    sets = [
        activations(chosen, width, seed)
        for seed, chosen in enumerate([labels, np.arange(60) % 3, [-1] * 40])
    ]
    if name == "dead features":
        sets = [torch.nn.functional.pad(features, (0, 40)) for features in sets]
    if name == "copies":
        sets[0], labels = torch.cat([sets[0], sets[0][[0] * 50]]), np.r_[labels, [0] * 50]
    return Reference(sets[0], torch.tensor(labels), 4), sets[1], sets[2]


@pytest.fixture(
    scope="module", params=["plain", "few images", "dead features", "a lone image", "copies"]
)
def case(request):
    return scenario(request.param)


@pytest.mark.parametrize("name", NAMES)
def test_contract(name, case):
    reference, known, novel = case
    scorer = make_scorer(name).fit(reference)
    queries = torch.cat([known, novel, torch.zeros_like(novel[:1])])
    scores = scorer(reference.apply(queries))

    assert scores.dtype == torch.float64
    assert scores.isfinite().all()
    assert auroc(scores[:60], scores[60:100]) > 0.9

    order = torch.randperm(len(queries), generator=torch.Generator().manual_seed(0))
    in_pieces = torch.cat([scorer(reference.apply(part)) for part in queries[order].split(7)])
    torch.testing.assert_close(in_pieces, scores[order], rtol=1e-4, atol=1e-4 * scores.std())

    description = json.loads(json.dumps(scorer.describe()))
    restored = Scorer.restore(description, {key: t.clone() for key, t in scorer.state.items()})
    assert torch.equal(restored(reference.apply(queries)), scores)


def trained(name, reference):
    """A scorer that needs training, with made-up weights, and the head that it reads."""
    torch.manual_seed(0)
    width = reference.features.shape[1]
    if name == "ndcc":
        head = NdccHead(width, 4, radius=8)
        return make_scorer(name).fit(Reference(reference.features, reference.labels, 4, head)), head
    committee = Committee([Ranker(width, Settings()) for _ in range(2)]).eval()
    knots = torch.stack([knots_of(torch.rand(50).double())] * 2)
    tensors = {"centre": torch.zeros(width), "scale": torch.ones(()), "knots": knots}
    base = make_scorer("knn").fit(reference)
    return SCORERS[name].of(base, committee, tensors, 5, 5), reference.head


# tests/export has the scorers of patches, which need images. ODIN's backward pass is refused.
@pytest.mark.parametrize("name", [n for n in SCORERS if n not in (*PATCH_METHODS, "odin")])
def test_every_scorer_exports(name):
    reference, known, novel = scenario("plain")
    scorer, head = (
        (make_scorer(name).fit(reference), reference.head)
        if name in NAMES
        else trained(name, reference)
    )
    queries = torch.cat([known, novel])
    model = Model("features", PassThrough(64, torch.device("cpu")), head, tuple("abcd"))
    expected = scorer(model.outputs(queries)).numpy()
    detector = Detector(model, scorer, Calibration.of(expected[:60]))
    graph = trace(ToVerdict(detector), {"features": queries[:1]}, OUTPUTS[:4])
    found = Session(graph.SerializeToString()).run_each(list(queries[:, None].numpy()), ["score"])
    assert np.ravel(found) == pytest.approx(expected, rel=1e-4, abs=1e-4 * expected.std())


@pytest.mark.parametrize("name", ["react", "ash", "scale"])
def test_signed_features_rule_out_activation_shaping(name):
    plain, _, _ = scenario("plain")
    with pytest.raises(UserError, match="signed"):
        make_scorer(name).fit(Reference(plain.features - 1, plain.labels, 4))


def test_one_class_leaves_the_distance_scorers():
    plain, _, _ = scenario("plain")
    reference = Reference(plain.features, torch.zeros_like(plain.labels), 1)
    offered = {name for name, scorer in SCORERS.items() if not scorer.why_not(reference)}
    assert offered == {"auto", "knn", "mahalanobis", "mahalanobis++"}


@pytest.mark.parametrize(("class_size", "k"), [(40, 1), (600, 6), (9000, 50)])
def test_k_follows_the_class_size(class_size, k):
    labels = torch.arange(2).repeat(class_size)
    reference = Reference(torch.rand(len(labels), 4), labels, 2, LinearHead(4, 2))
    assert make_scorer("knn").fit(reference).settings["k"] == k


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("nope", {}, "no method"),
        ("knn", {"temperature": 1}, "no option"),
        ("knn", {"k": 1.5}, "whole number"),
        ("energy", {"temperature": 0}, "from 0.01"),
    ],
)
def test_mistakes_are_named(name, options, cause):
    with pytest.raises(UserError, match=cause):
        make_scorer(name, **options)


@pytest.mark.cuda
@pytest.mark.parametrize("name", NAMES)
def test_cuda_agrees_with_the_cpu(name):
    reference, known, novel = scenario("plain")
    on_gpu = Reference(reference.features.cuda(), reference.labels.cuda(), 4)
    queries = torch.cat([known, novel])
    expected = make_scorer(name).fit(reference)(reference.apply(queries))
    scores = make_scorer(name).fit(on_gpu)(on_gpu.apply(queries.cuda()))
    assert scores.is_cuda
    torch.testing.assert_close(scores.cpu(), expected, rtol=0.01, atol=0.01 * expected.std())
