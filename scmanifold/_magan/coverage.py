"""Where in the joint embedding one side has counterparts on the other."""

from dataclasses import dataclass

import numpy as np
import torch

from .._geometry.neighbors import nearest
from .._geometry.sketch import uniform_rows

N_POINTS = 1000


@dataclass(frozen=True)
class Coverage:
    """Some cells of a side, with their support. It speaks for any other cells that share the embedding."""

    points: np.ndarray
    support: np.ndarray

    def __call__(self, points: np.ndarray, device: torch.device | str = "cpu") -> np.ndarray:
        return self.support[nearest(points, self.points, 5, device=device).indices].mean(1)


def sample_coverage(points: np.ndarray, support: np.ndarray, rows: np.ndarray) -> Coverage:
    """`rows` are a sketch, in which rare populations are common."""
    rows = rows[uniform_rows(len(rows), N_POINTS, np.random.default_rng(0))]
    return Coverage(points[rows].astype(np.float32), support[rows])
