"""Reading rows of a dense, sparse, backed or Dask matrix, a block at a time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from anndata import AnnData

from .._geometry.arrays import Block, columns_of, dense, rows_of, slices
from .._geometry.blocks import map_blocks

BLOCK_ENTRIES = 2**24
MAX_BLOCK_ROWS = 16_384


def select_matrix(adata: AnnData, layer: str | None, use_rep: str | None, name: str) -> tuple[Any, str]:
    """The matrix that the options name, and what to call it in a message."""
    matrix: Any
    if layer is not None and use_rep is not None:
        raise ValueError(f"Give `layer` or `use_rep` for {name}, not both.")
    if layer is None and use_rep is None:
        matrix, label = adata.X, f"{name}.X"
    else:
        option, slot, key = ("layer", "layers", layer) if use_rep is None else ("use_rep", "obsm", use_rep)
        keys = [known for known in getattr(adata, slot) if known is not None]
        if key not in keys:
            raise KeyError(f"{option}={key!r} is not in {name}.{slot}, which has {keys}.")
        matrix, label = getattr(adata, slot)[key], f"{name}.{slot}[{key!r}]"
    if matrix is None:
        raise ValueError(f"{label} is None. Name the values to use with `layer`.")
    matrix = bare(matrix)
    if len(matrix.shape) != 2 or 0 in matrix.shape:
        raise ValueError(f"{label} is empty or not a table of cells by features: its shape is {matrix.shape}.")
    if matrix.dtype.kind not in "biuf":
        raise TypeError(f"{label} holds {matrix.dtype} values, not numbers. Convert it with `.astype('float32')`.")
    if isinstance(matrix, np.ma.MaskedArray):
        matrix = np.where(matrix.mask, np.float32("nan"), matrix.data)
    if getattr(matrix, "format", "csr") != "csr":  # rows of other sparse formats cannot be read in linear time
        matrix = (matrix if sp.issparse(matrix) else matrix.to_memory()).tocsr()
    return matrix, label


def bare(matrix: Any) -> Any:
    """The values of a table or of an xarray, without the names."""
    if hasattr(matrix, "columns"):
        return in_memory(matrix).to_numpy()
    return matrix.data if hasattr(matrix, "coords") else matrix


def is_dask(matrix: Any) -> bool:
    return hasattr(matrix, "__dask_graph__")


def in_memory(entry: Any) -> Any:
    """An entry of an object from `anndata.experimental.read_lazy`, loaded. Others are passed through."""
    if type(entry) is dict:
        return {key: in_memory(value) for key, value in entry.items()}
    return entry.to_memory() if hasattr(entry, "to_memory") else entry.compute() if is_dask(entry) else entry


def device_for_blocks(matrix: Any, device: torch.device | str) -> torch.device | str:
    """Dask's workers may have no GPU, though this process has one."""
    return "cpu" if is_dask(matrix) else device


def block_rows(n_columns: int) -> int:
    """How many rows to take at once, so that a dense block is at most 64 MB."""
    return int(np.clip(BLOCK_ENTRIES // n_columns, 1, MAX_BLOCK_ROWS))


def take_rows(matrix: Any, rows: np.ndarray | slice) -> Block:
    """Those rows in memory, in the matrix's own dtype and sparsity. Read-only: they may share its memory."""
    if is_dask(matrix):
        return matrix[rows].compute()
    if isinstance(rows, slice) or isinstance(matrix, np.ndarray) or sp.issparse(matrix):
        return rows_of(matrix, rows)
    wanted, order = np.unique(rows, return_inverse=True)  # files are read in order
    return matrix[wanted][order]


@dataclass(frozen=True)
class Columns:
    """Brings a block to float32 and a form that depends on its content, so the container never changes a result."""

    positions: np.ndarray
    sparse: bool

    def __call__(self, block: Block) -> Block:
        if not np.array_equal(self.positions, np.arange(block.shape[1])):
            block = columns_of(block, self.positions)
        with np.errstate(over="ignore"):  # reported as infinite by the check of values
            if not self.sparse:
                return np.ascontiguousarray(dense(block), dtype=np.float32)
            block = sp.csr_matrix(block if sp.issparse(block) else np.asarray(block, np.float32), dtype=np.float32)
        if not block.has_canonical_format or not block.data.all():
            block = block.copy()
            block.sum_duplicates()
            block.eliminate_zeros()
        return block


def map_rows(
    matrix: Any, function: Callable[..., np.ndarray], width: int, *beside: np.ndarray, lazy: bool = False
) -> Any:
    """Apply `function` to blocks of rows, giving float32 of `width` columns. With `lazy`, Dask input stays lazy.

    The same rows of each two-dimensional array in `beside` are passed as further arguments.
    """
    if not is_dask(matrix):
        return _map_in_memory(matrix, *beside, function=function, width=width)
    from dask.array import from_array

    # Sparse rows that become dense, or chunks of columns that are joined, could outgrow a worker.
    widest = max(width, matrix.shape[1] if matrix.numblocks[1] > 1 else 1)
    too_tall = max(matrix.chunks[0]) * widest > 2 * BLOCK_ENTRIES
    whole_rows = matrix.rechunk((max(1, BLOCK_ENTRIES // widest) if too_tall else matrix.chunks[0], -1))
    result = whole_rows.map_blocks(
        partial(_map_in_memory, function=function, width=width),
        *(from_array(array, chunks=(whole_rows.chunks[0], -1)) for array in beside),
        chunks=(whole_rows.chunks[0], (width,)),
        meta=np.empty((0, 0), np.float32),
    )
    return result if lazy else result.compute()


def _map_in_memory(matrix: Any, *beside: np.ndarray, function: Callable[..., np.ndarray], width: int) -> np.ndarray:
    result = np.empty((matrix.shape[0], width), np.float32)

    def fill(rows: slice) -> None:
        result[rows] = function(take_rows(matrix, rows), *(array[rows] for array in beside))

    map_blocks(fill, slices(len(result), block_rows(max(matrix.shape[1], width))), "Blocks of cells")
    return result
