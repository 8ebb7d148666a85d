"""The groups of cells that an object's `obs` names, such as conditions and donors."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from .._geometry.neighbors import nearest
from .._geometry.sketch import uniform_rows
from .annotations import read_column, some

logger = logging.getLogger("scmanifold")

MAX_GROUPS = 64
MAX_NUMBERS = 30  # a column with more is a measurement
MIN_CELLS = 10
CLUSTERING = re.compile(r"leiden|louvain|cluster|snn_res|phenograph|flowsom|kmeans", re.IGNORECASE)
# The endings of the labels that scmanifold writes, each with that of a column written beside it.
OWN_LABELS = {"_level": "_density", "_outlier": "_density", "_transferred": "_probability"}
MAX_AGREEMENT = 0.5  # between neighbours, beyond chance
N_PROBES, N_NEIGHBORS = 500, 5


class Column(NamedTuple):
    key: str
    values: pd.Series
    is_named: bool  # by the user

    def at(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.values)[rows]  # pandas cannot select from a big-endian column


class Groups(NamedTuple):
    masks: np.ndarray  # cells by groups
    keys: np.ndarray  # each group's column


def read_contrasts(adata: AnnData, keys: str | Sequence[str] | None) -> list[Column]:
    """The named columns, or by default all but clusterings, which cut along the very noise that is to be removed."""
    if keys is None:
        own = ((str(key), values) for key, values in adata.obs.items())
        return [Column(key, values, False) for key, values in own if not _is_derived(adata, key)]
    if not isinstance(keys, Iterable):
        raise TypeError(f"contrasts={keys!r} must be names of `obs` columns: None for all, or [] for none.")
    tables = (pd.DataFrame(read_column(adata, key, "contrasts")) for key in ([keys] if isinstance(keys, str) else keys))
    columns = [Column(str(key), values, True) for table in tables for key, values in table.items()]
    rows = uniform_rows(adata.n_obs, 10_000, np.random.default_rng(0))
    for column in columns:
        if not len(_common_codes(_codes(column.at(rows)))):
            raise ValueError(
                f"contrasts={column.key!r} has no value that {MIN_CELLS} cells share and {MIN_CELLS} lack. "
                "If it holds measurements, bin it first, with `pandas.cut`."
            )
    return columns


def groups_of(columns: list[Column], rows: np.ndarray, points: np.ndarray) -> Groups:
    """Among these rows, which lie at `points`. Columns with few values, as conditions have, come first."""
    probes = uniform_rows(len(rows), N_PROBES, np.random.default_rng(0))
    neighbors = cache(lambda: nearest(points[probes], points, N_NEIGHBORS + 1).indices[:, 1:])
    found = []
    for column in columns:
        values = column.at(rows)
        codes = _codes(values)
        n_values = codes.max() + 1
        is_measurement = values.dtype.kind in "iuf" and n_values > MAX_NUMBERS
        # Cell types are drawn from the data too. A condition may also part the cells, but seldom has over two values.
        if column.is_named or not (is_measurement or (n_values > 2 and _follows_the_data(codes, probes, neighbors()))):
            found.append([(column.key, codes == code) for code in _common_codes(codes)[: MAX_GROUPS + 1]])
    pairs = [pair for own in sorted(found, key=len) for pair in own]
    if left := dict.fromkeys(key for key, _ in pairs[MAX_GROUPS:]):
        logger.warning(
            "Only %d groups are contrasted, and not all of %s. Choose with `contrasts`.", MAX_GROUPS, some(left)
        )
    masks = np.array([mask for _, mask in pairs[:MAX_GROUPS]], bool).reshape(-1, len(rows)).T
    return Groups(masks, np.array([key for key, _ in pairs[:MAX_GROUPS]], object))


def _is_derived(adata: AnnData, key: str) -> bool:
    """A clustering, by its name or by scanpy's record of it; or a result of scmanifold."""
    entry = adata.uns.get(key)
    if isinstance(entry, Mapping) and isinstance(entry.get("params"), Mapping) and "resolution" in entry["params"]:
        return True
    partners = (key.removesuffix(end) + beside for end, beside in OWN_LABELS.items() if key.endswith(end))
    return bool(CLUSTERING.search(key)) or key == "intrinsic_dimension" or any(name in adata.obs for name in partners)


def _codes(values: np.ndarray) -> np.ndarray:
    """As text, since values may be of any type. A missing value counts as one more."""
    return pd.factorize(np.array([*map(str, values)], object))[0]


def _common_codes(codes: np.ndarray) -> np.ndarray:
    """Those that enough cells have, and lack, most common first. Of two, one says it all."""
    sizes = np.bincount(codes)
    order = np.argsort(-sizes, kind="stable")[int(len(sizes) == 2) :]
    return order[(sizes[order] >= MIN_CELLS) & (sizes[order] <= len(codes) - MIN_CELLS)]


def _follows_the_data(codes: np.ndarray, probes: np.ndarray, neighbors: np.ndarray) -> bool:
    by_chance = np.square(np.bincount(codes) / len(codes)).sum()
    return np.mean(codes[neighbors] == codes[probes, None]) - by_chance > MAX_AGREEMENT * (1 - by_chance)
