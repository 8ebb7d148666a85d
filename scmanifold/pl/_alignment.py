"""Plots of the joint embedding."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._adata.annotations import read_groups, some
from .._geometry.layout import fit_layout
from .._geometry.sketch import uniform_rows
from ..tl._aligned import read_joint
from ._common import (
    BLUE,
    GREY,
    MAX_POINTS,
    ORANGE,
    add_legend,
    category_colors,
    get_axes,
    label_axes,
    scatter_groups,
    scatter_values,
    shown_rows,
)

MAX_GROUPS = 102


def alignment(
    adata_a: AnnData,
    adata_b: AnnData,
    *,
    color: str | None = None,
    names: tuple[str, str] = ("A", "B"),
    fit_key: str = "magan",
    ax: Axes | Sequence[Axes] | None = None,
) -> list[Axes]:
    """Show the joint embedding by side, and each side by label.

    Good mixing does not show that the matches are right: see :func:`confidence` and :func:`held_out_markers`.

    Parameters
    ----------
    adata_a, adata_b
        Objects in the same embedding.
    color
        An `obs` column of labels or numbers. A side that lacks it shows the result of `tl.transfer_labels`.
    names
        What to call the two sides.
    fit_key
        The `key_added` of the alignment.
    ax
        The axes to draw on: one, or three with `color`.

    Returns
    -------
    A list of the axes. They show a t-SNE of `X_magan`, for at most 30,000 cells a side.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> cytof, rna = panel[::2].copy(), rna[1::2].copy()
    >>> scm.tl.align(cytof, rna)
    >>> axes = scm.pl.alignment(cytof, rna, color="cell_type", names=("CyTOF", "RNA"))
    """
    if isinstance(names, str) or len(set(names)) != 2:
        raise ValueError(f"names must be two different names, such as ('CyTOF', 'RNA'), not {names!r}.")
    objects = adata_a, adata_b
    embeddings = read_joint(fit_key, adata_a=adata_a, adata_b=adata_b)
    keys = [] if color is None else _color_keys(objects, color)
    columns = [_read_color(adata, key) for adata, key in zip(objects, keys, strict=False)]
    codes = [getattr(column, "codes", None) for column in columns] or [None, None]
    rows = [shown_rows(adata.n_obs, own) for adata, own in zip(objects, codes, strict=True)]
    points = flatten(embeddings, rows)

    labels = list(dict.fromkeys(label for column in columns for label in getattr(column, "categories", [])))
    legend_width = -(-len(labels) // 24) * (
        0.6 + 0.065 * max((len(str(label)) for label in labels), default=0)
    )  # inches
    axes = get_axes(ax, 1 + len(keys), (4.2 + (1 + legend_width) / (1 + len(keys)), 4.4))
    _scatter_together(axes[0], points, names)
    label_picture(axes[0], "Joint embedding")
    if keys:
        shown = [column[own] for column, own in zip(columns, rows, strict=True)]
        _scatter_sides(axes[1:], points, shown, keys, category_colors(labels, *zip(objects, keys, strict=True)))
    for panel, name, key in zip(axes[1:], names, keys, strict=False):
        label_picture(panel, f"{name}: {key}")
        panel.set(xlim=axes[0].get_xlim(), ylim=axes[0].get_ylim())
    return axes


def flatten(embeddings: Sequence[np.ndarray], rows: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Those rows of each embedding in one picture, which does not depend on the rows that are asked for."""
    rng = np.random.default_rng(0)
    layout = fit_layout(np.vstack([x[uniform_rows(len(x), MAX_POINTS, rng)] for x in embeddings]), rng)
    return [layout(x[own]) for x, own in zip(embeddings, rows, strict=True)]


def label_picture(ax: Axes, title: object, name: str = "t-SNE") -> None:
    label_axes(ax, title, f"{name} 1", f"{name} 2")
    ax.set(xticks=[], yticks=[])


def _color_keys(objects: Sequence[AnnData], color: str) -> list[str]:
    if not any(key in adata.obs for adata in objects for key in (color, f"{color}_transferred")):
        known = objects[0].obs.columns.union(objects[1].obs.columns, sort=False)
        raise KeyError(f"color={color!r} is not an obs column of either object. They have {some(known, 20)}.")
    return [
        f"{color}_transferred" if color not in x.obs and f"{color}_transferred" in x.obs else color for x in objects
    ]


def _read_color(adata: AnnData, key: str) -> pd.Categorical | np.ndarray:
    """A side that lacks the column has no labels."""
    if key not in adata.obs:
        return pd.Categorical.from_codes(np.full(adata.n_obs, -1), [])
    column: pd.Series = adata.obs[key]
    if column.dtype.kind == "f" or (column.dtype.kind in "iu" and column.nunique() > MAX_GROUPS):
        return column.to_numpy(float, na_value=np.nan)
    labels = read_groups(adata, key, "color")
    if len(labels.categories) > 3 * MAX_GROUPS:
        raise ValueError(f"color={key!r} has {len(labels.categories)} labels, too many to show. Use another column.")
    return labels


def _scatter_together(ax: Axes, points: Sequence[np.ndarray], names: tuple[str, str]) -> None:
    """A much larger side is thinned, or it would hide the other. The points are in random order."""
    ax.update_datalim(np.vstack(points))
    points = [own[: 2 * max(1000, min(map(len, points)))] for own in points]
    sides = pd.Categorical.from_codes(np.repeat([0, 1], [len(own) for own in points]), list(names))
    scatter_groups(ax, np.vstack(points), sides, {names[0]: BLUE, names[1]: ORANGE})


def _scatter_sides(
    axes: Sequence[Axes],
    points: Sequence[np.ndarray],
    columns: Sequence[pd.Categorical | np.ndarray],
    keys: Sequence[str],
    colors: dict[Any, Any],
) -> None:
    """Both panels use the same colours, and share one legend."""
    numbers = pd.Series(np.concatenate([np.empty(0), *(x for x in columns if isinstance(x, np.ndarray))]))
    for panel, own, column, key in zip(axes, points, columns, keys, strict=True):
        if isinstance(column, pd.Categorical):
            scatter_groups(panel, own, column, colors)
        else:
            scatter_values(panel, own, column, key, vmin=numbers.min(), vmax=numbers.max())
    if numbers.empty and (legend := axes[0].get_legend()):
        legend.remove()
        add_legend(axes[1], colors | ({"no label": GREY} if any(pd.isna(x).any() for x in columns) else {}))
