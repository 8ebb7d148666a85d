"""Simulated doublets, which show where real ones would lie."""

import numpy as np

from ..._geometry.arrays import dense, slices
from ..._geometry.blocks import map_blocks
from ..cells import Cells
from ..matrix import block_rows
from ..scales import MAX_TRANSFORMED
from .molecules import Molecules
from .space import Space

MIN_FEATURES = 8  # with fewer, sums of cells are found everywhere
PER_CELL = 0.3
MIN_DOUBLETS = 5000


def simulate_doublets(
    cells: Cells, molecules: Molecules | None, space: Space, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray | None]:
    """Coordinates of the sums of random pairs of cells; and for counts, the depths of the cells and then the sums.

    There are none unless the values are amounts, or look like their logarithms or arcsinh.
    """
    sample, transformed = cells.raw(cells.real[:: max(1, len(cells.real) // 200)]), cells.units.scale == "transformed"
    if sample.shape[1] < MIN_FEATURES or (transformed and (sample.min() < -1 or sample.max() > MAX_TRANSFORMED)):
        return space.points[:0], None
    n_doublets = int(np.clip(MIN_DOUBLETS, PER_CELL * len(cells.real), len(cells.real)))
    pairs = cells.real[rng.integers(len(cells.real), size=(2, n_doublets))]

    def place(rows: slice) -> np.ndarray:
        first, second = (cells.raw(side[rows]) for side in pairs)
        if molecules is not None:
            summed = cells.units.forward(molecules.pooled(first, second, pairs[:, rows]))
        elif transformed:
            first, second = (np.minimum(dense(side), MAX_TRANSFORMED) for side in (first, second))
            summed = np.arcsinh(np.sinh(first) + np.sinh(second))
        else:
            summed = cells.units.forward(first + second)
        return space.reduction(summed)

    found = map_blocks(place, slices(n_doublets, block_rows(sample.shape[1])), "Doublets")
    depths = None if molecules is None else np.r_[molecules.depths[cells.real], molecules.depths[pairs].sum(0)]
    return np.vstack(found), depths
