"""Which of an object's matrices hold counts, or values normalised from them."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from ..._geometry.arrays import Block, row_sums, rows_of, slices, with_data
from ..counts import Counting, find_counting
from ..matrix import Columns, block_rows

MIN_FEATURES = 10


@dataclass(frozen=True)
class Molecules:
    counting: Counting
    steps: np.ndarray  # what one molecule is worth in each cell, before any logarithm
    depths: np.ndarray

    def counts(self, data: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The molecules behind values of those cells."""
        base = self.counting.log_base
        return (np.expm1(data * base) if base else data) / self.steps[cells]

    def restore(self, counts: sp.csr_matrix, steps: np.ndarray) -> sp.csr_matrix:
        """Counts in the matrix's units, given each row's step."""
        data = self.counting.restore(counts.data[:, None], np.repeat(steps, np.diff(counts.indptr)))
        return with_data(counts, data.ravel())

    def pooled(self, first: Block, second: Block, pairs: np.ndarray) -> Block:
        """The molecules of two cells as one, in the matrix's units."""
        counts = self.counting.recover(first)[0] + self.counting.recover(second)[0]
        steps = 1 / (1 / self.steps[pairs]).sum(0)
        return self.restore(counts, steps) if sp.issparse(counts) else self.counting.restore(counts, steps)


def find_molecules(values: Block, scale: str | None = None) -> Molecules | None:
    """How `values` follow from whole counts, if they do. Without a `scale`, any reading is tried."""
    as_float = Columns(np.arange(values.shape[1]), sparse=sp.issparse(values))
    sample = sp.csr_matrix(as_float(values[:: max(1, values.shape[0] // 200)]))
    data = sample.data
    if not len(data) or not (data.min() >= 0 and data.max() < np.inf) or np.ptp(data) == 0:
        return None
    whole = bool(np.all(data % 1 == 0))
    if scale != "counts" and (values.shape[1] < MIN_FEATURES or (scale is not None and whole)):
        return None
    counting = find_counting(sample, scale or "counts")
    if counting == Counting(0, 0) and not whole:  # estimated counts, or logarithms
        counting = None if scale else find_counting(sample, "transformed")
    if counting is None:
        return None
    steps, depths = np.empty((2, values.shape[0]), np.float32)
    for rows in slices(len(steps), block_rows(values.shape[1])):
        counts, steps[rows] = counting.recover(as_float(rows_of(values, rows)))
        depths[rows] = row_sums(counts)
    return Molecules(counting, steps, np.maximum(depths, 1))
