import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull, Delaunay
from scipy.stats import chi2

from ood_engine.projection.layout import Layout

COVARIANCE = np.array([[4.0, 1.5], [1.5, 1.0]])


def layout_of(xy):
    return Layout(np.asarray(xy), ["a"], np.array([[1.0, -2.0]]), COVARIANCE[None], "", len(xy))


@pytest.mark.parametrize("share", [0.5, 0.95])
def test_the_outline_lies_at_the_chi_squared_quantile(share):
    offsets = layout_of([]).outline("a", share) - [1, -2]
    squared = np.einsum("ni,ij,nj->n", offsets, np.linalg.inv(COVARIANCE), offsets)
    assert squared == pytest.approx(chi2.ppf(share, 2))


def test_coverage_leaves_out_classes_without_an_ellipse():
    layout = layout_of([[1, -2], [50, 50], [1, -2]])
    assert layout.coverage(np.arange(3), ["a", "a", "b"], 0.95) == 0.5
    assert layout.coverage(np.array([2]), ["b"], 0.95) is None


@given(st.integers(0, 1000))
def test_a_convex_lasso_agrees_with_scipy(seed):
    rng = np.random.default_rng(seed)
    corners, xy = rng.normal(size=(8, 2)), rng.normal(size=(200, 2))
    outline = corners[ConvexHull(corners).vertices]
    assert (layout_of(xy).within(outline) == (Delaunay(corners).find_simplex(xy) >= 0)).all()


def test_a_lasso_may_be_concave_or_hold_nothing():
    layout = layout_of([[0.5, 2], [1.5, 2], [2.5, 2]])
    letter_u = [[0, 0], [3, 0], [3, 3], [2, 3], [2, 1], [1, 1], [1, 3], [0, 3]]
    assert layout.within(letter_u).tolist() == [True, False, True]
    assert not layout.within([]).any()
    assert not layout.within([[0, 0], [3, 3]]).any()
