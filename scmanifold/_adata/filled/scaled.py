"""Matrices that were z-scored from another, as by `sc.pp.scale`, and must stay so in new cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy.sparse as sp

from ..._geometry.arrays import Block, dense
from ..matrix import block_rows
from .matrices import Matrix
from .molecules import Molecules

TOLERANCE = 1e-2


@dataclass(frozen=True)
class Scaling:
    """The `columns` of one matrix are a linear function of the `origins` in another, clipped at `ceiling`."""

    source: int
    target: int
    origins: np.ndarray
    columns: np.ndarray
    slopes: np.ndarray
    offsets: np.ndarray
    ceiling: float

    def apply(self, source: Block, target: np.ndarray) -> None:
        scaled = dense(source[:, self.origins]) * self.slopes + self.offsets
        target[:, self.columns] = np.minimum(scaled, self.ceiling)


def find_scalings(matrices: list[Matrix], molecules: list[Molecules | None], real: np.ndarray) -> list[Scaling]:
    sources = [index for index, found in enumerate(molecules) if found is not None]
    scalings = []
    for target, matrix in enumerate(matrices):
        if molecules[target] is None and not sp.issparse(matrix.values) and matrix.values.dtype.kind == "f":
            rows = real[:: 1 + 4 * len(real) // block_rows(matrix.shape[1])]
            if scaling := next(filter(None, (_fit(matrices, source, target, rows) for source in sources)), None):
                scalings.append(scaling)
    return scalings


def _fit(matrices: list[Matrix], source: int, target: int, rows: np.ndarray) -> Scaling | None:
    """Regress each column on its source, leaving out the values that may have been clipped."""
    known = pd.Series(np.arange(matrices[source].shape[1]), matrices[source].features)
    origins = known[~known.index.duplicated()].reindex(matrices[target].features, fill_value=-1).to_numpy()
    columns = np.flatnonzero(origins >= 0)
    if not len(columns):
        return None
    x = dense(matrices[source].values[rows][:, origins[columns]]).astype(np.float32)
    y = np.nan_to_num(matrices[target].values[rows][:, columns].astype(np.float32))
    ceiling = float(np.fmax.reduce(matrices[target].values, axis=None))
    ceiling = ceiling if np.sum(matrices[target].values == ceiling) > 1 else np.inf
    free = y < ceiling
    mean_x, mean_y = ((values * free).sum(0) / np.maximum(free.sum(0), 1) for values in (x, y))
    x, y = (x - mean_x) * free, (y - mean_y) * free
    squares = np.square(x).sum(0)
    slopes = (x * y).sum(0) / np.maximum(squares, 1e-12)
    exact = (np.abs(y - x * slopes).max(0) < TOLERANCE) & (squares > 1e-6) & (slopes > 1e-4)
    if exact.sum() <= np.sum(squares > 1e-6) / 2:
        return None
    offsets = mean_y - slopes * mean_x
    return Scaling(source, target, origins[columns[exact]], columns[exact], slopes[exact], offsets[exact], ceiling)
