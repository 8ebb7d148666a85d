"""The density of a filled object, without and with its generated cells."""

import numpy as np
from anndata import AnnData

from ..._sugar.degree import compare_densities
from ..annotations import real_cells
from ..store import read_array, read_field


def densities_before_and_after(adata: AnnData, rows: np.ndarray, fit_key: str) -> tuple[np.ndarray, np.ndarray]:
    """The share of the real cells, and of all cells, within one bandwidth of the cells at `rows`."""
    require_filled(adata, fit_key)
    real = real_cells(adata)
    if len(real) < 2:
        raise ValueError(f"adata has {len(real)} measured cells, and a density needs at least 2.")
    points = read_array(adata, f"X_{fit_key}", "tl.sugar")
    weights = adata.uns.get(fit_key, {}).get("component_weights", 1)
    return compare_densities(points * np.asarray(weights, np.float32), real, rows, np.random.default_rng(0))


def require_filled(adata: AnnData, fit_key: str) -> None:
    """The input of `sugar` gains a density but no cells, and is easily passed by mistake."""
    if isinstance(adata, AnnData) and f"{fit_key}_level" in adata.obs and f"{fit_key}_generated" not in adata.obs:
        raise KeyError("adata is the input of `tl.sugar`. Pass what it returned: `filled = scm.tl.sugar(adata)`.")
    read_field(adata, "obs", f"{fit_key}_generated", "tl.sugar")
