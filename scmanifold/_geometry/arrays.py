"""Blocks of cells, dense or sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

type Block = Any  # float32 cells by features: an ndarray or a CSR matrix


def dense(block: Block) -> np.ndarray:
    return block.toarray() if sp.issparse(block) else np.asarray(block)


def rows_of(block: Block, rows: np.ndarray | slice) -> Block:
    """`block[rows]`. SciPy tests every entry of a slice of rows against the columns, which takes five times as long."""
    if not (sp.issparse(block) and block.format == "csr" and isinstance(rows, slice) and rows.step is None):
        return block[rows]
    start, stop, _ = rows.indices(block.shape[0])
    starts = block.indptr[start : stop + 1]
    data, indices = (x[starts[0] : starts[-1]] for x in (block.data, block.indices))
    return type(block)((data, indices, starts - starts[0]), (stop - start, block.shape[1]))


def columns_of(block: Block, positions: np.ndarray) -> Block:
    """`block[:, positions]`, with dense rows contiguous."""
    return block[:, positions] if sp.issparse(block) else np.take(block, positions, 1)


def steady_product(rows: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """In float32, BLAS rounds a block's last rows differently, and a fit would depend on how the cells are chunked."""
    return (rows @ matrix.astype(np.float64)).astype(np.float32)


def row_sums(block: Block) -> np.ndarray:
    return np.asarray(block.sum(axis=1)).ravel()


def with_data(block: Block, data: np.ndarray) -> Block:
    """A CSR matrix with the pattern of `block` and new values."""
    return sp.csr_matrix((data, block.indices, block.indptr), shape=block.shape)


def log_scaled(counts: Block, factors: np.ndarray) -> Block:
    """log(1 + counts * factor), with a factor for each row. NumPy's `log` is six times as fast as its `log1p`."""
    if sp.issparse(counts):
        scaled = counts.data * np.repeat(factors, np.diff(counts.indptr))
        return with_data(counts, np.log(np.add(scaled, 1, out=scaled), out=scaled))
    return np.log(counts * factors[:, None] + 1)


def slices(n_rows: int, size: int) -> Iterator[slice]:
    return (slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size))


def moments(block: Block) -> tuple[np.ndarray, np.ndarray]:
    """Mean and variance of each column."""
    if not sp.issparse(block):
        return block.mean(0, dtype=np.float64), block.var(0, dtype=np.float64)
    block = block.tocsr()
    data, ones = block.data.astype(np.float64), np.ones(block.shape[0])
    mean, square = (with_data(block, x).T @ ones / len(ones) for x in (data, data * data))
    return mean, np.maximum(square - mean * mean, 0)


def column_correlations(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Pearson r between matching columns; a constant column gives 0."""
    x, y = x - x.mean(0, dtype=np.float64), y - y.mean(0, dtype=np.float64)
    return (x * y).sum(0) / np.sqrt((x * x).sum(0) * (y * y).sum(0) + 1e-24)
