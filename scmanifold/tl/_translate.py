"""The other side's features, for aligned cells or for new ones."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.cells import Cells, require_anndata
from .._adata.matrix import is_dask, map_rows
from .._adata.memory import require_memory
from .._adata.store import read_array
from .._adata.write import write_results
from .._markers import find_features
from ._align_apply import encode_stored, map_cells, read_new, read_unchanged, result_fields
from ._align_replicates import corrected_features
from ._aligned import CALL, SideModel, Stored, load_alignment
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
        An aligned object, whose model is applied to `adata` without training. If both sides have the same
        features, the new cells are taken to be of this object's side. `adata` is not changed.
    fit_key
        The `key_added` of the alignment.

    Returns
    -------
    A new object of predictions, in the other side's units; counts are expected counts at its median depth. It has the
    cells' `obs` and embeddings. If the cells' values are a Dask array, so is its `X`. With `reference` it also has the
    fields that `tl.align` writes, so it can be the target of `transfer_labels`; for new cells of a replicate's side B,
    those include the corrected `layers["magan"]`.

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
    columns = other.shown if features is None else find_features(other.var, features)
    if reference is None:
        return like_cells(adata, slice(None), _own_values(adata, stored, columns, fit_key), other.var.iloc[columns])

    cells = read_new(adata, stored.own, "adata")
    encoded = encode_stored(adata, stored.own, cells, "adata")
    _require_room(encoded, columns)
    mapped = map_cells(adata, cells, stored.own.mapper, encoded)
    if is_dask(encoded):
        values = _predicted(encoded, stored, columns)
    else:
        values = map_rows(mapped.images, other.decoding(columns), len(columns))
    result = like_cells(adata, slice(None), values, other.var.iloc[columns])
    fields = result_fields(fit_key, mapped, other, {**reference.uns[fit_key], **stored.record(cells)})
    if stored.side == "b" and stored.alignment.correction is not None:
        fields["layers"] = {fit_key: corrected_features(stored.alignment, cells, mapped.images, columns)}
    write_results((result, fields))
    return result


def predict(adata: AnnData, cells: Cells, stored: Stored, columns: np.ndarray, name: str) -> Any:
    """Those features of the other side; lazy for Dask."""
    if not len(columns):
        return np.empty((adata.n_obs, 0), np.float32)
    encoded = encode_stored(adata, stored.own, cells, name)
    _require_room(encoded, columns)
    return _predicted(encoded, stored, columns)


def _own_values(adata: AnnData, stored: Stored, columns: np.ndarray, key: str) -> Any:
    """From `obsm` if they are all there, so that it does not matter what has since become of `X`."""
    shown, layer = stored.other.shown, stored.own.layer
    lazy = not adata.isbacked and is_dask(adata.X if layer is None else adata.layers.get(layer))
    if lazy or not np.isin(columns, shown).all():
        return predict(adata, read_unchanged(adata, stored.own, key, "adata"), stored, columns, "adata")
    return read_array(adata, f"{key}_translated", CALL)[:, shown.searchsorted(columns)]


def _require_room(encoded: Any, columns: np.ndarray) -> None:
    if not is_dask(encoded):
        what = f"A translation into {len(columns)} features"
        require_memory(4 * len(encoded) * len(columns), what, "Name fewer `features`, or translate fewer cells.")


def _predicted(encoded: Any, stored: Stored, columns: np.ndarray) -> Any:
    mapper, decode = stored.own.mapper, stored.other.decoding(columns)
    return map_rows(encoded, lambda block: decode(mapper.images(block)), len(columns), lazy=True)


def _side_for(adata: AnnData, reference: AnnData, key: str) -> Stored:
    """The reference's side, unless the new cells' features are more like the other side's."""
    stored = load_alignment(reference, key, "reference")
    return stored if _likeness(adata, stored.own) >= _likeness(adata, stored.other) else stored.opposite()


def _likeness(adata: AnnData, side: SideModel) -> tuple[bool, int]:
    """Whether the cells have most of the side's features, and how many. RNA can have all of a panel's names."""
    if side.only_rep:
        return side.use_rep in adata.obsm, 0
    found = pd.Index(side.names).isin(adata.var_names)
    return bool(found.mean() > 0.9), int(found.sum())
