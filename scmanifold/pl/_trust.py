"""Plots that say how far to trust an alignment."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._adata.annotations import read_groups, real_cells
from .._adata.store import read_array, read_field
from ..tl._aligned import CALL
from ._alignment import MAX_GROUPS, flatten, label_picture
from ._common import (
    BLUE,
    GREY,
    category_colors,
    get_axes,
    label_axes,
    literal,
    read_embedding,
    scatter_values,
    shown_rows,
)

TRANSFER = "scm.tl.transfer_labels"


def confidence(
    adata: AnnData,
    *,
    groupby: str | None = None,
    basis: str | None = None,
    fit_key: str = "magan",
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """Show where an alignment is sure of its matches, and where it is not.

    Parameters
    ----------
    adata
        Either of two aligned objects.
    groupby
        A column of labels in `obs`, to show each group's confidence in place of a histogram.
    basis
        An embedding in `obsm`: by default the UMAP, or else a t-SNE of `X_magan`.
    fit_key
        The `key_added` of the alignment.
    ax
        Two axes to draw on.

    Returns
    -------
    The two axes: the embedding, and the distribution. Boxes span the quartiles, and whiskers nine cells in ten.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> cytof, rna = panel[::2].copy(), rna[1::2][rna.obs["cell_type"][1::2] != "B cell"].copy()
    >>> scm.tl.align(cytof, rna)
    >>> axes = scm.pl.confidence(cytof, groupby="cell_type")
    """
    values = read_field(adata, "obs", f"{fit_key}_confidence", CALL).to_numpy(float)
    groups = None if groupby is None else _read_labels(adata, groupby, "groupby")
    shown, real = shown_rows(adata.n_obs, None if groups is None else groups.codes), real_cells(adata)
    if basis in (fit_key, f"X_{fit_key}") or (basis is None and "X_umap" not in adata.obsm):
        (points,), name = flatten([read_array(adata, f"X_{fit_key}", CALL)], [shown]), "t-SNE"
    else:
        points, name = read_embedding(adata, basis, "X_umap")
        points = points[shown]

    height = _height(0 if groups is None else len(groups.categories))
    axes = get_axes(ax, 2, (max(5.2, 0.8 * height), height))
    scatter_values(axes[0], points, values[shown], "confidence", vmin=0, vmax=1)
    label_picture(axes[0], "Confidence of each cell's match", name)
    if groups is None:
        axes[1].hist(values[real], 40, range=(0, 1), color=BLUE)
        label_axes(axes[1], "Distribution", "confidence", "cells")
    else:
        _boxes(axes[1], values[real], groups[real], (adata, str(groupby)))
        label_axes(axes[1], "Confidence by group", "confidence", f"{groupby} (cells)")
    return axes


def held_out_markers(scores: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Show how well each hidden marker was predicted.

    Parameters
    ----------
    scores
        The result of `metrics.held_out_markers`.
    ax
        The axes to draw on.

    Returns
    -------
    The axes, with the best marker at the top and a dashed line at the median.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate(1000)
    >>> ax = scm.pl.held_out_markers(scm.metrics.held_out_markers(panel, rna, markers=["CD3", "CD19"]))
    """
    if not isinstance(scores, pd.DataFrame) or "r" not in scores or scores.empty:
        raise TypeError("scores must be the table that `scm.metrics.held_out_markers` returns, with its column 'r'.")
    r = scores["r"].sort_values(na_position="first")
    (ax,) = get_axes(ax, size=(5.5, 1.4 + 0.22 * len(r)))
    ax.bar_label(ax.barh(np.arange(len(r)), r, 0.7, color=BLUE), fmt="%.2f", padding=2, fontsize="x-small")
    ax.axvline(r.median(), color="black", linestyle="--", linewidth=0.8)
    ax.set_yticks(np.arange(len(r)), [literal(name) for name in r.index], fontsize="small")
    ax.set(xlim=(r.min() - 0.15 if r.min() < 0 else 0, 1.08), ylim=(-0.7, len(r) - 0.3))
    label_axes(ax, f"Held-out markers: median r = {r.median():.2f}", "r between measured and predicted", "marker")
    return ax


def label_transfer(
    adata: AnnData, key: str, *, groupby: str | None = None, ax: Axes | Sequence[Axes] | None = None
) -> list[Axes]:
    """Show how sure each transferred label is, and how the labels fall among the cells' own groups.

    Parameters
    ----------
    adata
        The target of `tl.transfer_labels`.
    key
        The column that was transferred.
    groupby
        A column of `obs` to compare with, such as gates or clusters; by default `key`, if the target has it too.
    ax
        The axes to draw on: one, or two if there is a column to compare with.

    Returns
    -------
    A list of the axes: the probabilities of each label, and the share of each group that got each label.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> cytof, rna = panel[::2].copy(), rna[1::2].copy()
    >>> scm.tl.align(cytof, rna)
    >>> scm.tl.transfer_labels(rna, cytof, "cell_type")
    >>> axes = scm.pl.label_transfer(cytof, "cell_type")
    """
    probability = read_field(adata, "obs", f"{key}_probability", TRANSFER).to_numpy(float)
    real, groupby = real_cells(adata), key if groupby is None and key in adata.obs else groupby
    labels = _read_labels(adata, f"{key}_transferred", "key")[real]
    groups = None if groupby is None else _read_labels(adata, groupby, "groupby")[real]

    height = _height(max(len(labels.categories), 0 if groups is None else len(groups.categories)))
    axes = get_axes(ax, 1 if groups is None else 2, (height + 1.5, height))
    _boxes(axes[0], probability[real], labels, (adata, f"{key}_transferred"))
    label_axes(axes[0], "Probability of each transferred label", "probability", f"{key}_transferred (cells)")
    if groups is not None:
        _confusion(axes[1], groups, labels)
        label_axes(axes[1], "Labels that each group got", f"{key}_transferred", groupby)
    return axes


def _read_labels(adata: AnnData, key: str, option: str) -> pd.Categorical:
    labels = read_groups(adata, key, option)
    if len(labels.categories) > MAX_GROUPS:
        raise ValueError(f"obs[{key!r}] has {len(labels.categories)} groups, and {MAX_GROUPS} fit. Use a coarser one.")
    return labels


def _height(n_groups: int) -> float:
    return max(4, 2 + 0.2 * n_groups)


def _present(groups: pd.Categorical) -> tuple[np.ndarray, list[str]]:
    """Codes and names of the groups that have cells, with the unlabelled cells last."""
    present, codes = np.unique(np.where(groups.codes < 0, len(groups.categories), groups.codes), return_inverse=True)
    names = [*map(literal, groups.categories), "no label"]
    return codes, [names[code] for code in present]


def _boxes(ax: Axes, values: np.ndarray, groups: pd.Categorical, source: tuple[AnnData, str]) -> None:
    codes, names = _present(groups)
    table = pd.Series(values).groupby(codes).quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack().to_numpy()
    colors = {literal(name): color for name, color in category_colors(list(groups.categories), source).items()}
    places, (low, first, median, third, high) = np.arange(len(names)), table.T
    ax.hlines(places, low, high, color="black", linewidth=0.8, zorder=1)
    ax.barh(places, third - first, 0.7, first, color=[colors.get(name, GREY) for name in names], zorder=2)
    ax.vlines(median, places - 0.35, places + 0.35, color="black", zorder=3)
    ticks = [f"{name} ({size:,})" for name, size in zip(names, np.bincount(codes), strict=True)]
    ax.set_yticks(places, ticks, fontsize="small")
    ax.set(xlim=(-0.02, 1.02), ylim=(len(names) - 0.3, -0.7))


def _confusion(ax: Axes, groups: pd.Categorical, labels: pd.Categorical) -> None:
    """Columns are ordered by the row that they fit best, so that agreement shows as a diagonal."""
    (rows, row_names), (columns, column_names) = _present(groups), _present(labels)
    counts = np.zeros((len(row_names), len(column_names)))
    np.add.at(counts, (rows, columns), 1)
    shares = counts / counts.sum(1, keepdims=True)
    order = np.lexsort((shares.argmax(0), np.array(column_names) == "no label"))
    image = ax.imshow(shares[:, order], cmap="Blues", vmin=0, vmax=1, aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="share of the group", shrink=0.8)
    ax.set_xticks(range(len(order)), [column_names[i] for i in order], rotation=45, ha="right", fontsize="small")
    ax.set_yticks(range(len(row_names)), row_names, fontsize="small")
