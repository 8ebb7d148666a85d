"""The one place where a user's values are read and checked."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._geometry.arrays import Block, row_sums
from .._markers import technical_channels
from .annotations import real_cells, some
from .matrix import Columns, block_rows, map_rows, select_matrix, take_rows
from .scales import detect_scale
from .units import SCALES, Units, fit_units
from .write import warn_of_view

logger = logging.getLogger("scmanifold")

SAMPLE_SIZE = 2000
MIN_SPARSE_FEATURES = 500


@dataclass(frozen=True)
class Cells:
    """A checked matrix, less its technical channels. Rows are the object's; columns are those in `var`."""

    matrix: Any  # all columns, as the user has it
    columns: Columns
    var: pd.DataFrame
    left_out: np.ndarray  # names of the technical channels
    units: Units
    real: np.ndarray  # rows that were measured, not generated
    label: str

    @property
    def n_cells(self) -> int:
        return self.matrix.shape[0]

    @property
    def features(self) -> np.ndarray:
        """Positions in `matrix` of the columns in use."""
        return self.columns.positions

    @property
    def names(self) -> np.ndarray:
        return self.var.index.to_numpy(dtype=object)

    def raw(self, rows: np.ndarray | slice) -> Block:
        """Those rows in the input's units. Read-only: it may share the user's memory."""
        return self.columns(take_rows(self.matrix, rows))

    def values(self, rows: np.ndarray | slice) -> Block:
        """Those rows, transformed. Read-only."""
        return self.units.forward(self.raw(rows))

    def map(self, function: Callable[[Block], np.ndarray], width: int, *, lazy: bool = False) -> Any:
        """Apply `function` to the raw values of all cells. On Dask it is sent to the workers: keep `self` out of it."""
        return map_rows(self.matrix, partial(_composed, function, self.columns), width, lazy=lazy)

    def map_values(self, function: Callable[[Block], np.ndarray], width: int, *, lazy: bool = False) -> Any:
        """The same for the transformed values."""
        return self.map(partial(_composed, function, self.units.forward), width, lazy=lazy)


def read_cells(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    scale: str = "auto",
    name: str = "adata",
    min_cells: int = 1,
    features: np.ndarray | None = None,
) -> Cells:
    """Check `adata` and describe its values. `features` names the columns that a stored model needs, in its order."""
    require_anndata(adata, name)
    if scale not in SCALES:
        raise ValueError(f"scale={scale!r} is not one of {SCALES}.")
    use_rep = None if use_rep == "X" else use_rep
    matrix, label = select_matrix(adata, layer, use_rep, name)
    real = real_cells(adata)
    if len(real) < min_cells:
        raise ValueError(f"{name} has {len(real)} measured cells, and at least {min_cells} are needed.")
    var = adata.var if use_rep is None else pd.DataFrame(index=[f"{use_rep}_{i + 1}" for i in range(matrix.shape[1])])
    left_out = np.zeros(len(var), bool) if use_rep or features is not None else technical_channels(var)
    positions = np.flatnonzero(~left_out) if features is None else match_features(var.index, features, name)

    pool = real if len(real) else np.arange(adata.n_obs)
    size = min(SAMPLE_SIZE, len(pool), max(200, block_rows(len(var))))
    sample = take_rows(matrix, np.sort(np.random.default_rng(0).choice(pool, size, replace=False)))
    n_filled = sample.count_nonzero() if sp.issparse(sample) else np.count_nonzero(sample)
    columns = Columns(positions, len(positions) >= MIN_SPARSE_FEATURES and bool(n_filled < 0.3 * size * len(var)))
    nonnegative = _check_values(matrix, columns, adata.obs_names, label)

    sample, used = columns(sample), var.iloc[positions]
    names = var.index.to_numpy(dtype=object)[left_out]
    if scale == "auto":
        scale = "transformed" if use_rep else detect_scale(sample, used, names, label)
    if scale in ("counts", "antibody_counts") and not nonnegative:
        raise ValueError(f"{label} has negative values, so it cannot hold {scale}. Set `scale` or `layer`.")
    logger.info("Reading %s as scale=%r.", label, scale)
    if len(names):
        logger.info("Leaving out technical channels: %s.", ", ".join(map(str, names)))
    if scale != "transformed" or sample.max() > 100:
        _warn_if_unprocessed(adata, name)
    return Cells(matrix, columns, used, names, fit_units(sample, scale, nonnegative=nonnegative), real, label)


def read_representation(adata: AnnData, use_rep: str | None, name: str = "adata", min_width: int = 0) -> Cells | None:
    """The `obsm` entry that stands in for the features, if there is one. A stored model needs `min_width` columns."""
    if use_rep in (None, "X"):
        return None
    cells = read_cells(adata, use_rep=use_rep, name=name, min_cells=0)
    if len(cells.names) < min_width:
        raise ValueError(f"{cells.label} has fewer columns than the model was fitted on. Fit again.")
    return cells


def require_anndata(adata: object, name: str) -> None:
    """Afterwards `obs` and `var` are data frames, even if they were lazy."""
    if not isinstance(adata, AnnData):
        hint = " Pass one modality, such as mdata['rna']." if hasattr(adata, "mod") else ""
        raise TypeError(f"{name} must be an AnnData, not {type(adata).__name__}.{hint}")
    if adata.is_view and adata.isbacked:
        raise ValueError(f"{name} is a view of a backed object and cannot take results. Call `.to_memory()` on it.")
    for slot in ("obs", "var"):
        if not isinstance(table := getattr(adata, slot), pd.DataFrame):  # from `anndata.experimental.read_lazy`
            logger.info("Loading %s.%s into memory. The matrices stay on disk.", name, slot)
            if adata.is_view:
                warn_of_view(5)
            setattr(adata, slot, table.to_memory())


def match_features(have: pd.Index, wanted: np.ndarray, name: str) -> np.ndarray:
    """Positions of `wanted` in `have`. Repeated names are matched in their order."""
    if np.array_equal(have, wanted):
        return np.arange(len(have))
    keys = [pd.Series(np.asarray(names, dtype=object)).astype(str) for names in (have, wanted)]
    there, needed = (pd.MultiIndex.from_arrays([key, key.groupby(key).cumcount()]) for key in keys)
    positions = there.get_indexer(needed)
    if (positions < 0).any():
        raise ValueError(
            f"{name} lacks {np.sum(positions < 0)} of the {len(wanted)} features that the model was fitted on "
            f"({some(wanted[positions < 0])}). Use an object that has them all, or fit again on the features it has."
        )
    return positions


def _check_values(matrix: Any, columns: Columns, cell_names: pd.Index, label: str) -> bool:
    """Raise on NaN or infinity, and say whether all values are non-negative."""
    totals, lowest = map_rows(matrix, partial(_composed, _totals_and_lowest, columns), 2).T
    if (bad := ~np.isfinite(totals)).any():
        raise ValueError(
            f"{label} has NaN or infinite values in {bad.sum()} cells ({some(cell_names[bad])}). "
            "Remove those cells, or the features that were not measured."
        )
    return bool(lowest.min() >= 0)


def _totals_and_lowest(block: Block) -> np.ndarray:
    lowest = (block.data if sp.issparse(block) else block).min(initial=0)
    with np.errstate(invalid="ignore", over="ignore"):
        return np.column_stack(np.broadcast_arrays(row_sums(block), lowest))


def _composed(outer: Callable[[Block], np.ndarray], inner: Callable[[Block], Block], block: Block) -> np.ndarray:
    return outer(inner(block))


def _warn_if_unprocessed(adata: AnnData, name: str) -> None:
    """An FCS file's header is in `uns["meta"]`."""
    meta = adata.uns.get("meta")
    if "PnE" not in adata.var or not isinstance(meta, dict):
        return
    logger.info(
        "%s comes from an FCS file. scmanifold does not gate: remove beads and dead cells with pytometry.", name
    )
    if any("spill" in str(key).lower() and value is not None for key, value in meta.items()):
        warnings.warn(
            f"{name} has a spillover matrix, and scmanifold neither compensates nor gates. "
            "If that is not done yet, use pytometry first.",
            stacklevel=4,
        )
