"""`X`, the layers and `.raw`, treated alike."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from ..._geometry.arrays import Block, dense
from ..matrix import bare, take_rows
from ..memory import require_memory

BYTES_PER_CELL = 700  # names, annotations, coordinates and mixture weights


@dataclass(frozen=True)
class Matrix:
    slot: tuple[str, str | None]  # ("X", None), ("layers", key) or ("raw", None)
    values: Block  # in memory, in the user's dtype
    features: np.ndarray  # each column's place in `var`; those only in `.raw` come after the last
    container: type

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    def extended(self, blocks: list[Block]) -> Any:
        """The real rows followed by `blocks`, in the user's kind of container."""
        if not sp.issparse(self.values):
            return np.concatenate([self.values, *map(dense, blocks)], dtype=self.values.dtype, casting="unsafe")
        parts = [self.values, *(sp.csr_matrix(block, dtype=self.values.dtype) for block in blocks)]
        return self.container(sp.vstack(parts, "csr"))


def read_matrices(adata: AnnData, n_new: int) -> list[Matrix]:
    """Load every matrix, unless they would not fit in memory with `n_new` more cells."""
    sources: dict[tuple[str, str | None], Any] = {("X", None): adata.X}
    sources |= {("layers", key): adata.layers[key] for key in adata.layers if key is not None}
    sources["raw", None] = None if adata.raw is None else adata.raw.X
    sources = {slot: bare(matrix) for slot, matrix in sources.items() if matrix is not None}
    for (kind, key), matrix in sources.items():
        if matrix.dtype.kind not in "biuf":
            label = f"adata.layers[{key!r}]" if key else f"adata.{kind}"
            raise TypeError(f"{label} holds {matrix.dtype} values, and new cells need numbers. Convert or remove it.")
    n_rows = adata.n_obs + n_new
    require_memory(
        sum(map(_bytes_per_row, sources.values())) * float(n_rows + n_new) + float(n_rows) * BYTES_PER_CELL,
        f"Making a result of {n_rows:,} cells",
        "Lower `n_cells`, name fewer `groups`, or first drop the features and layers that you do not need.",
    )
    matrices = []
    for slot, source in sources.items():
        values = source if sp.issparse(source) else take_rows(source, slice(None))
        container = next((kind for kind in _SPARSE if isinstance(values, kind)), sp.csr_matrix)
        features = (
            _raw_features(adata, adata.raw.var_names)
            if slot[0] == "raw" and adata.raw is not None
            else np.arange(adata.n_vars)
        )
        values = sp.csr_matrix(values) if sp.issparse(values) else np.asarray(values)
        matrices.append(Matrix(slot, values, features, container))
    return matrices


_SPARSE = (sp.csr_array, sp.csc_array, sp.csc_matrix)


def _bytes_per_row(matrix: Any) -> float:
    if isinstance(matrix, np.ndarray):
        return matrix.shape[1] * matrix.dtype.itemsize
    sample = matrix if sp.issparse(matrix) else take_rows(matrix, slice(0, min(200, matrix.shape[0])))
    size = sample.nnz * (sample.dtype.itemsize + 4) if sp.issparse(sample) else sample.nbytes
    return size / sample.shape[0]


def _raw_features(adata: AnnData, names: pd.Index) -> np.ndarray:
    if names.equals(adata.var_names):
        return np.arange(adata.n_vars)
    places = pd.Series(np.arange(adata.n_vars), adata.var_names)[~adata.var_names.duplicated()].reindex(names)
    return np.where(places.isna(), adata.n_vars + places.isna().cumsum() - 1, places).astype(np.int64)
