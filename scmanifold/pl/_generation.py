"""Plots of generated cells."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.legend_handler import HandlerTuple
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullFormatter

from .._adata.annotations import read_groups, real_cells
from .._adata.cells import require_anndata
from .._adata.filled.density import densities_before_and_after, require_filled
from ._common import (
    BESIDE,
    GREY,
    ORANGE,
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

MAX_GROUPS = 100


def sugar(
    adata: AnnData, *, basis: str | None = None, fit_key: str = "sugar", ax: Sequence[Axes] | None = None
) -> list[Axes]:
    """Show real and generated cells on an embedding, and the density before and after.

    Parameters
    ----------
    adata
        The result of `tl.sugar`.
    basis
        An embedding in `obsm`: by default the UMAP, or else the first two components of `X_sugar`.
    fit_key
        The `key_added` of `tl.sugar`.
    ax
        Three axes to draw on.

    Returns
    -------
    The three axes. Densities are measured in `X_sugar`, not in the picture, and share one colour scale.

    Examples
    --------
    >>> import scmanifold as scm
    >>> axes = scm.pl.sugar(scm.tl.sugar(scm.datasets.simulate(1000)[0]))
    """
    require_filled(adata, fit_key)
    points, name = read_embedding(adata, basis, f"X_{fit_key}")
    generated = np.ones(adata.n_obs, np.int8)
    generated[real_cells(adata)] = 0
    shown = shown_rows(adata.n_obs, generated)
    before, after = densities_before_and_after(adata, shown, fit_key)
    real = generated[shown] == 0
    low, high = np.quantile(np.r_[before[real], after] * 100, [0.01, 0.99])

    axes = get_axes(ax, 3, (4.8, 4))
    origin = pd.Categorical.from_codes(generated, ["real", "generated"])
    scatter_groups(axes[0], points, origin, {"real": "#707070", "generated": ORANGE})
    style = point_style(len(shown))  # larger points would make fewer cells look as dense
    for panel, rows, density in ((axes[1], shown[real], before[real]), (axes[2], shown, after)):
        scatter_values(panel, points[rows], density * 100, "cells nearby (%)", norm=LogNorm(low, high * 1.001), **style)
        bar = panel.collections[-1].colorbar
        if bar is not None:
            bar.ax.yaxis.set_major_formatter("{x:g}")
            bar.ax.yaxis.set_minor_formatter(FuncFormatter(_round_tick) if high < 100 * low else NullFormatter())
        panel.set(xlim=axes[0].get_xlim(), ylim=axes[0].get_ylim())
    for panel, title in zip(axes, ["Real and generated cells", "Density before", "Density after"], strict=True):
        label_axes(panel, title, f"{name} 1", f"{name} 2")
        panel.set(xticks=[], yticks=[])
    return axes


def composition(adata: AnnData, groupby: str, *, ax: Axes | None = None) -> Axes:
    """Show each group's share of the real cells, and of all cells once the generated ones are added.

    Parameters
    ----------
    adata
        The result of `tl.sugar`.
    groupby
        A column of labels in `obs`. Generated cells have their parent's.
    ax
        The axes to draw on.

    Returns
    -------
    The axes, with the rarest group at the top and a dashed line where equal shares would lie.

    Examples
    --------
    >>> import scmanifold as scm
    >>> ax = scm.pl.composition(scm.tl.sugar(scm.datasets.simulate(1000)[0]), "cell_type")
    """
    require_anndata(adata, "adata")
    real = real_cells(adata)
    if len(real) == adata.n_obs:
        require_filled(adata, "sugar")
    labels = read_groups(adata, groupby, "groupby")
    n_groups = len(labels.categories)
    if not 0 < n_groups <= MAX_GROUPS:
        raise ValueError(f"groupby={groupby!r} has {n_groups} groups, and 1 to {MAX_GROUPS} fit. Use another column.")
    before, after = (
        np.bincount(codes[codes >= 0], minlength=n_groups) / max(np.sum(codes >= 0), 1)
        for codes in (labels.codes[real], labels.codes)
    )
    order = np.argsort(-before, kind="stable")
    names, places = labels.categories[order], np.arange(n_groups)
    colors = category_colors(list(labels.categories), (adata, groupby))

    (ax,) = get_axes(ax, size=(7.5, 1.6 + 0.24 * n_groups))
    ax.barh(places + 0.2, before[order], 0.4, color=GREY)
    ax.barh(places - 0.2, after[order], 0.4, color=[colors[name] for name in names])
    even = ax.axvline(1 / n_groups, color="black", linestyle="--", linewidth=0.8)
    ax.set_yticks(places, [literal(name) for name in names], fontsize="small")
    ax.set_ylim(-0.7, n_groups - 0.3)
    ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    label_axes(ax, "Composition before and after", "share of cells", groupby)
    after_key = tuple(Patch(color=colors[name]) for name in names[:3])
    ax.legend(
        [Patch(color=GREY), after_key, even],
        ["before", "after", "equal shares"],
        handler_map={tuple: HandlerTuple(None, pad=0)},
        **BESIDE,
    )
    return ax


def _round_tick(value: float, _: int) -> str:
    return f"{value:g}" if f"{value:e}"[0] in "25" else ""
