import numpy as np
import pytest
import torch

from ood_engine.models.heads import LinearHead
from ood_engine.scorers import Reference, make_scorer
from ood_engine.scorers.auto import BY_CLASS, DISTANCES
from ood_engine.scorers.held_out import HeldOut
from tests.samples import clusters

BLEND = [*DISTANCES, *BY_CLASS]


def members(scorer):
    return [member["name"] for member in scorer.settings["members"]]


def reference_of(sizes, **more):
    features, labels = map(torch.tensor, clusters(sizes))
    return Reference(features, labels, len(sizes), **more)


def test_every_member_has_about_the_same_say_on_new_images():
    reference = reference_of([100, 100, 100])
    auto = make_scorer("auto").fit(reference)
    unseen = reference.apply(torch.tensor(clusters([100] * 3, seed=5)[0]))
    assert members(auto) == BLEND
    for name, weight in zip(members(auto), auto.settings["weights"], strict=True):
        assert 0.7 < len(BLEND) * weight * make_scorer(name).fit(reference)(unseen).std() < 1.5


def test_one_class_leaves_the_distances():
    assert members(make_scorer("auto").fit(reference_of([60]))) == list(DISTANCES)


@pytest.mark.parametrize("classes", [1, 2, 6])
@pytest.mark.parametrize("factor", [-1, 3, 10, 1e4])
def test_what_lies_far_from_everything_outscores_every_known_image(classes, factor):
    reference = reference_of([50] * classes)
    auto = make_scorer("auto").fit(reference)
    known = torch.tensor(clusters([50] * classes, seed=5)[0])
    assert auto(reference.apply(factor * known)).min() > auto(reference.apply(known)).max()


def test_the_numbering_of_classes_does_not_matter():
    reference = reference_of([40] * 4)
    renumbered = Reference(reference.features, 3 - reference.labels, 4)
    queries = torch.tensor(clusters([20] * 6, seed=5)[0])
    first, second = (make_scorer("auto").fit(r)(r.apply(queries)) for r in (reference, renumbered))
    torch.testing.assert_close(first, second, atol=0.02, rtol=0.01)


def test_a_trained_model_blends_in_the_scorer_it_was_trained_for():
    reference = reference_of([20] * 3, own_head=LinearHead(16, 3), trained_for="maxlogit")
    auto = make_scorer("auto").fit(reference)
    assert members(auto) == [*BLEND, "maxlogit"]
    assert "MaxLogit" in auto.explain()


def test_held_out_scores_are_those_of_a_fit_without_the_fold():
    reference = reference_of([30] * 3)
    auto = make_scorer("auto").fit(reference)
    fold = HeldOut.of(reference).splits[0][0]
    assert not set(fold.fit_rows) & set(fold.held_rows)
    rest = reference.subset(fold.fit_rows)
    expected = auto.refit(rest)(rest.apply(reference.features[fold.held_rows]))
    np.testing.assert_allclose(fold.scores(auto), expected, rtol=1e-5, atol=1e-5)
