"""Turning new points into cells with thousands of sparse features.

A weighted sum of cells is denser and smoother than any real cell. So each feature of a new cell is taken whole from
one of a few real neighbours, its donors, and the donors are chosen so that the cell lands on its coordinates.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.lib.stride_tricks import sliding_window_view

from .._geometry.arrays import Block, columns_of, dense, slices
from .._geometry.blocks import map_blocks
from .._geometry.reduction import Reduction

N_DONORS = 7
BOLDNESS = 2.3  # chances stop at 1, and only part of a swap leads to the target
PARENT_SHARE = 0.3  # of the features, before steering
DEPTH_TOLERANCE = 0.3  # in log depth
MAX_STEERED = 2048  # features
CACHE_ENTRIES = 2**16
TAPE = 2**18  # places at which a run of random numbers may start


def choose_donors(neighbors: np.ndarray, depths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each new cell's parent, then a random few of its neighbours, preferring those sequenced as deeply."""
    logged = np.log(np.maximum(depths, 1), dtype=np.float32)[neighbors]
    cost = (logged - logged[:, :1]) ** 2 / (2 * DEPTH_TOLERANCE**2) - rng.gumbel(size=logged.shape)
    cost[:, 0] = -np.inf
    return np.take_along_axis(neighbors, cost.argsort(1)[:, :N_DONORS], axis=1)


def donor_shares(n_donors: int) -> np.ndarray:
    return np.r_[PARENT_SHARE, np.full(n_donors - 1, (1 - PARENT_SHARE) / (n_donors - 1))]


def gather(values: Block, donors: np.ndarray, choice: np.ndarray) -> Block:
    """For each new cell and feature, the value of the chosen donor. Sparse rows are not sorted."""
    if not sp.issparse(values):
        return values[np.take_along_axis(donors, choice, axis=1), np.arange(values.shape[1])]
    n_new, n_donors = donors.shape
    offered = values[donors.ravel()]
    lengths, starts = np.diff(offered.indptr), offered.indptr[::n_donors]
    places = np.repeat(np.arange(n_new) * choice.shape[1], np.diff(starts))
    places += offered.indices
    kept = np.flatnonzero(
        choice.take(places) == np.repeat(np.tile(np.arange(n_donors, dtype=np.uint8), n_new), lengths)
    )
    return sp.csr_matrix((offered.data[kept], offered.indices[kept], kept.searchsorted(starts)), shape=choice.shape)


class Features(NamedTuple):
    values: Block
    places: np.ndarray
    components: np.ndarray


def _stacked(blocks: list[Block], columns: np.ndarray) -> Block:
    parts = map_blocks(lambda block: columns_of(block, columns), blocks, "Donors")
    return sp.vstack(parts, "csr") if sp.issparse(parts[0]) else np.vstack(parts)


class Splicer:
    """Steers the features that weigh most in the (unscaled) reduction. The others keep the donor that they drew.

    `blocks` hold the reduction's features for all real cells; `places` are their columns among all `n_features`.
    Random numbers are cut from long tapes, which is much faster than drawing each.
    """

    def __init__(
        self,
        reduction: Reduction,
        blocks: list[Block],
        places: np.ndarray,
        n_donors: int,
        n_features: int,
        rng: np.random.Generator,
    ) -> None:
        ranked = np.argsort(-np.square(reduction.components).sum(1), kind="stable")
        self.steered, self.others = (
            Features(_stacked(blocks, part), places[part], reduction.components[part])
            for part in map(np.sort, np.split(ranked, [MAX_STEERED]))
        )
        self.origin = reduction.mean @ reduction.components
        tape = rng.choice(n_donors, TAPE + n_features, p=donor_shares(n_donors)).astype(np.uint8)
        self.starts, self.uniforms = sliding_window_view(tape, n_features), rng.random(TAPE + CACHE_ENTRIES, np.float32)

    def __call__(self, donors: np.ndarray, targets: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For each new cell and feature, the column of `donors` that gives its value."""
        choice, aims = self.starts[rng.integers(TAPE, size=len(donors))], targets + self.origin
        if len(self.others.places):
            aims -= gather(self.others.values, donors, choice.take(self.others.places, 1)) @ self.others.components
        values, places, _ = self.steered
        chosen = choice.take(places, 1)  # unlike indexing, this keeps rows contiguous
        for rows in slices(len(donors), CACHE_ENTRIES // len(places)):
            offered = dense(values[donors[rows].T.ravel()]).reshape(donors.shape[1], -1, len(places))
            self._steer(offered, chosen[rows], aims[rows], rng)
        choice[:, places] = chosen
        return choice

    def _steer(self, offered: np.ndarray, choice: np.ndarray, aim: np.ndarray, rng: np.random.Generator) -> None:
        """Offer each donor in turn, and take its value where that leads towards the target.

        A swap is made with a chance proportional to its gain, scaled so that the expected move closes the gap.
        """
        components = self.steered.components
        current = np.zeros_like(offered[0])
        for donor, values in enumerate(offered):
            current += values * (choice == donor)
        for donor in reversed(range(len(offered))):
            gap = aim - current @ components
            change = offered[donor] - current
            gain = gap @ components.T
            gain *= change
            np.maximum(gain, 0, out=gain)
            reach = np.einsum("ij,ij->i", gain, gain) / (np.einsum("ij,ij->i", gap, gap) + np.float32(1e-20))
            uniforms = self.uniforms[rng.integers(TAPE) :][: gain.size].reshape(gain.shape)
            swap = gain > uniforms * (reach[:, None] / BOLDNESS)
            change *= swap
            current += change
            choice += swap * (np.uint8(donor) - choice)
