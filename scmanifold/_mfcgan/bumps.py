"""Smooth functions over a cloud of points."""

from dataclasses import dataclass

import numpy as np

from .._geometry.regions import find_regions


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
