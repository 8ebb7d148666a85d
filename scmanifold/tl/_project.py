"""Applying a stored manifold: to new cells, or for a few features."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import torch
from anndata import AnnData

from .._adata.annotations import require_key, some
from .._adata.cells import Cells, read_cells
from .._adata.memory import require_memory
from .._adata.store import pack, read_array, require_unchanged
from .._adata.units import Scale
from .._adata.write import write_results
from .._geometry.sketch import uniform_rows
from .._markers import find_features
from .._mfcgan.measured import Measured
from .._training.device import pick_device
from ._denoise import require_other_key, result_fields
from ._fitted import FittedManifold, Reading, load_manifold, read_guide, require_room_for_layer
from ._like import like_cells

PACKED_KEYS = ("model", "kind", "checksum", "format_version")


def project(
    adata: AnnData,
    reference: AnnData,
    *,
    write_layer: bool = True,
    layer: str | None = None,
    scale: Scale = "auto",
    fit_key: str = "mfcgan",
    key_added: str | None = None,
    device: str | torch.device | None = None,
) -> None:
    """Denoise new cells with the manifold that was fitted to `reference`.

    Parameters
    ----------
    adata
        The new cells, with all the features of the fit in any order. Other features are copied to the layer.
        Raw and log-normalised counts can stand for each other; other values must be on the reference's scale.
    reference
        The object on which :func:`~scmanifold.tl.denoise` ran. It is not changed.
    write_layer, scale, device
        As in :func:`~scmanifold.tl.denoise`.
    layer
        The layer of `adata` to read. By default the one that was fitted if `adata` has it, or else `X`.
    fit_key
        The `key_added` of the fit.
    key_added
        Replaces `fit_key` in the keys written.

    Returns
    -------
    Nothing. Writes to `adata` the same fields as :func:`~scmanifold.tl.denoise`, with a copy of the model.
    If the fit had a `batch_key` and a batch is new, the effects of the batches are measured on `adata`.

    Examples
    --------
    >>> import scmanifold as scm
    >>> _, rna = scm.datasets.simulate(1000)
    >>> reference, new = rna[:800].copy(), rna[800:].copy()
    >>> scm.tl.denoise(reference)
    >>> scm.tl.project(new, reference)
    """
    fitted, device = load_manifold(reference, fit_key, "reference"), pick_device(device)
    key = fit_key if key_added is None else key_added
    require_key(key)
    if layer is None and fitted.layer is not None and fitted.layer in getattr(adata, "layers", ()):
        layer = fitted.layer
    require_other_key(layer, fitted.use_rep, key)
    cells = read_cells(adata, layer=layer, scale=scale, features=fitted.features, min_cells=0)
    guide, batches = read_guide(adata, fitted.use_rep, fitted), fitted.read_batches(adata)
    if write_layer:
        require_room_for_layer(cells)

    fitted = replace(fitted, reading=_reading_for(cells, fitted.reading), layer=layer)
    located = fitted.locate(cells, guide, device)
    if fitted.batches is not None and fitted.batch_codes(batches).min() < 0:
        fitted = fitted.with_batches(fitted.batches.key, batches, cells, located[:, :-1], np.random.default_rng(0))
    entry = pack(fitted, **{name: value for name, value in reference.uns[fit_key].items() if name not in PACKED_KEYS})
    codes = fitted.batch_codes(batches) if write_layer else None
    write_results((adata, result_fields(fitted, entry, cells, located, codes, key, device)))


def denoised(
    adata: AnnData,
    features: str | Iterable[str],
    *,
    fit_key: str = "mfcgan",
    device: str | torch.device | None = None,
) -> AnnData:
    """Denoised values of a few features, from the stored model and without the dense layer.

    Parameters
    ----------
    adata
        Cells that went through :func:`~scmanifold.tl.denoise` or :func:`~scmanifold.tl.project`, or some of them,
        with the values and all the features that they had then.
    features
        Names from `var_names`, or gene symbols or markers from a `var` column.
    fit_key
        The `key_added` of the fit.
    device
        A torch device; by default a GPU if there is one.

    Returns
    -------
    An object with the denoised values in `X`, and the cells' `obs`, embeddings and colours.

    Examples
    --------
    >>> import scmanifold as scm
    >>> _, rna = scm.datasets.simulate(1000)
    >>> scm.tl.denoise(rna, write_layer=False)
    >>> scm.tl.denoised(rna, ["CD3E", "CD4"]).shape
    (1000, 2)
    """
    fitted, device = load_manifold(adata, fit_key), pick_device(device)
    points = read_array(adata, f"X_{fit_key}", "scm.tl.denoise")
    positions = find_features(adata.var, features)
    if not len(positions):
        raise ValueError("features is empty. Name at least one.")
    require_memory(4 * adata.n_obs * len(positions), "The denoised values", "Ask for fewer `features`.")
    cells = _unchanged_cells(adata, fitted, points)
    places = np.full(adata.n_vars, -1)
    places[cells.features] = np.arange(len(cells.features))
    if (outside := places[positions] < 0).any():
        raise ValueError(f"features {some(adata.var_names[positions[outside]])} were left out of the fit. Drop them.")
    codes = fitted.batch_codes(fitted.read_batches(adata))
    if fitted.batches is not None and codes.min() < 0:
        raise ValueError(f"adata.obs[{fitted.batches.key!r}] has changed since the fit. Run `scm.tl.denoise` again.")
    values = fitted.denoise(cells, points, codes, places[positions], device)
    return like_cells(adata, slice(None), values, adata.var.iloc[positions])


def _reading_for(cells: Cells, fitted: Reading) -> Reading:
    """How to read new cells so that they mean to the model what the fitted ones did."""
    found = Reading.of(cells)
    if fitted.counting is not None and found.counting is not None:
        same_base = found.counting.log_base == fitted.counting.log_base
        same_total = abs(found.counting.total - fitted.counting.total) <= 0.1 * fitted.counting.total
        return fitted if same_base and same_total else found
    if fitted.counting is None and found.units.scale == fitted.units.scale:
        return Reading(replace(fitted.units, nonnegative=found.units.nonnegative and fitted.units.nonnegative), None)
    wanted = "counts, raw or log-normalised" if fitted.counting else f"scale={fitted.units.scale!r}"
    raise ValueError(
        f"{cells.label} reads as scale={found.units.scale!r}, but the manifold was fitted on {wanted}. "
        "Prepare the new cells as the reference was, or set `layer` or `scale`."
    )


def _unchanged_cells(adata: AnnData, fitted: FittedManifold, points: np.ndarray) -> Cells:
    """The cells, once a few have been seen to land where they did at the fit."""
    scale = "transformed" if fitted.reading.counting else fitted.reading.units.scale
    cells = read_cells(adata, layer=fitted.layer, scale=scale, features=fitted.features, min_cells=0)
    guide = read_guide(adata, fitted.use_rep, fitted)
    rows = uniform_rows(adata.n_obs, 100, np.random.default_rng(0))
    sample = fitted.reading(cells.raw(rows)) if guide is None else Measured(guide.raw(rows))
    with np.errstate(all="ignore"):
        again = fitted.manifold.locate(sample)[:, :-1]
    tolerance = 1e-3 * np.linalg.norm(fitted.manifold.anchors.std(0)) + 1e-6
    require_unchanged(again, points[rows], tolerance, cells.label, "scm.tl.denoise")
    return cells
