"""Principal components of the most variable features."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .arrays import Block, columns_of, dense, moments, steady_product, with_data

CLIP = 10.0  # standard deviations
MAX_FEATURES = 2000
MAX_EXACT_FEATURES = 300


@dataclass(frozen=True)
class Reduction:
    """Select `features`, centre, divide by `spread`, clip at `clip`, and project on `components`."""

    features: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    clip: float
    components: np.ndarray  # features by components
    variances: np.ndarray

    def __call__(self, values: Block) -> np.ndarray:
        return self.project(self.select(values))

    def select(self, values: Block) -> Block:
        return columns_of(values, self.features) if len(self.features) < values.shape[1] else values

    def project(self, values: Block) -> np.ndarray:
        """From the selected features alone."""
        if not sp.issparse(values):
            return steady_product(np.clip((values - self.mean) / self.spread, -self.clip, self.clip), self.components)
        loadings = self.components / self.spread[:, None]
        if self.clip < np.inf:
            ceiling = self.mean + self.clip * self.spread
            values = with_data(values, np.minimum(values.data, ceiling.take(values.indices)))
        return values @ loadings - self.mean @ loadings


def fit_reduction(
    values: Block,
    n_components: int,
    rng: np.random.Generator,
    *,
    standardize: bool = True,
    features: np.ndarray | None = None,
) -> Reduction:
    """Fit on a sketch. Without `standardize`, distances keep the units of `values` and nothing is clipped."""
    mean, variance = moments(values)
    features = np.sort(most_variable(mean, variance, MAX_FEATURES) if features is None else features)
    spread = standard_deviation(mean, variance)[features] if standardize else np.ones(len(features), np.float32)
    mean, clip = mean[features].astype(np.float32), CLIP if standardize else np.inf
    scaled = dense(values[:, features]) - mean
    scaled /= spread
    np.clip(scaled, -clip, clip, out=scaled)
    n_components = min(n_components, *scaled.shape)
    if len(features) <= MAX_EXACT_FEATURES:
        squares, vectors = np.linalg.eigh((scaled.T @ scaled).astype(np.float64))
        squares, vectors = squares[::-1][:n_components], vectors[:, ::-1][:, :n_components]
    else:
        squares, vectors = leading_axes(scaled, n_components, 4, rng)
    variances = np.maximum(squares, 0) / len(scaled)
    return Reduction(features, mean, spread, clip, vectors.astype(np.float32), variances.astype(np.float32))


def leading_axes(
    values: np.ndarray, n_axes: int, n_rounds: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Squared singular values, and features by axes, by subspace iteration (Halko, Martinsson and Tropp 2011).

    One QR for each pair of products is enough for float32.
    """
    basis = np.random.default_rng(rng.integers(2**31)).standard_normal((values.shape[1], n_axes + 10), np.float32)
    for _ in range(n_rounds):
        basis = np.linalg.qr(((values @ basis).T @ values).T)[0]
    axes, singular, _ = np.linalg.svd((np.linalg.qr(values @ basis)[0].T @ values).T, full_matrices=False)
    return singular[:n_axes] ** 2, axes[:, :n_axes]


def standard_deviation(mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Safe to divide by: 1 for a feature that is constant up to rounding."""
    return np.where(variance > 1e-12 * mean**2, np.sqrt(variance), 1).astype(np.float32)


def most_variable(mean: np.ndarray, variance: np.ndarray, n_features: int) -> np.ndarray:
    """Positions of the features whose variance most exceeds that of features with a like mean, best first."""
    varying = np.flatnonzero(variance > 1e-12 * mean**2)
    if not len(varying):
        return np.arange(min(len(mean), n_features))
    excess = variance[varying].copy()
    if len(varying) > MAX_FEATURES:
        for members in np.array_split(np.argsort(mean[varying], kind="stable"), len(varying) // 200):
            excess[members] -= np.median(excess[members])
        excess /= np.sqrt(variance[varying])
    return varying[np.argsort(-excess, kind="stable")[:n_features]]
