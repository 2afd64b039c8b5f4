"""Chooses the images that are most worth marking next."""

import numpy as np

from ood_engine.stats.batch_tests import unit

_POOL = 1000


def most_useful(
    features: np.ndarray,
    p_values: np.ndarray,
    open_rows: np.ndarray,
    marked: np.ndarray,
    count: int,
) -> np.ndarray:
    """Return `count` of `open_rows` that each resemble many suspicious, unmarked images.

    The top of the ranking is a poor choice: it is often one scene, and is flagged already.
    This is greedy facility location, weighted by suspicion.
    """
    pool = open_rows[np.argsort(p_values[open_rows], kind="stable")]
    if len(pool) > _POOL:  # all of the most suspicious, and ever fewer of the rest
        pool = pool[np.unique((np.linspace(0, 1, _POOL) ** 2 * (len(pool) - 1)).astype(int))]
    if not len(pool):
        return pool
    centre = features[pool].mean(axis=0)
    points = unit(features[pool] - centre)
    covered = (points @ unit(features[marked] - centre).T).max(axis=1, initial=0)
    weights = -np.log(p_values[pool].clip(0.02, 0.99)).astype(np.float32)
    similarities = points @ points.T
    chosen: list[int] = []
    scratch = np.empty_like(similarities)
    for _ in range(min(count, len(pool))):
        # einsum, as the threads of a matrix product would spin on after it.
        cover = np.einsum("ij,j->i", np.maximum(similarities, covered, out=scratch), weights)
        cover[chosen] = -1
        chosen.append(int(cover.argmax()))
        covered = np.maximum(covered, similarities[chosen[-1]])
    return pool[chosen]
