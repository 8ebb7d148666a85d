"""Intrinsic dimension from the spectra of neighbourhoods, at the scale where it shows best.

Small neighbourhoods see only noise and large ones see curvature (Little, Maggioni and Rosasco 2017).
"""

from dataclasses import dataclass

import numpy as np
import torch

from .arrays import slices
from .neighbors import nearest
from .sketch import uniform_rows

REFERENCE_SIZE = 5000
N_PROBES = 128
CLEAR_GAP = 3.5  # ratio of successive variances
MIN_SHARE = 0.15  # of the largest variance, for a direction to count
NEIGHBORS_WITHOUT_GAP = 100


@dataclass(frozen=True)
class Gap:
    """The largest drop in the typical neighbourhood's variances: after `n_dims` of them, by the factor `ratio`."""

    n_dims: int
    ratio: float
    n_neighbors: int
    middle: float  # a variance inside the gap, as a share of the largest

    @property
    def is_clear(self) -> bool:
        return self.ratio > CLEAR_GAP


def find_gap(points: np.ndarray, rng: np.random.Generator, device: torch.device | str = "cpu") -> Gap:
    """`n_neighbors` refers to a sample of at most `REFERENCE_SIZE` points."""
    points = points[uniform_rows(len(points), REFERENCE_SIZE, rng)]
    largest = min(len(points), max(len(points) // 10, min(len(points) // 6, 100), 5))
    best = Gap(1, 1.0, largest, 0.0)
    if points.shape[1] == 1:
        return best
    near = nearest(points[uniform_rows(len(points), N_PROBES, rng)], points, largest, device=device).indices
    for n_neighbors in np.unique(np.geomspace(min(16, largest), largest, 7).round().astype(int)):
        shares = np.median(_variance_shares(points[near[:, :n_neighbors]]), 0)[: n_neighbors // 4 + 1]
        ratios = shares[:-1] / (shares[1:] + 0.02)  # the floor keeps a drop between two tiny variances from winning
        if len(ratios) and ratios.max() > best.ratio:
            n_dims = int(ratios.argmax()) + 1
            best = Gap(
                n_dims, float(ratios.max()), int(n_neighbors), float(np.sqrt(shares[n_dims - 1] * shares[n_dims]))
            )
    return best


def local_dimension(points: np.ndarray, rng: np.random.Generator, device: torch.device | str = "cpu") -> np.ndarray:
    """How many directions stand out around each point. Pass at most `REFERENCE_SIZE` points."""
    gap = find_gap(points, rng, device)
    n_neighbors = gap.n_neighbors if gap.is_clear else min(NEIGHBORS_WITHOUT_GAP, max(len(points) // 2, 5))
    near = nearest(points, points, n_neighbors, device=device).indices
    shares = np.vstack([_variance_shares(points[near[rows]]) for rows in slices(len(points), 256)])
    floor = np.full((len(points), 1), max(MIN_SHARE, gap.middle * gap.is_clear))
    width = points.shape[1]
    if not gap.is_clear and 10 <= width < n_neighbors:  # noise fills all directions, and spreads its variances this far
        floor = np.maximum(floor, np.median(shares, 1, keepdims=True) * (1 + np.sqrt(width / n_neighbors)) ** 2)
    return np.maximum((shares > floor).sum(1), shares[:, 0] > 0)


def _variance_shares(neighbourhoods: np.ndarray) -> np.ndarray:
    """Each neighbourhood's principal variances, falling, over its largest."""
    offsets = neighbourhoods - neighbourhoods[:, :1]  # exactly zero for identical points
    offsets -= offsets.mean(1, keepdims=True)
    other = offsets.transpose(0, 2, 1)
    variances = np.linalg.eigvalsh(other @ offsets if offsets.shape[1] > offsets.shape[2] else offsets @ other)[:, ::-1]
    return np.maximum(variances, 0) / np.maximum(variances[:, :1], 1e-30)
