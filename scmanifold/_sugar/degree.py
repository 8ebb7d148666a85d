"""How densely the manifold is sampled around each point."""

from dataclasses import dataclass

import numpy as np
import torch

from .._geometry.arrays import slices
from .._geometry.kernels import choose_bandwidth, kernel_sums
from .._geometry.sketch import sketch
from .graph import neighbor_mean
from .recipe import Recipe

N_LANDMARKS = 1500
N_SMOOTHING = 10
STEPS = 1
WH = 0.5
WI = 1


@dataclass(frozen=True)
class Density:
    points: np.ndarray  # where it was measured
    bandwidth: np.ndarray
    degree: np.ndarray  # 1 for a point on its own


def signal_weights(variances: np.ndarray, n_features: int) -> np.ndarray:
    """Factors that mute the principal components which hold only noise, and bring the others closer in size.

    Where components were discarded, the last one kept shows the level of the noise.
    """
    if len(variances) >= n_features or not 0 < variances[-1] < variances[0] / 2:
        return np.ones(len(variances), np.float32)
    return ((1 - WI * variances[-1] / variances) * (variances[0] / variances) ** (WH / 2)).astype(np.float32)


def measure_density(
    points: np.ndarray,
    neighbors: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
    device: torch.device | str,
    floor: float = 0,
) -> Density:
    """The sum of each point's affinities to all points: exact up to 1,500, and from weighted landmarks beyond."""
    if recipe.smooth:
        for _ in range(STEPS):
            points = neighbor_mean(points, neighbors[:, : min(N_SMOOTHING, 1 + len(points) // 4)])
    landmarks = sketch(points, N_LANDMARKS, rng)
    bandwidth = np.maximum(choose_bandwidth(recipe.bandwidth, points, landmarks, device), np.float32(floor))
    sums = kernel_sums(points, points[landmarks.rows], landmarks.weights, bandwidth, recipe.decay, device)
    sums[landmarks.rows] -= landmarks.weights  # a point counts itself once, whether or not it is a landmark
    return Density(points, bandwidth, 1 + np.maximum(sums, 0))


def dilution(density: Density, neighbors: np.ndarray) -> np.ndarray:
    """det(I + S / (2 bandwidth^2))^(1/2): how many points drawn with local covariance S add 1 to their parent's degree.

    The determinant is taken on the neighbours' Gram matrix, which has the eigenvalues of S.
    """
    k = neighbors.shape[1]
    result = np.empty(len(neighbors))
    for rows in slices(len(result), max(1, 2**16 // k)):
        local = density.points[neighbors[rows]].astype(np.float64)
        local -= local.mean(1, keepdims=True)
        gram = local @ local.transpose(0, 2, 1) / (2 * (k - 1) * density.bandwidth[rows, None, None] ** 2)
        result[rows] = np.linalg.slogdet(np.eye(k) + gram)[1] / 2
    return np.exp(result)
