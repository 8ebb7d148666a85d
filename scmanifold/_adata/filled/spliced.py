"""New cells' values in matrices of counts, and of whatever was computed from them."""

import numpy as np
import scipy.sparse as sp

from ..._geometry.arrays import Block, row_sums, slices, with_data
from ..._geometry.blocks import map_blocks
from ..._sugar.plan import Generation
from ..._sugar.splice import Splicer, choose_donors, donor_shares, gather
from ..cells import Cells
from ..matrix import block_rows
from .matrices import Matrix
from .molecules import Molecules
from .scaled import find_scalings
from .space import Space


def splice_matrices(
    matrices: list[Matrix],
    molecules: list[Molecules | None],
    cells: Cells,
    space: Space,
    generation: Generation,
    rng: np.random.Generator,
) -> list[list[Block]]:
    """Take each feature from the same donor in every matrix, bring counts to one depth, and normalise them anew."""
    depths_in = [np.zeros(1) if found is None else found.depths for found in molecules]
    lead = int(np.argmax([depths.sum() for depths in depths_in]))  # the matrix with all the molecules
    depths = depths_in[lead] if any(molecules) else np.ones(cells.n_cells, np.float32)
    donors = choose_donors(cells.real.astype(np.int32)[generation.neighbors()], depths, rng)
    targets = generation(space.points)
    width = 1 + max(matrix.features.max() for matrix in matrices)
    reduction, parts = space.reduction, slices(cells.n_cells, block_rows(width))
    seen = map_blocks(lambda rows: reduction.select(cells.values(rows)), parts, "Donors")
    splicer = Splicer(reduction, seen, cells.features[reduction.features], donors.shape[1], width, rng)
    del seen

    scalings = find_scalings(matrices, molecules, cells.real)
    seed = rng.integers(2**63)

    def splice(rows: slice) -> dict[int, Block]:
        givers, results = donors[rows], {}
        choice = splicer(givers, targets[rows], np.random.default_rng([seed, rows.start]))
        depth = np.exp(np.log(depths[givers]) @ donor_shares(givers.shape[1]))
        ratios = (depth[:, None] / depths[givers]).astype(np.float32)
        for index in sorted(range(len(matrices)), key=lambda index: index != lead):
            matrix, found = matrices[index], molecules[index]
            own = choice[:, : matrix.shape[1]] if matrix.slot[0] != "raw" else choice.take(matrix.features, 1)
            block = _tidy(gather(matrix.values, givers, own))
            if found is not None:
                block = block.astype(np.float32) if block.dtype.kind == "f" else block  # SciPy has no float16
                block = _at_one_depth(sp.csr_matrix(block), found, givers, own, ratios)
                if index == lead:
                    shrink = depths[givers[:, 0]] / np.maximum(row_sums(block), 1)
                block = found.restore(block, found.steps[givers[:, 0]] * shrink)
            results[index] = block
        for scaling in scalings:
            scaling.apply(results[scaling.source], results[scaling.target])
        return results

    spliced = map_blocks(splice, slices(len(donors), max(1, block_rows(width) // 8)), "New cells")
    return [[results[index] for results in spliced] for index in range(len(matrices))]


def _tidy(block: Block) -> Block:
    if sp.issparse(block):
        block = block.tocsc().tocsr()  # sorts each row, in linear time
        block.sum_duplicates()
        block.eliminate_zeros()
    return block


def _at_one_depth(
    block: sp.csr_matrix, molecules: Molecules, donors: np.ndarray, choice: np.ndarray, ratios: np.ndarray
) -> sp.csr_matrix:
    """Counts scaled from their donor's depth to the new cell's. A detected gene stays so, as in the other matrices."""
    rows = np.repeat(np.arange(block.shape[0]), np.diff(block.indptr))
    slots = rows * donors.shape[1] + choice.take(rows * choice.shape[1] + block.indices)  # flat indices are faster
    counts = np.rint(molecules.counts(block.data.astype(np.float32), donors.take(slots)))
    counts = np.maximum(np.rint(counts * ratios.take(slots)), 1)
    if block.dtype.kind in "iu":
        np.minimum(counts, np.iinfo(block.dtype).max, out=counts)
    return with_data(block, counts)
