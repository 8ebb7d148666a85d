"""What all plots share: axes, colours, literal text and scatter plots that stay fast."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from .._geometry.sketch import equal_quotas

MAX_POINTS = 30_000
AXIS_NAMES = {"pca": "PC", "sugar": "PC", "tsne": "t-SNE"}
BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "frameon": False}  # a legend's place
GREY, BLUE, ORANGE = "#c8c8c8", "#0072b2", "#d55e00"


def literal(text: object) -> str:
    """Users' text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def get_axes(ax: Axes | Sequence[Axes] | None, n_panels: int = 1, size: tuple[float, float] = (5.2, 4)) -> list[Axes]:
    """The axes given, or a new row of panels."""
    if ax is None:
        _, grid = plt.subplots(1, n_panels, figsize=(size[0] * n_panels, size[1]), layout="constrained", squeeze=False)
        return list(grid[0])
    axes = list(np.ravel(np.array(ax, dtype=object)))
    if len(axes) != n_panels:
        raise ValueError(f"This plot has {n_panels} panels, so `ax` must hold {n_panels} axes, not {len(axes)}.")
    return axes


def label_axes(ax: Axes, title: object, x: object, y: object) -> None:
    ax.set(title=literal(title), xlabel=literal(x), ylabel=literal(y))
    ax.spines[["top", "right"]].set_visible(False)


def read_embedding(adata: AnnData, basis: str | None, fallback: str) -> tuple[np.ndarray, str]:
    """Two columns of `basis`, by default the UMAP or else `fallback`, and a name for the axes."""
    options = ["X_umap", fallback] if basis is None else [f"X_{basis}", basis]
    key = next((key for key in options if key in adata.obsm), None)
    if key is None:
        raise KeyError(f"obsm has no {options[0]!r}, only {list(adata.obsm)}. Name one of those as `basis`.")
    points = np.asarray(adata.obsm[key])[:, :2]
    name = key.removeprefix("X_")
    return np.pad(points, ((0, 0), (0, 2 - points.shape[1]))), AXIS_NAMES.get(name, name.upper())


def category_colors(categories: Sequence[Any], *sources: tuple[AnnData, str]) -> dict[Any, Any]:
    """A colour for each category: from `uns[key + "_colors"]` of the first source that has it, else scanpy's."""
    from scanpy.plotting import palettes

    palette = palettes.default_20 if len(categories) <= 20 else palettes.default_102
    colors = {category: palette[i % len(palette)] for i, category in enumerate(categories)}
    for adata, key in reversed(sources):
        if key in adata.obs and f"{key}_colors" in adata.uns:
            stored = zip(pd.Categorical(adata.obs[key]).categories, adata.uns[f"{key}_colors"], strict=False)
            colors.update((category, color) for category, color in stored if category in colors)
    return colors


def shown_rows(n_rows: int, codes: np.ndarray | None = None) -> np.ndarray:
    """A bounded number of rows in random order. With `codes`, small groups are shown whole."""
    order = np.random.default_rng(0).permutation(n_rows)
    if codes is None or n_rows <= MAX_POINTS:
        return order[:MAX_POINTS]
    shuffled = pd.Series(codes[order].astype(np.int64) + 1)
    quotas = equal_quotas(np.bincount(shuffled), MAX_POINTS)
    return order[shuffled.groupby(shuffled).cumcount().to_numpy() < quotas[shuffled]]


def point_style(n_points: int) -> dict[str, Any]:
    return {"s": float(np.clip(20_000 / max(n_points, 1), 1.5, 25)), "linewidths": 0, "rasterized": True}


def scatter_groups(ax: Axes, points: np.ndarray, groups: pd.Categorical, colors: Mapping[Any, Any]) -> None:
    """Points coloured by group, with a legend. Unlabelled points are grey."""
    rows = shown_rows(len(points), groups.codes)
    table = to_rgba_array([*(colors[category] for category in groups.categories), GREY])
    ax.scatter(points[rows, 0], points[rows, 1], c=table[groups.codes[rows]], **point_style(len(rows)))
    entries = {category: colors[category] for category in groups.categories}
    add_legend(ax, entries | ({"no label": GREY} if (groups.codes < 0).any() else {}))


def scatter_values(ax: Axes, points: np.ndarray, values: np.ndarray, label: object, **style: Any) -> None:
    """Points coloured by value, with a colour bar."""
    rows = shown_rows(len(points))
    drawn = ax.scatter(points[rows, 0], points[rows, 1], c=values[rows], **point_style(len(rows)) | style)
    ax.figure.colorbar(drawn, ax=ax, label=literal(label), shrink=0.8)


def add_legend(ax: Axes, colors: Mapping[Any, Any], marker: str = "o") -> None:
    """A legend to the right of the axes."""
    handles = [Line2D([], [], marker=marker, linestyle="", color=color) for color in colors.values()]
    legend = ax.legend(
        handles,
        ["x"] * len(handles),
        fontsize="small" if len(handles) <= 14 else "x-small",
        ncols=1 + (len(handles) - 1) // 24,
        **BESIDE,
    )
    for text, name in zip(legend.get_texts(), colors, strict=True):
        text.set_text(literal(name))  # passed as labels, names that start with an underscore would be dropped
