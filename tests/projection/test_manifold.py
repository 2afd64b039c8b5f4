import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness
from sklearn.neighbors import NearestNeighbors

from ood_engine.errors import UserError
from ood_engine.models.encoder import PassThrough
from ood_engine.models.heads import LinearHead
from ood_engine.models.model import Model
from ood_engine.projection import manifold, umap
from tests import samples

MODEL = Model("features", PassThrough(16, torch.device("cpu")), LinearHead(16, 2), ("a", "b"))


def test_the_graph_has_the_exact_neighbours():
    points = F.normalize(torch.tensor(samples.clusters([60, 60])[0]), dim=1)
    rows, distances = manifold.neighbour_graph(points, 10)
    exact, expected = (
        NearestNeighbors(n_neighbors=10).fit(points.double()).kneighbors(points.double())
    )
    assert (np.sort(rows) == np.sort(expected)).all()
    assert distances == pytest.approx(exact, abs=1e-4)


def test_among_many_copies_each_is_its_own_first_neighbour_and_only_that():
    rows, distances = manifold.neighbour_graph(F.normalize(torch.ones(30, 4), dim=1), 5)
    assert ((rows == np.arange(30)[:, None]) == [True, False, False, False, False]).all()
    assert distances.max() < 1e-3


def test_a_sample_keeps_the_most_unusual_and_some_of_the_reference():
    scores = np.concatenate([np.full(500, np.nan), np.arange(500.0)])
    chosen = manifold.choose_sample(1000, scores, 90)
    assert len(set(chosen)) == 90
    assert set(range(970, 1000)) <= set(chosen)
    assert 15 < (chosen < 500).sum() < 45
    assert manifold.choose_sample(1000, scores, 5000).tolist() == list(range(1000))


def test_images_beyond_the_sample_lie_with_their_own_kind(monkeypatch):
    features, kinds = samples.clusters([400, 400, 6])
    centres = F.normalize(torch.tensor(features[[0, 400, 800]]), dim=1)
    spots = np.array([[0, 0], [10, 0], [0, 10]])
    monkeypatch.setattr(manifold, "_embed", lambda p, *_: spots[(p @ centres.T).argmax(dim=1)])
    labels = ["a"] * 400 + ["b"] * 400
    scores = np.where(kinds == 2, 1.0, np.nan)
    layout = manifold.umap_layout(MODEL, features, labels, scores, most=30)
    assert layout.fitted == 30
    assert layout.xy == pytest.approx(spots[kinds], abs=0.2)
    assert layout.classes == ["a", "b"]
    assert layout.centres == pytest.approx(spots[:2], abs=0.05)


def test_the_layout_keeps_neighbours_and_sets_a_novel_kind_apart():
    features, kinds = samples.clusters([200, 200, 20])
    xy = manifold.umap_layout(MODEL, features, ["a"] * 200 + ["b"] * 200).xy
    nearest = NearestNeighbors(n_neighbors=10).fit(xy).kneighbors()[1]
    assert (kinds[nearest] == kinds[:, None]).all()
    points = MODEL.outputs(features).unit
    assert trustworthiness(points, xy) > trustworthiness(points, PCA(2).fit_transform(points))
    assert np.array_equal(xy, manifold.umap_layout(MODEL, features, []).xy)


def test_the_curve_and_the_weights_are_umaps():
    assert umap.curve(0.1) == pytest.approx((1.577, 0.895), abs=1e-3)  # as umap-learn has them
    # On a ring each point has the same neighbours: two nearest, and two whose weights make up the
    # rest of log2(5). An edge that both ends have gets w + w - w * w.
    rows = (np.arange(20)[:, None] + [0, 1, -1, 2, -2]) % 20
    weights = umap.fuzzy_graph(rows, np.tile([0, 1.0, 1, 2, 2], (20, 1))).toarray()
    far = (np.log2(5) - 2) / 2
    assert weights[0, :4] == pytest.approx([0, 1, 2 * far - far**2, 0], abs=1e-4)


@pytest.mark.parametrize("copies", [10, 40])
def test_copies_of_one_image_get_a_finite_layout(copies):
    assert np.isfinite(manifold.umap_layout(MODEL, np.ones((copies, 16), "f"), []).xy).all()


def test_too_few_images_get_a_clear_error():
    with pytest.raises(UserError, match="at least 10 images"):
        manifold.umap_layout(MODEL, samples.clusters([4])[0], ["a"] * 4)
