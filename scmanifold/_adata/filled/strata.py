"""From `groupby`, `groups`, `batch_key` and `n_cells` to how many cells are made from which."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from ..._sugar.graph import split
from ..._sugar.level import fill_up, whole_numbers
from ..._sugar.plan import Stratum
from ..annotations import read_batches, read_groups, some
from ..memory import require_memory
from .matrices import BYTES_PER_CELL

MIN_CELLS = 3
MOSTLY_GENERATED = 0.95


def read_strata(
    adata: AnnData,
    real: np.ndarray,
    *,
    groupby: str | None,
    groups: object,
    batch_key: str | None,
    n_cells: int | None,
    rng: np.random.Generator,
) -> list[Stratum]:
    """Strata over positions in `real`. A group's new cells are shared among its batches by their sizes."""
    require_memory(float(n_cells or 0) * BYTES_PER_CELL, f"Adding {n_cells} cells", "Lower `n_cells`.")
    batches = read_batches(adata, batch_key).codes[real]
    if groupby is None:
        if groups is not None:
            raise ValueError("`groups` names labels, so it needs `groupby`, the column of `obs` that holds them.")
        names, members, totals = pd.Index(["all"]), [np.arange(len(real))], np.array([n_cells or len(real)])
    else:
        labels = read_groups(adata, groupby, "groupby")[real].remove_unused_categories()
        by_code = split(labels.codes)
        codes = _chosen_codes(labels, groupby, groups)
        names, members = labels.categories[codes], [by_code[code] for code in codes]
        sizes = np.array([len(rows) for rows in members])
        if n_cells is None:
            totals = np.bincount(labels.codes[labels.codes >= 0]).max() - sizes
        else:
            totals = whole_numbers(fill_up(sizes, np.ones(len(sizes)), n_cells), n_cells, rng)

    aim = "populations" if groupby is None else "group" if groups is None else "along"
    strata, small = [], []
    for name, rows, total in zip(names, members, totals, strict=True):
        usable = [rows[part] for part in split(batches[rows]).values() if len(part) >= MIN_CELLS]
        if total and not usable:
            small.append(name)
        elif total:
            shares = whole_numbers(np.array([len(part) for part in usable]), total, rng)
            strata += [Stratum(part, n, aim) for part, n in zip(usable, shares, strict=True) if n]
    if small:
        raise ValueError(_too_small(small, groupby, batch_key))
    if groupby is not None:
        _warn_of_totals(names, sizes, totals, groupby)
    return strata


def _chosen_codes(labels: pd.Categorical, groupby: str, groups: object) -> np.ndarray:
    if not len(labels.categories):
        raise ValueError(f"groupby={groupby!r} has no label for any measured cell.")
    if groups is None:
        return np.arange(len(labels.categories))
    wanted = list(groups) if isinstance(groups, Iterable) and not isinstance(groups, str) else [groups]
    known: dict[object, int] = {str(name): code for code, name in enumerate(labels.categories)}
    known |= {name: code for code, name in enumerate(labels.categories)}
    if not wanted:
        raise ValueError("`groups` is empty. Name the groups to fill, or leave it out to fill all.")
    if unknown := [name for name in wanted if name not in known and str(name) not in known]:
        raise KeyError(f"groups has {some(unknown)}, but obs[{groupby!r}] has only {some(labels.categories, 50)}.")
    return np.unique([known[name if name in known else str(name)] for name in wanted])


def _too_small(names: list[object], groupby: str | None, batch_key: str | None) -> str:
    if groupby is None:
        return f"No batch of batch_key={batch_key!r} has {MIN_CELLS} cells, the minimum. Use a coarser column."
    where = "" if batch_key is None else f" in every batch of {batch_key!r}"
    return (
        f"groupby={groupby!r} has groups with fewer than {MIN_CELLS} cells{where}, the minimum to fill one: "
        f"{some(names)}. Merge or remove them, or name the others in `groups`."
    )


def _warn_of_totals(names: pd.Index, sizes: np.ndarray, totals: np.ndarray, groupby: str) -> None:
    if not totals.any():
        warnings.warn(
            f"No cells are added, as the groups to fill are as large as any in {groupby!r}. Set `n_cells` to add some.",
            stacklevel=4,
        )
    if (thin := totals > MOSTLY_GENERATED * (sizes + totals)).any():
        warnings.warn(
            f"Over {MOSTLY_GENERATED:.0%} of the cells are generated in {thin.sum()} groups of {groupby!r} "
            f"({some(names[thin])}), which therefore rest on few real cells. Set `n_cells` to add fewer.",
            stacklevel=4,
        )
