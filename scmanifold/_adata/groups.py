"""The groups of cells that an object's `obs` names."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .annotations import read_groups

MAX_GROUPS = 100
MAX_NUMBERS = 12  # a column with more is a measurement
MIN_CELLS = 10


class Groups(NamedTuple):
    masks: np.ndarray  # cells by groups
    columns: np.ndarray  # each group's column of `obs`


def read_labels(adata: AnnData, keys: str | Sequence[str] | None, option: str) -> list[tuple[str, pd.Series]]:
    """The named columns, or by default every one that may hold labels."""
    if keys is None:
        return [(str(key), column) for key, column in adata.obs.items()]
    keys = [keys] if isinstance(keys, str) or not isinstance(keys, Iterable) else keys
    return [(key, pd.Series(read_groups(adata, key, option))) for key in keys]


def groups_of(labels: list[tuple[str, pd.Series]], rows: np.ndarray) -> Groups:
    """Among these rows. Columns with few values, as conditions have, come first, and are kept if there are too many."""
    found = sorted(((key, _masks(column.iloc[rows])) for key, column in labels), key=lambda x: len(x[1]))
    pairs = [(key, mask) for key, masks in found for mask in masks][:MAX_GROUPS]
    masks = np.array([mask for _, mask in pairs], bool).reshape(-1, len(rows)).T
    return Groups(masks, np.array([key for key, _ in pairs], object))


def _masks(column: pd.Series) -> list[np.ndarray]:
    """One for each value that enough cells have, and lack; of two values, only one. A missing value counts as one."""
    codes = pd.factorize(column.map(str) if column.dtype == object else column, use_na_sentinel=False)[0]
    sizes = np.bincount(codes)
    if pd.api.types.is_numeric_dtype(column) and len(sizes) > MAX_NUMBERS:
        return []
    common = np.argsort(-sizes, kind="stable")[int(len(sizes) == 2) : MAX_GROUPS]
    return [codes == code for code in common if MIN_CELLS <= sizes[code] <= len(codes) - MIN_CELLS]
