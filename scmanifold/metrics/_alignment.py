"""Scores of an alignment, for users who know some of the truth."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.spatial.distance import cdist

from .._adata.annotations import read_groups, real_cells, require_count, require_unique_cells, some
from .._geometry.neighbors import nearest_others
from .._geometry.sketch import uniform_rows
from ..tl._align_inputs import find_pairs, for_each_side, shared_label_codes
from ..tl._aligned import read_joint
from ..tl._transfer import vote

MAX_CELLS = 4000


def foscttm(
    adata_a: AnnData, adata_b: AnnData, *, pairs: Iterable[tuple[str, str]] | None = None, fit_key: str = "magan"
) -> float:
    """The fraction of the other side's cells that are closer than a cell's true match (Liu et al. 2019).

    Parameters
    ----------
    adata_a, adata_b
        Objects in the same embedding.
    pairs
        `(cell in A, cell in B)` names of the true matches; by default the cells with equal names.
    fit_key
        The `key_added` of the alignment.

    Returns
    -------
    The mean over both directions: 0 is perfect, and 0.5 is chance. A tie counts as half. Only matched cells take part,
    and at most 4,000 pairs of them.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate(1000)
    >>> scm.tl.align(panel, rna)
    >>> scm.metrics.foscttm(panel, rna) < 0.1
    True
    """
    a, b = read_joint(fit_key, adata_a=adata_a, adata_b=adata_b)
    rows = _equal_names(adata_a, adata_b) if pairs is None else find_pairs((adata_a, adata_b), pairs)
    rows = rows[np.isin(rows[:, 0], real_cells(adata_a)) & np.isin(rows[:, 1], real_cells(adata_b))]
    if len(rows) < 2:
        raise ValueError(
            f"FOSCTTM needs 2 or more measured cells on both sides, not {len(rows)}. Name them in `pairs`."
        )
    rows = rows[uniform_rows(len(rows), MAX_CELLS, np.random.default_rng(0))]
    distances = cdist(a[rows[:, 0]], b[rows[:, 1]], "sqeuclidean")
    true = distances.diagonal()
    closer = sum(np.sum(distances < own) + np.sum(distances <= own) - len(true) for own in (true[:, None], true))
    return float(closer / (4 * len(true) * (len(true) - 1)))


def label_accuracy(
    source: AnnData, target: AnnData, key: str | tuple[str, str], *, balanced: bool = False, fit_key: str = "magan"
) -> float:
    """The share of the target's labelled cells that `tl.transfer_labels` gets right. Nothing is written.

    Parameters
    ----------
    source, target
        Objects in the same embedding.
    key
        The `obs` column of true labels in both, or a pair `(source, target)`. Letter case is ignored.
    balanced
        Whether to give each label the same weight, so that rare ones count.
    fit_key
        The `key_added` of the alignment.

    Returns
    -------
    A number from 0 to 1, over the cells whose label the source has. One that is given no label counts as wrong.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> cytof, rna = panel[::2].copy(), rna[1::2].copy()
    >>> scm.tl.align(cytof, rna)
    >>> scm.metrics.label_accuracy(rna, cytof, "cell_type") > 0.9
    True
    """
    keys = for_each_side(key, "key")
    voted, _ = vote(source, target, keys[0], fit_key, None)
    known = read_groups(source, keys[0], "key", "source")[real_cells(source)].remove_unused_categories()
    real = real_cells(target)
    groups = voted[real].set_categories(known.categories), read_groups(target, keys[1], "key", "target")[real]
    given, true = shared_label_codes(groups, "key", ("source", "target"))
    right = pd.Series(given == true)[true >= 0]
    return float((right.groupby(true[true >= 0]).mean() if balanced else right).mean())


def mixing(adata_a: AnnData, adata_b: AnnData, *, n_neighbors: int = 30, fit_key: str = "magan") -> float:
    """How often a cell's neighbours come from the other side, as a share of what chance would give.

    Wrong matches can mix as well as right ones, and sides with different populations should not mix fully.

    Parameters
    ----------
    adata_a, adata_b
        Objects in the same embedding. Equally many cells are taken from each, at most 4,000.
    n_neighbors
        The size of a neighbourhood.
    fit_key
        The `key_added` of the alignment.

    Returns
    -------
    A number from 0, for sides that lie apart, to 1, for sides that cannot be told apart.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> cytof, rna = panel[::2].copy(), rna[1::2].copy()
    >>> scm.tl.align(cytof, rna)
    >>> score = scm.metrics.mixing(cytof, rna)
    """
    require_count(n_neighbors, "n_neighbors")
    embeddings = read_joint(fit_key, adata_a=adata_a, adata_b=adata_b)
    real, rng = [real_cells(adata_a), real_cells(adata_b)], np.random.default_rng(0)
    size = min(MAX_CELLS, *map(len, real))
    if size <= n_neighbors:
        raise ValueError(f"n_neighbors={n_neighbors} must be below the {size} measured cells taken from each side.")
    points = np.vstack([x[rows[uniform_rows(len(rows), size, rng)]] for x, rows in zip(embeddings, real, strict=True)])
    sides = np.arange(2 * size) // size
    crossing = np.mean(sides[nearest_others(points, n_neighbors).indices] != sides[:, None])
    return float(min(1, crossing * (2 * size - 1) / size))


def _equal_names(adata_a: AnnData, adata_b: AnnData) -> np.ndarray:
    require_unique_cells(adata_a, "adata_a")
    require_unique_cells(adata_b, "adata_b")
    in_b = adata_b.obs_names.get_indexer(adata_a.obs_names)
    if not (in_b >= 0).any():
        raise ValueError(
            f"No cell name is on both sides: adata_a has {some(adata_a.obs_names, 2)} and adata_b has "
            f"{some(adata_b.obs_names, 2)}. Name the true matches in `pairs`."
        )
    return np.column_stack([np.arange(len(in_b)), in_b])[in_b >= 0]
