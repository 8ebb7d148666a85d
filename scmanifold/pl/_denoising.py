"""Plots of denoised values, and of paths and tangents on the manifold."""

from collections.abc import Iterable, Sequence

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from .. import tl
from .._adata.annotations import find_cells, read_groups
from .._adata.matrix import Columns, map_rows, select_matrix
from .._adata.store import read_array, read_field
from .._geometry.arrays import dense
from .._geometry.neighbors import nearest
from .._geometry.sketch import spread_out
from .._markers import find_features
from ..tl._fitted import load_manifold
from ._common import (
    BLUE,
    GREY,
    ORANGE,
    add_legend,
    category_colors,
    get_axes,
    label_axes,
    literal,
    point_style,
    read_embedding,
    scatter_groups,
    scatter_values,
    shown_rows,
)


def denoised(
    adata: AnnData,
    x: str,
    y: str | None = None,
    *,
    color: str | None = None,
    basis: str | None = None,
    fit_key: str = "mfcgan",
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """A pair of features against each other, or one feature on an embedding, before and after denoising.

    Parameters
    ----------
    adata
        An object that holds a result of :func:`~scmanifold.tl.denoise`, with or without the layer.
    x, y
        Feature names. Without `y`, `x` colours an embedding.
    color
        For a pair, an `obs` column of labels.
    basis
        The embedding; by default the UMAP, or else the manifold's first two coordinates.
    fit_key
        The `key_added` of the fit.
    ax
        Two axes.

    Returns
    -------
    The two axes.

    Examples
    --------
    >>> import scmanifold as scm
    >>> _, rna = scm.datasets.simulate(1000)
    >>> scm.tl.denoise(rna)
    >>> axes = scm.pl.denoised(rna, "CD3E", "CD4", color="cell_type")
    """
    fitted, names = load_manifold(adata, fit_key), [x] if y is None else [x, y]
    positions = find_features(adata.var, names)
    groups = None if color is None else read_groups(adata, color, "color")
    before = _columns(adata, fitted.layer, positions)
    if fit_key in adata.layers:
        after = _columns(adata, fit_key, positions)
    else:
        after = dense(tl.denoised(adata, names, fit_key=fit_key).X)
    embedding = read_embedding(adata, basis, f"X_{fit_key}") if y is None else None
    axes = get_axes(ax, 2)
    for panel, values, title in zip(axes, (before, after), ("Measured", "Denoised"), strict=True):
        if embedding is not None:
            low, high = np.quantile(after, [0.002, 0.998])
            scatter_values(panel, embedding[0], values[:, 0], x, vmin=low, vmax=high)
            label_axes(panel, f"{title} {x}", f"{embedding[1]} 1", f"{embedding[1]} 2")
            continue
        if color is None or groups is None:
            rows = shown_rows(len(values))
            panel.scatter(*values[rows].T, color=BLUE, **point_style(len(rows)))
        else:
            scatter_groups(panel, values, groups, category_colors(groups.categories, (adata, color)))
        panel.update_datalim([before.min(0), before.max(0), after.min(0), after.max(0)])
        panel.autoscale_view()
        label_axes(panel, title, x, y)
    if (legend := axes[0].get_legend()) is not None:
        legend.remove()
    return axes


def interpolation(
    path: AnnData, features: str | Iterable[str] | None = None, *, fit_key: str = "mfcgan", ax: Axes | None = None
) -> Axes:
    """Features along a path on the manifold.

    Parameters
    ----------
    path
        What :func:`~scmanifold.tl.interpolate` returned.
    features
        By default the six that change most for their level.
    fit_key
        The `key_added` of the fit.
    ax
        The axes to draw on.

    Returns
    -------
    The axes.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, _ = scm.datasets.simulate(1000)
    >>> scm.tl.denoise(panel)
    >>> path = scm.tl.interpolate(panel, "progenitor", "T cell", groupby="cell_type")
    >>> ax = scm.pl.interpolation(path, ["CD34", "CD3"])
    """
    position = read_field(path, "obs", f"{fit_key}_position", "scm.tl.interpolate", "path")
    values = dense(path.X)
    change = np.ptp(values, axis=0) / (1 + np.abs(values).mean(0))
    positions = np.argsort(-change, kind="stable")[:6] if features is None else find_features(path.var, features)
    colors = category_colors(list(path.var_names[positions]))
    (ax,) = get_axes(ax)
    for column in positions:
        ax.plot(position, values[:, column], color=colors[path.var_names[column]])
    add_legend(ax, colors, "_")
    label_axes(ax, "Along the manifold", "Position, from start to end", "Expected value")
    return ax


def tangents(
    adata: AnnData,
    cells: str | Iterable[str] | None = None,
    *,
    basis: str | None = None,
    n_features: int = 10,
    fit_key: str = "mfcgan",
    ax: Sequence[Axes] | None = None,
) -> list[Axes]:
    """The widest tangent at some cells on an embedding, and the features that load on the first cell's.

    Parameters
    ----------
    adata
        An object that holds a result of :func:`~scmanifold.tl.denoise`.
    cells
        Cell names; by default 30 that are spread over the manifold.
    basis
        The embedding; by default the UMAP, or else the manifold's first two coordinates. A tangent is carried into
        it by a linear fit to the cell's neighbours.
    n_features
        How many loadings to show.
    fit_key
        The `key_added` of the fit.
    ax
        Two axes.

    Returns
    -------
    The two axes.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, _ = scm.datasets.simulate(1000)
    >>> scm.tl.denoise(panel)
    >>> axes = scm.pl.tangents(panel)
    """
    points = read_array(adata, f"X_{fit_key}", "scm.tl.denoise")
    embedding, name = read_embedding(adata, basis, f"X_{fit_key}")
    shown = shown_rows(adata.n_obs)
    if cells is None:
        cells = adata.obs_names[shown[spread_out(points[shown], 30, np.random.default_rng(0))]]
    found = tl.tangents(adata, cells, fit_key=fit_key)
    widest = np.flatnonzero(found.obs[f"{fit_key}_direction"] == 1)
    names = found.obs[f"{fit_key}_cell"].to_numpy()[widest]
    rows = find_cells(adata, names, "cells")
    steps = _carried(dense(found.obsm[f"{fit_key}_tangent"])[widest], points[rows], points[shown], embedding[shown])
    steps *= 0.04 * np.ptp(embedding[shown], axis=0).max()

    left, right = axes = get_axes(ax, 2)
    left.scatter(*embedding[shown].T, color=GREY, **point_style(len(shown)))
    lines = np.stack([embedding[rows] - steps, embedding[rows] + steps], 1)
    left.add_collection(LineCollection(list(lines), colors=[ORANGE] + [BLUE] * (len(rows) - 1), linewidths=2))
    add_legend(left, {names[0]: ORANGE} | ({"other cells": BLUE} if len(rows) > 1 else {}), "_")
    label_axes(left, "Tangents", f"{name} 1", f"{name} 2")
    loadings = dense(found.X)[0]
    top = np.argsort(-np.abs(loadings), kind="stable")[:n_features][::-1]
    right.barh(range(len(top)), loadings[top], color=ORANGE, tick_label=[literal(x) for x in found.var_names[top]])
    label_axes(right, f"Tangent at {names[0]}", "Loading", "Feature")
    return axes


def _columns(adata: AnnData, layer: str | None, positions: np.ndarray) -> np.ndarray:
    matrix, _ = select_matrix(adata, layer, None, "adata")
    return map_rows(matrix, Columns(positions, sparse=False), len(positions))


def _carried(directions: np.ndarray, at: np.ndarray, points: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Unit steps in the embedding that go with moving along each direction."""
    near = nearest(at, points, 50).indices
    along = np.einsum("nkd,nd->nk", points[near] - points[near].mean(1, keepdims=True), directions)
    steps = np.einsum("nk,nkd->nd", along, embedding[near] - embedding[near].mean(1, keepdims=True))
    return steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-30)
