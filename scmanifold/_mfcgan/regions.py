"""Cutting a cloud of points into regions, and smooth functions over them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._geometry.neighbors import nearest
from .._geometry.sketch import spread_out


def find_regions(
    points: np.ndarray, n_regions: int, rng: np.random.Generator, *, n_rounds: int = 8, min_size: int = 3
) -> tuple[np.ndarray, np.ndarray]:
    """Centres and labels by k-means. Its seeding gives a distant rare type a region of its own."""
    centres = points[spread_out(points, n_regions, rng)]
    for _ in range(n_rounds):
        members = one_hot(nearest(points, centres, 1).indices[:, 0], len(centres))
        sizes = np.asarray(members.sum(1)).ravel()
        kept = sizes >= min(min_size, sizes.max())
        centres = (members @ points)[kept] / sizes[kept, None]
    return centres, nearest(points, centres, 1).indices[:, 0]


def one_hot(labels: np.ndarray, n_labels: int) -> sp.csr_matrix:
    """Labels by points: multiplying by it sums the points of each label."""
    return sp.csr_matrix((np.ones(len(labels), np.float32), (labels, np.arange(len(labels)))), (n_labels, len(labels)))


@dataclass(frozen=True)
class Bumps:
    """Gaussian bumps at landmarks, scaled to sum to one at every point."""

    landmarks: np.ndarray
    width: float  # squared

    def __call__(self, points: np.ndarray) -> np.ndarray:
        logits = (2 * points @ self.landmarks.T - np.square(self.landmarks).sum(1)) / self.width
        bumps = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -30))
        return bumps / bumps.sum(1, keepdims=True)


def fit_bumps(points: np.ndarray, n_landmarks: int, reach: float, rng: np.random.Generator) -> Bumps:
    """`reach` is the squared width, in squared distances from a point to its landmark."""
    landmarks, labels = find_regions(points, min(n_landmarks, max(2, len(points) // 10)), rng, n_rounds=4)
    gaps = np.square(points - landmarks[labels]).sum(1)
    return Bumps(landmarks, reach * float(max(np.median(gaps), 0.1 * gaps.mean(), 1e-4 * points.var(0).sum(), 1e-12)))


def smooth_functions(bumps: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Functions `(bumps - mean) @ mixing` that are orthonormal under the weights `sizes`, and each one's smoothness.

    Dividing a bump by the root of its mass ranks a rare type's own function with those of the common types.
    """
    mean = sizes @ bumps / sizes.sum()
    scaling = 1 / np.sqrt(bumps.sum(0, dtype=np.float64) + 1e-6)
    weighted = (bumps - mean) * np.sqrt(sizes)[:, None] * scaling
    smoothness, vectors = (x[..., ::-1] for x in np.linalg.eigh(weighted.T @ weighted))
    kept = smoothness > max(1e-7 * smoothness[0], 1e-10)
    mixing = scaling[:, None] * vectors[:, kept] / np.sqrt(smoothness[kept])
    return mean, mixing.astype(np.float32), smoothness[kept]
