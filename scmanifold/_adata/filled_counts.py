"""New cells' values in matrices of counts, and of whatever was computed from them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from .._geometry.arrays import Block, row_sums, slices, with_data
from .._sugar.plan import Generation
from .._sugar.splice import Splicer, choose_donors, donor_shares
from .._training.loop import progress
from .cells import Cells
from .filled_matrices import Matrix
from .filled_space import Space
from .matrix import block_rows


@dataclass(frozen=True)
class Molecules:
    """How a matrix follows from whole counts: each is multiplied by its cell's step, and perhaps logged."""

    steps: np.ndarray | None  # None for the counts themselves
    logged: bool
    depths: np.ndarray

    def counts(self, data: np.ndarray, cells: np.ndarray) -> np.ndarray:
        data = data.astype(np.float32, copy=False)
        return data if self.steps is None else np.rint((np.expm1(data) if self.logged else data) / self.steps[cells])


def find_molecules(values: Block) -> Molecules | None:
    sample = sp.csr_matrix(values[:: max(1, values.shape[0] // 100)], dtype=np.float32)
    if not sample.nnz or not (sample.data.min() >= 0 and 1 != sample.data.max() < np.inf):
        return None
    if np.all(sample.data % 1 == 0):
        return Molecules(None, False, row_sums(values).astype(np.float32))
    for logged in (True, False)[bool(sample.data.max() > 30) :]:

        def steps(block):
            block = sp.csr_matrix(block, dtype=np.float32)
            data = np.expm1(block.data) if logged else block.data
            out = np.ones(block.shape[0], np.float32)
            full = np.diff(block.indptr) > 0
            out[full] = np.minimum.reduceat(data, block.indptr[:-1][full])
            return out, with_data(block, data / np.repeat(out, np.diff(block.indptr)))

        c = steps(sample)[1].data
        if np.mean(np.abs(c - np.rint(c)) < 0.01) > 0.95:
            s, c = steps(values)
            return Molecules(s, logged, row_sums(c))
    return None


def splice_matrices(
    matrices: list[Matrix],
    molecules: list[Molecules | None],
    cells: Cells,
    space: Space,
    generation: Generation,
    rng: np.random.Generator,
) -> list[list[Block]]:
    """Take each feature from the same donor in every matrix, bring counts to one depth, and normalise them anew."""
    counted = [index for index, found in enumerate(molecules) if found is not None]
    lead = max(counted, key=lambda index: molecules[index].depths.sum(), default=0)  # the one with all the molecules
    depths = np.maximum(found.depths, 1) if (found := molecules[lead]) else np.ones(cells.n_cells, np.float32)
    donors = choose_donors(cells.real.astype(np.int32)[generation.neighbors()], depths, rng)
    targets = generation(space.points)
    width = 1 + max(matrix.features.max() for matrix in matrices)
    splicer = Splicer.create(space.reduction, donors.shape[1], width, rng)
    features = space.reduction.features
    blocks = [cells.values(rows)[:, features] for rows in slices(cells.n_cells, block_rows(width))]
    seen = sp.vstack(blocks, "csr") if sp.issparse(blocks[0]) else np.vstack(blocks)
    del blocks

    results: list[list[Block]] = [[] for _ in matrices]
    for rows in progress(list(slices(len(donors), max(1, block_rows(width) // 8))), "New cells"):
        givers = donors[rows]
        choice = splicer(seen, givers, targets[rows], cells.features[features])
        depth = np.exp(np.log(depths[givers]) @ donor_shares(givers.shape[1]))
        ratios = (depth[:, None] / depths[givers]).astype(np.float32)
        for index in sorted(range(len(matrices)), key=lambda index: index != lead):
            matrix, found = matrices[index], molecules[index]
            own = choice[:, : matrix.shape[1]] if matrix.slot[0] != "raw" else choice[:, matrix.features]
            block = _gather(matrix.values, givers, own)
            if found is not None:
                block = _at_one_depth(sp.csr_matrix(block), found, givers, own, ratios)
                if index == lead:
                    shrink = depths[givers[:, 0]] / np.maximum(row_sums(block), 1)
                if found.steps is not None:
                    block.data *= np.repeat(found.steps[givers[:, 0]] * shrink, np.diff(block.indptr))
                    block.data = np.log1p(block.data) if found.logged else block.data
            results[index].append(block)
    return results


def _gather(values: Block, donors: np.ndarray, choice: np.ndarray) -> Block:
    """For each new cell and feature, the value of the chosen donor."""
    if not sp.issparse(values):
        return values[np.take_along_axis(donors, choice, axis=1), np.arange(values.shape[1])]
    n_new, n_donors = donors.shape
    offered = values[donors.ravel()]
    lengths, starts = np.diff(offered.indptr), offered.indptr[::n_donors]
    places = np.repeat(np.arange(n_new) * choice.shape[1], np.diff(starts)) + offered.indices
    kept = np.flatnonzero(
        choice.take(places) == np.repeat(np.tile(np.arange(n_donors, dtype=np.uint8), n_new), lengths)
    )
    block = sp.csr_matrix((offered.data[kept], offered.indices[kept], kept.searchsorted(starts)), shape=choice.shape)
    block.sum_duplicates()
    block.eliminate_zeros()
    return block


def _at_one_depth(
    block: sp.csr_matrix, molecules: Molecules, donors: np.ndarray, choice: np.ndarray, ratios: np.ndarray
) -> sp.csr_matrix:
    """Counts scaled from their donor's depth to the new cell's. A detected gene stays so, as in the other matrices."""
    rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    slots = choice[rows, block.indices]
    counts = np.maximum(np.rint(molecules.counts(block.data, donors[rows, slots]) * ratios[rows, slots]), 1)
    if block.dtype.kind in "iu":
        np.minimum(counts, np.iinfo(block.dtype).max, out=counts)
    return with_data(block, counts)
