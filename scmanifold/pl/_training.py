"""The history of a training run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

from .._adata.annotations import some
from .._adata.cells import require_anndata
from ._common import add_legend, get_axes, label_axes

MAX_STEPS_SHOWN = 2000
COLORS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"]


def training(adata: AnnData, *, fit_key: str | None = None, ax: Axes | None = None) -> Axes:
    """Show each loss term at each step of `tl.align` or `tl.denoise`.

    Parameters
    ----------
    adata
        An aligned or denoised object.
    fit_key
        The `key_added` of the fit, if the object holds several.
    ax
        The axes to draw on.

    Returns
    -------
    The axes. Terms are shown before their weights; a run of over 2,000 steps is averaged in windows.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> scm.tl.align(panel, rna)
    >>> ax = scm.pl.training(panel)
    """
    key = _trained_key(adata, fit_key)
    history, weights = adata.uns[key]["history"], adata.uns[key].get("loss_weights", {})
    if not history:
        raise ValueError(f"The fit in adata.uns[{key!r}] took no training steps. Give `max_steps` to ask for some.")
    (ax,) = get_axes(ax, size=(7, 3.6))
    legend = {}
    for term, color in zip(sorted(history), COLORS, strict=False):
        losses = pd.DataFrame({"step": np.arange(len(history[term])) + 1, "loss": history[term]})
        shown = losses.groupby(losses.index // -(-len(losses) // MAX_STEPS_SHOWN)).mean()
        ax.plot(shown["step"], shown["loss"], color=color, linewidth=1.2, marker="o" if len(shown) == 1 else "")
        legend[f"{term} (weight {weights[term]:g})" if term in weights else term] = color
    every_loss = np.concatenate(list(history.values()))
    if 0 < 30 * every_loss.min() < every_loss.max():
        ax.set_yscale("log")
    label_axes(ax, f"Training of {key}", "step", "loss")
    add_legend(ax, legend, marker="s")
    return ax


def _trained_key(adata: AnnData, fit_key: str | None) -> str:
    require_anndata(adata, "adata")
    keys = [key for key, entry in adata.uns.items() if isinstance(entry, Mapping) and {"history", "fit_id"} <= {*entry}]
    if fit_key is None and len(keys) > 1:
        raise ValueError(f"adata holds several fits ({some(keys, 20)}). Choose one with `fit_key`.")
    if not keys or fit_key not in (None, *keys):
        place = "adata.uns" if fit_key is None else f"adata.uns[{fit_key!r}]"
        advice = f"Give one of {some(keys, 20)} as `fit_key`." if keys else "Run one of them first."
        raise KeyError(f"{place} holds no result of `scm.tl.align` or `scm.tl.denoise`. {advice}")
    return fit_key or keys[0]
