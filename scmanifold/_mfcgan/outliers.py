"""Counts far above the manifold. One in a cell is an artefact; several together are a type too rare to be fitted."""

import numpy as np
import scipy.sparse as sp
import torch

from .._geometry.arrays import slices
from .measured import Measured
from .noise import softly_positive
from .readout import Readout

CLEAR = 6.0  # surprise, in nats
MIN_RECURRENCE = 5  # cells
MIN_COMPANY = 8  # other outliers in the cell, for a gene that is not known to recur


def recurring_genes(readout: Readout, cells: Measured, points: np.ndarray) -> np.ndarray:
    """Which genes are outliers together with one same other gene, in many of the cells where they are outliers."""
    clear = (_surprises(readout, cells, points) > CLEAR).astype(np.float32)
    clear = clear[np.diff(clear.indptr) <= 200]  # a stray cell with thousands would make the product below dense
    together = (clear.T @ clear).tocoo()
    alone = together.diagonal()[together.row]
    paired = (together.row != together.col) & (together.data >= np.maximum(MIN_RECURRENCE, 0.3 * alone))
    return np.bincount(together.row[paired], minlength=cells.shape[1]) > 0


def shares_kept(readout: Readout, recurring: np.ndarray, cells: Measured, points: np.ndarray) -> sp.csr_matrix:
    """For each count, the share that is kept as it is."""
    found = _surprises(readout, cells, points).tocoo()
    clear, recurs = _ramp(found.data, CLEAR - 2, CLEAR + 1), recurring[found.col]
    others, partners = (np.bincount(found.row, x, len(points))[found.row] - x for x in (clear, clear * recurs))
    shares = np.maximum(
        _ramp(others, MIN_COMPANY - 1, MIN_COMPANY + 1) * _ramp(found.data, CLEAR - 1, CLEAR + 2),
        recurs * _ramp(partners, 0.2, 1) * _ramp(found.data, 2, 4),
    )
    return sp.csr_matrix((shares, (found.row, found.col)), found.shape, np.float32)


def _surprises(readout: Readout, cells: Measured, points: np.ndarray) -> sp.csr_matrix:
    """For counts well above their gene's average: half their deviance under a negative binomial of shape 2."""
    counts = sp.csr_matrix(cells.values)
    large = np.flatnonzero(counts.data > 2.5)
    rows, genes = np.searchsorted(counts.indptr, large, "right") - 1, counts.indices[large]
    average = cells.sizes[rows] * readout.means[genes]
    high = counts.data[large] > 5 * average
    rows, genes, average, found = rows[high], genes[high], average[high], counts.data[large[high]]
    basis, coefficients = readout.basis(points), np.ascontiguousarray(readout.coefficients.T)
    levels = readout.offsets[genes]
    for part in slices(len(rows), 2**11):
        levels[part] += np.einsum("ij,ij->i", basis[rows[part]], coefficients[genes[part]])
    expected = np.maximum(softly_positive(torch.from_numpy(levels)).numpy() * average, 0.02)
    surprise = found * np.log(found / expected) - (found + 2) * np.log((found + 2) / (expected + 2))
    return sp.csr_matrix((surprise * (found > expected), (rows, genes)), counts.shape)


def _ramp(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return np.clip((values - low) / (high - low), 0, 1)
