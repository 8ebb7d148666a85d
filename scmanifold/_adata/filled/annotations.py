"""New cells' names, labels and embeddings."""

import re
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype

from ..._geometry.arrays import dense, slices
from ..._sugar.plan import Generation
from ..annotations import generation_keys, real_cells
from ..matrix import in_memory

MAX_LABELS = 50
MEASUREMENT = re.compile(r"count|total|umi|reads|genes|feature|size|depth|^n[_A-Z]|^num|^sugar_level$", re.IGNORECASE)
MAX_PICTURE_DIMS = 3
N_NEARBY = 3


def extend_obs(adata: AnnData, parents: np.ndarray, labels: set[str | None], key: str) -> pd.DataFrame:
    """Real rows as they are. New ones have their parent's labels, and no value for anything measured on one cell."""
    obs, n_old = adata.obs, adata.n_obs
    inherited, missing = np.r_[np.arange(n_old), parents], np.r_[np.arange(n_old), np.full(len(parents), -1)]
    columns = {
        name: _take(column, inherited if name in labels or _is_label(str(name), column) else missing)
        for name, column in obs.items()
    }
    earlier, generated = generation_keys(adata), np.ones(len(inherited), bool)
    generated[real_cells(adata)] = False
    parent = _parent_names(obs, parents, earlier)
    for name in [*earlier, key]:  # under every key, so that no flag calls a generated cell real
        columns[f"{name}_generated"], columns[f"{name}_parent"] = generated.copy(), parent.copy()
    return pd.DataFrame(columns, index=obs.index.append(_new_names(obs.index, len(parents), key)))


def extend_obsm(
    adata: AnnData,
    real: np.ndarray,
    generation: Generation,
    use_rep: str | None,
    index: pd.Index,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Places for the new cells in the `X_*` embeddings and `use_rep`, and missing values in every other entry."""
    extended = {}
    for key, values in in_memory(dict(adata.obsm)).items():
        embedding = key == use_rep or (key.startswith("X_") and "spatial" not in key.lower())
        if embedding and len(values.shape) == 2 and (old := dense(values)).dtype.kind in "iuf":
            points = old[real].astype(np.float32)
            picture = key != use_rep and old.shape[1] <= MAX_PICTURE_DIMS
            with np.errstate(invalid="ignore"):
                new = _beside_parents(points, generation.neighbors(), rng) if picture else generation(points)
            joined = np.vstack([old, new])
            if isinstance(values, pd.DataFrame):
                joined = pd.DataFrame(joined, index, values.columns)
            extended[key] = type(values)(joined) if sp.issparse(values) else joined
        else:
            extended[key] = _with_missing_rows(values, index)
    return extended


def _parent_names(obs: pd.DataFrame, parents: np.ndarray, earlier: list[str]) -> pd.Categorical:
    """Cells that were generated under the `earlier` keys keep the parents that they had."""
    names = np.full(len(obs) + len(parents), None, object)
    names[len(obs) :] = obs.index.to_numpy(dtype=object)[parents]
    for column in (obs[f"{key}_parent"] for key in earlier if f"{key}_parent" in obs):
        known = np.flatnonzero(column.notna())
        names[known] = column.to_numpy(dtype=object)[known]
    codes, categories = pd.factorize(names)
    return pd.Categorical.from_codes(codes, pd.Index(categories, dtype=obs.index.dtype))


def _is_label(name: str, column: pd.Series) -> bool:
    if is_bool_dtype(column):
        return True
    if is_integer_dtype(column):
        return not MEASUREMENT.search(name) and column.nunique() <= min(MAX_LABELS, len(column) / 10)
    return not is_numeric_dtype(column) and column.nunique() <= max(len(column) / 2, 1)  # barcodes name one cell


def _take(column: pd.Series, rows: np.ndarray) -> Any:
    """Rows of a column, where -1 is a missing value. Integers and flags become nullable, not floats."""
    if len(rows) and rows[-1] < 0 and isinstance(column.dtype, np.dtype) and column.dtype.kind in "iub":
        return pd.array(column.to_numpy()).take(rows, allow_fill=True)
    return column.array.take(rows, allow_fill=True)


def _new_names(names: pd.Index, n_new: int, key: str) -> pd.Index:
    prefix = f"{key}_"
    suffixes = (name[len(prefix) :] for name in names.to_numpy(object) if name.startswith(prefix))
    start = 1 + max((int(suffix) for suffix in suffixes if suffix.isdecimal()), default=-1)
    return pd.Index([f"{prefix}{i}" for i in range(start, start + n_new)], dtype=names.dtype, name=names.name)


def _beside_parents(points: np.ndarray, neighbors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A UMAP tears neighbourhoods apart, so mix the parent only with the neighbours that it drew nearby."""
    placed = np.empty((len(neighbors), points.shape[1]), np.float32)
    for rows in slices(len(neighbors), 2**14):
        around = points[neighbors[rows]]
        closest = np.square(around - around[:, :1]).sum(2).argsort(1, kind="stable")[:, : N_NEARBY + 1]
        weights = rng.dirichlet(np.full(closest.shape[1], 0.7), len(closest))
        placed[rows] = np.einsum("nk,nkd->nd", weights, np.take_along_axis(around, closest[..., None], axis=1))
    return placed


def _with_missing_rows(values: Any, index: pd.Index) -> Any:
    n_old, n_new = values.shape[0], len(index) - values.shape[0]
    if isinstance(values, pd.DataFrame):
        rows = np.r_[np.arange(n_old), np.full(n_new, -1)]
        return pd.DataFrame({name: _take(column, rows) for name, column in values.items()}, index=index)
    if sp.issparse(values):  # has no missing value, so the rows are empty
        return sp.vstack([values, type(values)((n_new, values.shape[1]), dtype=values.dtype)], values.format)
    values = np.asarray(values)
    if values.dtype.kind in "OUT":
        return np.concatenate([values, np.full((n_new, *values.shape[1:]), "", values.dtype)])
    return np.concatenate([values, np.full((n_new, *values.shape[1:]), np.nan, np.result_type(values, np.float32))])
