"""Reading `obs` columns, cell names and plain options."""

import numbers
from collections.abc import Collection, Iterable
from itertools import islice

import numpy as np
import pandas as pd
from anndata import AnnData


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, for a message."""
    first = [repr(str(name)) for name in islice(names, limit + 1)]
    return ", ".join(first[:limit] + ["..."] * (len(first) > limit))


def generation_keys(adata: AnnData) -> list[str]:
    """Each `key_added` under which cells are flagged as generated."""
    keys = [name.removesuffix("_generated") for name in map(str, adata.obs.columns) if name.endswith("_generated")]
    return [key for key in keys if key == "sugar" or f"{key}_parent" in adata.obs]


def real_cells(adata: AnnData) -> np.ndarray:
    """Rows that `sugar` did not generate, under any `key_added`."""
    generated = np.zeros(adata.n_obs, bool)
    for key in generation_keys(adata):
        generated |= adata.obs[f"{key}_generated"].isin([True, "True"]).to_numpy()  # concatenation leaves NaN or text
    return np.flatnonzero(~generated)


def read_column(adata: AnnData, key: str, option: str, name: str = "adata") -> pd.Series:
    if not isinstance(key, str) or key not in adata.obs:
        raise KeyError(f"{option}={key!r} is not a column of {name}.obs, which has {some(adata.obs.columns, 20)}.")
    return adata.obs[key]


def read_groups(adata: AnnData, key: str, option: str, name: str = "adata") -> pd.Categorical:
    """Labels without unused categories. A missing label has the code -1."""
    column = read_column(adata, key, option, name)
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any():
        raise ValueError(f"{option}={key!r} holds measurements, not labels. Bin it first, with `pandas.cut`.")
    return pd.Categorical(column).remove_unused_categories()


def read_batches(adata: AnnData, key: str | None, name: str = "adata") -> pd.Categorical:
    """Every cell's batch; one batch without a key."""
    if key is None:
        return pd.Categorical.from_codes(np.zeros(adata.n_obs, np.int8), ["all"])
    batches = read_groups(adata, key, "batch_key", name)
    if (missing := batches.codes < 0).any():
        raise ValueError(
            f"batch_key={key!r} is missing for {missing.sum()} cells of {name} ({some(adata.obs_names[missing])}). "
            "Give them a batch, or remove them."
        )
    return batches


def read_fit_rows(adata: AnnData, key: str | None, min_cells: int, name: str = "adata") -> np.ndarray:
    """The real cells that `fit_on` selects."""
    rows = real_cells(adata)
    if key is None:
        return rows
    column = read_column(adata, key, "fit_on", name)
    if not column.isin([True, False]).all():
        raise ValueError(
            f"fit_on={key!r} must be True or False for every cell of {name}, as in `obs[key] == 'control'`."
        )
    rows = rows[column.to_numpy(dtype=bool)[rows]]
    if len(rows) < min_cells:
        raise ValueError(f"fit_on={key!r} selects {len(rows)} cells of {name}, and at least {min_cells} are needed.")
    return rows


def require_text_names(adata: AnnData, name: str) -> None:
    if adata.obs_names.dtype.kind in "iuf":
        raise TypeError(f"{name} has numbers for cell names. Set `{name}.obs_names = {name}.obs_names.astype(str)`.")


def require_unique_cells(adata: AnnData, name: str = "adata") -> None:
    require_text_names(adata, name)
    if not adata.obs_names.is_unique:
        repeated = adata.obs_names[adata.obs_names.duplicated()]
        raise ValueError(f"{name} has repeated cell names ({some(repeated)}). Call `obs_names_make_unique()` on it.")


def find_cells(adata: AnnData, cells: Collection[str], option: str, name: str = "adata") -> np.ndarray:
    """Rows of the named cells."""
    require_unique_cells(adata, name)
    names = np.array([str(cell) for cell in cells], dtype=object)
    rows = adata.obs_names.get_indexer(names)
    if (rows < 0).any():
        raise KeyError(
            f"{option} names cells that are not in {name}.obs_names: {some(names[rows < 0])}. "
            f"Its names look like {some(adata.obs_names, 2)}"
        )
    return rows


def require_count(value: object, option: str, minimum: int = 1) -> None:
    """Allows None."""
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < minimum
    ):
        raise ValueError(f"{option} must be a whole number of {minimum} or more, not {value!r}.")


def require_choice(value: object, option: str, choices: Collection[object]) -> None:
    if value not in list(choices):
        raise ValueError(f"{option}={value!r} is not one of {list(choices)}.")


def require_key(key: object) -> None:
    if not isinstance(key, str) or not key.strip(".") or "/" in key or "\\" in key:
        raise ValueError(f"key_added={key!r} must be text without slashes, or the result could not be saved.")
