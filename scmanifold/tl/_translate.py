"""The other side's features, for aligned cells or for new ones."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from anndata import AnnData

from .._adata.cells import require_anndata
from .._adata.matrix import is_dask, map_rows
from .._adata.memory import require_memory
from .._adata.store import read_field
from .._markers import find_features
from ._aligned import CALL, SideModel, Stored, encode_new, load_alignment, map_cells, read_as_fitted
from ._like import like_cells


def translate(
    adata: AnnData,
    *,
    features: str | Iterable[str] | None = None,
    reference: AnnData | None = None,
    fit_key: str = "magan",
) -> AnnData:
    """Predict the other side's features for these cells.

    Parameters
    ----------
    adata
        An aligned object, or with `reference` new cells of either side's kind.
    features
        Any features of the other side. By default its markers, or for RNA its linked genes.
    reference
        An aligned object, whose model is applied to `adata` without training. `adata` is not changed.
    fit_key
        The `key_added` of the alignment.

    Returns
    -------
    A new object of predictions, in the other side's units; counts are expected counts at its median depth. It has the
    cells' `obs` and embeddings. With `reference` it also has `obsm["X_magan"]`, `obs["magan_confidence"]` and the
    model, so that it can be the target of `transfer_labels`. If `adata.X` is a Dask array, so is its `X`.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> cytof, rna, later = panel[:800].copy(), rna[1000:].copy(), panel[800:1000].copy()
    >>> scm.tl.align(cytof, rna)
    >>> scm.tl.translate(cytof, features=["MS4A1", "gene20"]).shape
    (800, 2)
    >>> scm.tl.translate(later, reference=cytof).n_obs
    200
    """
    require_anndata(adata, "adata")
    stored = load_alignment(adata, fit_key) if reference is None else _side_for(adata, reference, fit_key)
    other = stored.other
    columns = (
        other.shown
        if features is None
        else find_features(other.var, [features] if isinstance(features, str) else list(features))
    )
    if reference is None:
        return like_cells(
            adata, slice(None), translated_values(adata, stored, columns, fit_key), other.var.iloc[columns]
        )

    cells = read_as_fitted(adata, stored.own, "adata")
    encoded = encode_new(adata, stored.own, cells, "adata")
    result = like_cells(adata, slice(None), _predict(encoded, stored, columns), other.var.iloc[columns])
    mapped = map_cells(adata, cells, stored.own.mapper, encoded)
    result.obsm.pop(f"{fit_key}_translated", None)
    result.obsm[f"X_{fit_key}"] = np.ascontiguousarray(mapped.embedding)
    result.obs[f"{fit_key}_confidence"], result.obs[f"{fit_key}_support"] = mapped.confidence, mapped.support
    result.uns[fit_key] = {**reference.uns[fit_key], "side": stored.side, "translated": other.names[other.shown]}
    return result


def translated_values(adata: AnnData, stored: Stored, columns: np.ndarray, key: str | None, name: str = "adata") -> Any:
    """Those columns of the other side: from `obsm` under `key` if they are all there, else from the model."""
    shown = stored.other.shown
    if key is not None and np.isin(columns, shown).all() and not is_dask(adata.X if not adata.isbacked else None):
        values = np.asarray(read_field(adata, "obsm", f"{key}_translated", CALL, name))
        return values[:, shown.searchsorted(columns)]
    return _predict(encode_new(adata, stored.own, read_as_fitted(adata, stored.own, name), name), stored, columns)


def _predict(encoded: Any, stored: Stored, columns: np.ndarray) -> Any:
    if not is_dask(encoded):
        what = f"A translation into {len(columns)} features"
        require_memory(4 * len(encoded) * len(columns), what, "Name fewer `features`, or translate fewer cells.")
    return map_rows(encoded, partial(_predict_block, stored.own, stored.other, columns), len(columns), lazy=True)


def _predict_block(own: SideModel, other: SideModel, columns: np.ndarray, encoded: np.ndarray) -> np.ndarray:
    return other.decode(own.mapper.images(encoded), columns)


def _side_for(adata: AnnData, reference: AnnData, key: str) -> Stored:
    """The reference's side, unless the new cells have more of the other side's features."""
    stored = load_alignment(reference, key, "reference")
    own, other = (np.mean(adata.var_names.unique().get_indexer(side.names) >= 0) for side in (stored.own, stored.other))
    return stored if own >= other else Stored(stored.alignment, "b" if stored.side == "a" else "a", stored.fit_id)
