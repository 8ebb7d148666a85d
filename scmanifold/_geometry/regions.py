"""Cutting a cloud of points into regions."""

import numpy as np
import scipy.sparse as sp

from .neighbors import nearest
from .sketch import spread_out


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
