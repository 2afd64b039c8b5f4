"""UMAP's layout (McInnes, Healy and Melville, 2018) from ready neighbours, in array operations.

umap-learn moves one edge at a time, in code that takes minutes to compile on first use. Here an
epoch moves all points at once. Places on the map are complex numbers.
"""

import numpy as np
from scipy import optimize, sparse

from ood_engine.common.progress import Progress, silent

_EPOCHS = 300
_NEGATIVES = 5  # repulsions for each attraction, as in umap-learn
_DRAWN = 16  # random other points that stand for a point's repulsions in an epoch
_LONGEST_STEP = 4.0
_WIDTH = 10  # of the first layout


def embed(
    rows: np.ndarray,
    distances: np.ndarray,
    start: np.ndarray,
    min_distance: float,
    progress: Progress = silent,
) -> np.ndarray:
    """Return points x 2, moved from `start`. Each point is the first of its neighbours' `rows`."""
    graph = fuzzy_graph(rows, distances).tocoo()
    heads, tails, weights = graph.row.astype(np.intp), graph.col.astype(np.intp), graph.data
    a, b = curve(min_distance)
    count, rng = len(rows), np.random.default_rng(0)
    share = (_NEGATIVES / _DRAWN * np.bincount(heads, weights, count)).astype(np.float32)
    xy = _WIDTH * start / max(np.ptp(start, axis=0).max(), 1e-12) + rng.normal(0, 1e-3, start.shape)
    places = _as_complex(xy[:, 0], xy[:, 1])
    for epoch in range(_EPOCHS):
        if epoch % 20 == 0:
            progress("Arranging the images", epoch, _EPOCHS)
        edges = np.flatnonzero(rng.random(len(weights), np.float32) < weights)
        moved = heads[edges]
        offsets = places[moved] - places[tails[edges]]
        lengths = np.abs(offsets) + 1e-6
        powered = a * lengths ** (2 * b)
        # Twice the gradient, since umap-learn moves both ends of an edge.
        pulls = offsets * (-4 * b * powered / (1 + powered) / lengths**2)
        step = _as_complex(*(np.bincount(moved, part, count) for part in (pulls.real, pulls.imag)))

        offsets = places - places[rng.integers(count, size=(_DRAWN, count))]
        lengths = np.abs(offsets) + 1e-6
        pushes = 2 * b / (1e-3 + lengths**2) / (1 + a * lengths ** (2 * b))
        step += share * (offsets * np.minimum(pushes, _LONGEST_STEP / lengths)).sum(axis=0)
        step *= _LONGEST_STEP / np.maximum(np.abs(step), _LONGEST_STEP)
        places += (1 - epoch / _EPOCHS) ** 2 * step
    return np.stack([places.real, places.imag], axis=1)


def fuzzy_graph(rows: np.ndarray, distances: np.ndarray) -> sparse.csr_array:
    """Return the symmetric weights of the edges between neighbours, from 0 to 1."""
    count, k = rows.shape
    others = distances[:, 1:]
    closest = np.where(others > 0, others, others.max(axis=1, keepdims=True)).min(axis=1)
    beyond = np.maximum(others - closest[:, None], 0)
    # Each point's scale is found by bisection, so that its weights sum to log2(k).
    low, high = np.full((2, count, 1), [[[-20.0]], [[5.0]]], np.float32)
    for _ in range(24):
        middle = (low + high) / 2
        weights = np.exp(-beyond / np.exp(middle))
        is_wide = weights.sum(axis=1, keepdims=True) > np.log2(k)
        low, high = np.where(is_wide, low, middle), np.where(is_wide, middle, high)
    ends = np.repeat(np.arange(count), k - 1), rows[:, 1:].ravel()
    directed = sparse.csr_array((weights.ravel(), ends), shape=(count, count))
    return directed + directed.T - directed * directed.T


def curve(min_distance: float) -> tuple[float, float]:
    """Return a and b, with which 1 / (1 + a d^2b) starts to fall at `min_distance`."""
    lengths = np.linspace(0, 3, 300)
    wanted = np.exp(-np.maximum(lengths - min_distance, 0))
    (a, b), _ = optimize.curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), lengths, wanted)
    return float(a), float(b)


def _as_complex(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return (x + 1j * y).astype(np.complex64)
