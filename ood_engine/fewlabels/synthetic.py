"""Four types of anomaly, made up to go with a table's normal rows (as in ADBench)."""

from functools import cached_property

import numpy as np
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import minmax_scale

TYPES = ("local", "global", "clustered", "dependency")
_FACTOR = 5


class Synthesiser:
    """Draws normal rows and anomalies from models that are fitted to a table's normal rows."""

    def __init__(self, normal: np.ndarray) -> None:
        # From 0 to 1, because scaling the means of centred rows would not move them.
        self._normal = minmax_scale(normal)

    def sample(
        self, kind: str, normals: int, anomalies: int, seed: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the drawn rows, and for each whether it is an anomaly."""
        rng = np.random.default_rng(seed)
        if kind == "dependency":
            inliers, outliers = self._from_copula(normals, rng), self._independent(anomalies, rng)
        else:
            inliers = self._from_mixture(normals, rng)
            if kind == "global":
                low, high = 1.1 * inliers.min(axis=0), 1.1 * inliers.max(axis=0)
                outliers = low + (high - low) * rng.random((anomalies, inliers.shape[1]))
            else:
                scaled = {"local": "covariances", "clustered": "means"}[kind]
                outliers = self._from_mixture(anomalies, rng, **{scaled: _FACTOR})
        return np.vstack([inliers, outliers]), np.arange(normals + anomalies) >= normals

    @cached_property
    def _mixture(self) -> GaussianMixture:
        sizes = range(1, min(9, len(np.unique(self._normal, axis=0))) + 1)
        fitted = (GaussianMixture(size, random_state=0).fit(self._normal) for size in sizes)
        return min(fitted, key=lambda mixture: mixture.bic(self._normal))

    def _from_mixture(
        self, count: int, rng: np.random.Generator, means: float = 1, covariances: float = 1
    ) -> np.ndarray:
        mixture = self._mixture
        counts = rng.multinomial(count, mixture.weights_)
        parts = zip(means * mixture.means_, covariances * mixture.covariances_, counts, strict=True)
        return rng.permutation(np.vstack([rng.multivariate_normal(*part) for part in parts]))

    def _from_copula(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw from a Gaussian copula, which keeps the marginals and the rank correlations."""
        normal = special.ndtri(stats.rankdata(self._normal, axis=0) / (len(self._normal) + 1))
        covariance = np.cov(normal, rowvar=False) + 1e-9 * np.eye(normal.shape[1])
        drawn = rng.multivariate_normal(np.zeros(len(covariance)), covariance, count)
        shares = special.ndtr(drawn / np.sqrt(covariance.diagonal()))
        columns = zip(self._normal.T, shares.T, strict=True)
        return np.column_stack([np.quantile(column, share) for column, share in columns])

    def _independent(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw each column separately from its kernel density, with Scott's bandwidth."""
        rows, width = self._normal.shape
        picked = np.take_along_axis(self._normal, rng.integers(rows, size=(count, width)), axis=0)
        return picked + rng.normal(size=picked.shape) * self._normal.std(axis=0) * rows**-0.2
