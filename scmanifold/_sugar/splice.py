"""Turning new points into cells with thousands of sparse features.

A weighted sum of cells is denser and smoother than any real cell. So each feature of a new cell is taken whole from
one of a few real neighbours, its donors, and the donors are chosen so that the cell lands on its coordinates.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .._geometry.arrays import Block, dense, slices
from .._geometry.reduction import Reduction

N_DONORS = 7
BOLDNESS = 2.3  # chances stop at 1, and only part of a swap leads to the target
PARENT_SHARE = 0.3  # of the features, before steering
DEPTH_TOLERANCE = 0.3  # in log depth
CACHE_ENTRIES = 2**16


def choose_donors(neighbors: np.ndarray, depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each new cell's parent, then a random few of its neighbours, preferring those sequenced as deeply."""
    logged = np.log(np.maximum(depths, 1), dtype=np.float32)[neighbors]
    cost = (logged - logged[:, :1]) ** 2 / (2 * DEPTH_TOLERANCE**2) - rng.gumbel(size=logged.shape)
    cost[:, 0] = -np.inf
    return np.take_along_axis(neighbors, cost.argsort(1)[:, :N_DONORS], axis=1)


def donor_shares(n_donors: int) -> np.ndarray:
    return np.r_[PARENT_SHARE, np.full(n_donors - 1, (1 - PARENT_SHARE) / (n_donors - 1))]


class Draws:
    """Rows of random numbers cut from one long tape, which is much faster than drawing each."""

    def __init__(self, tape: np.ndarray, width: int, rng: np.random.Generator) -> None:
        self.windows, self.rng = sliding_window_view(tape, width), rng

    def __call__(self, n_rows: int) -> np.ndarray:
        return self.windows[self.rng.integers(len(self.windows), size=n_rows)]


@dataclass(frozen=True)
class Splicer:
    reduction: Reduction  # unscaled
    starts: Draws
    uniforms: Draws

    @classmethod
    def create(cls, reduction: Reduction, n_donors: int, n_features: int, rng: np.random.Generator) -> "Splicer":
        length = n_features + 2**18
        starts = rng.choice(n_donors, length, p=donor_shares(n_donors)).astype(np.uint8)
        return cls(
            reduction, Draws(starts, n_features, rng), Draws(rng.random(length, np.float32), len(reduction.mean), rng)
        )

    def __call__(self, values: Block, donors: np.ndarray, targets: np.ndarray, steered: np.ndarray) -> np.ndarray:
        """For each new cell and feature, the column of `donors` that gives its value.

        `donors` are rows of `values`, which holds the reduction's features; `steered` are their places in the result.
        """
        choice = self.starts(len(donors))
        chosen = choice[:, steered]
        for rows in slices(len(donors), max(16, CACHE_ENTRIES // len(steered))):
            offered = dense(values[donors[rows].T.ravel()]).reshape(donors.shape[1], -1, len(steered))
            self._steer(offered, chosen[rows], targets[rows])
        choice[:, steered] = chosen
        return choice

    def _steer(self, offered: np.ndarray, choice: np.ndarray, targets: np.ndarray) -> None:
        """Offer each donor in turn, and take its value where that leads towards the target.

        A swap is made with a chance proportional to its gain, scaled so that the expected move closes the gap.
        """
        components = self.reduction.components
        current = np.zeros_like(offered[0])
        for donor, values in enumerate(offered):
            current += values * (choice == donor)
        aim = targets + self.reduction.mean @ components
        for donor in reversed(range(len(offered))):
            gap = aim - current @ components
            change = offered[donor] - current
            gain = gap @ components.T
            gain *= change
            np.maximum(gain, 0, out=gain)
            reach = np.einsum("ij,ij->i", gain, gain) / (np.einsum("ij,ij->i", gap, gap) + np.float32(1e-20))
            swap = gain > self.uniforms(len(gain)) * (reach[:, None] / BOLDNESS)
            change *= swap
            current += change
            choice += swap * (np.uint8(donor) - choice)
