import numpy as np
import pytest
import torch
from scipy.spatial.distance import pdist

from ood_engine.models.encoder import PassThrough
from ood_engine.models.heads import LinearHead, NdccHead
from ood_engine.models.model import Model
from ood_engine.projection.linear import Gaussians, linear_layout, project
from tests import samples


def model_of(head, width, classes):
    encoder = PassThrough(width)
    return Model("features", encoder, head.to(encoder.device), tuple(classes))


def clustered(sizes, width=16, **options):
    features, numbers = samples.clusters(sizes, width, **options)
    names = [f"class {number}" for number in range(len(sizes))]
    model = model_of(LinearHead(width, len(sizes)), width, names)
    return model, features, [names[number] for number in numbers]


@pytest.mark.parametrize("classes", [1, 2, 7])
@pytest.mark.parametrize("share", [0.5, 0.95])
def test_an_ellipse_holds_its_share_of_points_drawn_from_its_gaussian(classes, share):
    torch.manual_seed(0)
    means, root = 9 * torch.randn(classes, 40), torch.randn(40, 40) * torch.rand(40, 1)
    numbers = torch.arange(20_000) % classes
    points = means[numbers] + torch.randn(20_000, 40) @ root.T
    names = [str(number) for number in range(classes)]
    layout = project(points, Gaussians("test", names, means, root))
    labels = np.array(names)[numbers]
    assert layout.coverage(np.arange(20_000), labels, share) == pytest.approx(share, abs=0.012)
    drawn = layout.within(layout.outline("0", share))[labels == "0"]
    assert drawn.mean() == pytest.approx(share, abs=0.03)


def test_the_gaussians_are_the_pooled_ones_of_the_unit_features():
    model, features, labels = clustered([200, 300, 100, 50])
    layout = linear_layout(model, features, labels, shrinkage=0)
    assert layout.gaussians == "Mahalanobis++"
    clouds = [layout.xy[np.array(labels) == name] for name in layout.classes]
    residuals = np.concatenate([cloud - cloud.mean(axis=0) for cloud in clouds])
    assert layout.centres == pytest.approx(np.array([c.mean(axis=0) for c in clouds]), abs=1e-5)
    assert layout.covariances[0] == pytest.approx(np.cov(residuals.T, ddof=0), abs=1e-6)


def test_three_classes_in_focus_keep_their_true_distances():
    model, features, labels = clustered([50] * 8)
    focus = ["class 1", "class 4", "class 6"]
    layout = linear_layout(model, features, labels, focus)
    unit = features / np.linalg.norm(features, axis=1, keepdims=True)
    means = [unit[np.array(labels) == name].mean(axis=0) for name in focus]
    assert layout.classes == focus
    assert pdist(layout.centres) == pytest.approx(pdist(means), rel=1e-3)


def test_an_ndcc_head_brings_its_own_gaussians():
    torch.manual_seed(0)
    head = NdccHead(16, 3, radius=4.0)
    head.sigma.data.fill_(0.5)
    _, features, labels = clustered([20] * 3)
    layout = linear_layout(model_of(head, 16, sorted(set(labels))), features, labels)
    assert layout.gaussians == "NDCC"
    assert layout.covariances[0] == pytest.approx(0.25 * np.eye(2), abs=1e-5)


@pytest.mark.parametrize(("sizes", "width"), [([2], 8), ([1, 1], 8), ([5, 5], 1)])
def test_the_smallest_references_still_draw(sizes, width):
    layout = linear_layout(*clustered(sizes, width))
    assert np.isfinite(layout.xy).all()
    assert np.isfinite(layout.outline("class 0", 0.95)).all()
