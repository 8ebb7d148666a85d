"""Scores of what generation changed."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.annotations import read_groups, real_cells, require_count
from .._adata.cells import read_cells, require_anndata
from .._adata.filled.density import densities_before_and_after
from .._geometry.arrays import dense, slices
from .._geometry.sketch import uniform_rows
from .._markers import find_features

MAX_CELLS = 50_000
STAGES = ["before", "after"]


def evenness(adata: AnnData, groupby: str | None = None, *, fit_key: str = "sugar") -> pd.Series:
    """How evenly the cells are spread, without and with the generated ones, from near 0 to 1 for perfectly even.

    Parameters
    ----------
    adata
        The result of `tl.sugar`. With `groupby`, any object.
    groupby
        A column of labels. The score is then the effective number of groups, exp(entropy), over their number.
        Without it, the score is 1 / (mean(d) mean(1 / d)) over the real cells' densities d, which is 1 only where all
        are equal. Cells that `tl.sugar` marked as outliers are left out of those means.
    fit_key
        The `key_added` of `tl.sugar`.

    Returns
    -------
    The scores `before` (real cells alone) and `after` (all cells).

    Examples
    --------
    >>> import scmanifold as scm
    >>> filled = scm.tl.sugar(scm.datasets.simulate(1000)[0])
    >>> scores = scm.metrics.evenness(filled, "cell_type")
    >>> bool(scores["after"] > scores["before"])
    True
    """
    require_anndata(adata, "adata")
    real = real_cells(adata)
    if groupby is None:
        outlier: pd.Series | None = adata.obs.get(f"{fit_key}_outlier")
        rows = real if outlier is None else real[~outlier.isin([True]).to_numpy()[real]]
        densities = densities_before_and_after(adata, rows[uniform_rows(len(rows), MAX_CELLS, _fixed())], fit_key)
        scores = [1 / (density.mean() * (1 / density).mean()) for density in densities]
    else:
        labels = read_groups(adata, groupby, "groupby")
        if not len(labels.categories):
            raise ValueError(f"groupby={groupby!r} has no label for any cell.")
        scores = [_effective_number(codes) / len(labels.categories) for codes in (labels.codes[real], labels.codes)]
    return pd.Series(scores, STAGES, float, name="evenness")


def module_coherence(
    adata: AnnData, modules: Mapping[str, Sequence[str]], *, layer: str | None = None, n_bins: int = 8
) -> pd.DataFrame:
    """How strongly the genes of each module vary together, without and with the generated cells.

    A gain shows that a lineage has become easier to see. It is no evidence that the genes are related.

    Parameters
    ----------
    adata
        The result of `tl.sugar`. Counts are normalised and logged first. At most 50,000 cells are used.
    modules
        Each module's name, and two or more of its genes or markers.
    layer
        The layer to read instead of `X`.
    n_bins
        Mutual information is estimated on this many bins of equal width for each gene.

    Returns
    -------
    A row for each module, with the mean over its pairs of genes of Pearson's r and of the mutual information in bits:
    `correlation_before`, `correlation_after`, `mutual_information_before` and `mutual_information_after`.

    Examples
    --------
    >>> import scmanifold as scm
    >>> filled = scm.tl.sugar(scm.datasets.simulate(1000)[1])
    >>> scores = scm.metrics.module_coherence(filled, {"pDC": ["IL3RA", "CLEC4C"]})
    """
    require_count(n_bins, "n_bins", 2)
    cells = read_cells(adata, layer=layer, min_cells=2)
    if not isinstance(modules, Mapping) or not modules:
        raise TypeError("modules must be a dict from each module's name to a list of its genes.")
    columns = {}
    for name, genes in modules.items():
        columns[name] = np.unique(find_features(cells.var, [genes] if isinstance(genes, str) else list(genes)))
        if len(columns[name]) < 2:
            raise ValueError(f"modules[{name!r}] needs at least 2 different genes, not {genes!r}.")
    wanted = np.unique(np.concatenate(list(columns.values())))
    values = cells.map_values(lambda block: dense(block[:, wanted]), len(wanted))
    samples = [rows[uniform_rows(len(rows), MAX_CELLS, _fixed())] for rows in (cells.real, np.arange(cells.n_cells))]
    table = {}
    for name, own in columns.items():
        stages = [values[np.ix_(rows, wanted.searchsorted(own))] for rows in samples]
        edges = stages[0].min(0), np.ptp(stages[0], axis=0)
        table[name] = [*map(_mean_correlation, stages), *(_mean_information(x, *edges, n_bins) for x in stages)]
    names = [f"{score}_{stage}" for score in ("correlation", "mutual_information") for stage in STAGES]
    return pd.DataFrame(list(table.values()), list(table), names)


def _fixed() -> np.random.Generator:
    return np.random.default_rng(0)


def _effective_number(codes: np.ndarray) -> float:
    shares = np.unique(codes[codes >= 0], return_counts=True)[1] / np.sum(codes >= 0)
    return float(np.exp(-shares @ np.log(shares)))


def _mean_correlation(values: np.ndarray) -> float:
    """A constant gene correlates with nothing."""
    centred = values - values.mean(0, dtype=np.float64)
    centred /= np.sqrt(np.square(centred).sum(0) + 1e-24)
    return float((centred.T @ centred)[np.triu_indices(values.shape[1], 1)].mean())


def _mean_information(values: np.ndarray, lowest: np.ndarray, ranges: np.ndarray, n_bins: int) -> float:
    """All pairs' joint histograms come from one product of indicator matrices."""
    n_cells, n_genes = values.shape
    bins = np.clip((values - lowest) / np.where(ranges > 0, ranges, 1) * n_bins, 0, n_bins - 1).astype(int)
    joint = np.zeros((n_genes * n_bins,) * 2)
    for rows in slices(n_cells, 4096):
        indicators = np.eye(n_bins, dtype=np.float32)[bins[rows]].reshape(-1, n_genes * n_bins)
        joint += indicators.T @ indicators
    joint /= n_cells
    independent = np.outer(joint.diagonal(), joint.diagonal())
    terms = joint * np.log2(np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0))
    return float(terms.reshape(n_genes, n_bins, n_genes, n_bins).sum((1, 3))[np.triu_indices(n_genes, 1)].mean())
