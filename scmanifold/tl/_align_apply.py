"""Applying a side's model to cells: those that it was fitted on, or new ones."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from anndata import AnnData

from .._adata.annotations import read_batches
from .._adata.cells import Cells, read_cells, read_representation
from .._adata.events import suspect_events
from .._adata.matrix import Columns, map_rows
from .._adata.scales import MAX_TRANSFORMED
from .._adata.store import read_array, require_unchanged
from .._adata.units import Units
from .._geometry.arrays import Block, dense, moments
from .._geometry.reduction import most_variable
from .._geometry.sketch import uniform_rows
from .._magan.batches import BatchShifts
from .._magan.model import Mapped, Mapper
from .._markers import technical_channels
from ._aligned import CALL, Encoder, SideModel

BATCH_SAMPLE_SIZE = 5000
N_CHECKED = 300
MIN_COMPARED = 30
TOLERANCE = 0.01  # in the embedding, whose radius is 1


def form_of(raw: Block) -> str:
    """What values look like, coarsely enough that two samples of one experiment agree."""
    data = raw.data if sp.issparse(raw) else raw
    if np.all(data == np.rint(data)) or np.abs(data).max() > MAX_TRANSFORMED:
        return "raw"
    return "centred" if np.sum(data < 0) > 0.3 * np.prod(raw.shape) else "transformed"


def read_new(adata: AnnData, side: SideModel, name: str) -> Cells:
    """New cells' values of the features that `side` was fitted on, checked to mean what they did then."""
    cells = _read(adata, side, side.layer if side.layer in set(adata.layers) or adata.X is None else None, name)
    rows = uniform_rows(cells.n_cells, N_CHECKED, np.random.default_rng(0))
    if not side.only_rep:
        _require_same_form(cells.raw(rows), side, cells.label)
        if len(rows) >= MIN_COMPARED and (representation := _representation(adata, side, name)):
            _require_same_axes(cells.values(rows), representation.raw(rows), side, representation.label)
    return cells


def _require_same_form(raw: Block, side: SideModel, label: str) -> None:
    form, ratio = form_of(raw), float(abs(raw).max()) / side.largest
    if {form, side.form} == {"centred", "transformed"}:  # a few cells of one kind can look like either
        differs = raw.shape[0] >= MIN_COMPARED and form == "centred" and side.units.nonnegative
    else:  # values near the limit between the two forms can fall on either side of it
        differs = form != side.form and not (side.units.scale == "transformed" and 1 / 3 < ratio < 3)
    if differs and ratio > 0:
        raise ValueError(
            f"{label} looks {form}, but the model was fitted on values that look {side.form} "
            f"(scale={side.units.scale!r}). Prepare the new cells as the reference was."
        )


def _require_same_axes(values: Block, points: np.ndarray, side: SideModel, label: str) -> None:
    """Components that were computed anew point in other directions, and predict the features worse than none do."""
    features = most_variable(*moments(values), N_CHECKED)
    inputs, measured = side.mapper.to_inputs(side.encoder(values, points)), dense(values[:, features])
    errors = [np.square(side.transformed(x, features) - measured).sum() for x in (inputs, 0 * inputs)]
    if errors[0] > 1.1 * errors[1]:
        raise ValueError(
            f"{label} does not have the axes that the model was fitted on. Project the new cells on the reference's, "
            "as `scanpy.tl.ingest` does, or align without `use_rep`."
        )


def read_unchanged(adata: AnnData, side: SideModel, key: str, name: str) -> Cells:
    """An aligned object's cells, once a few have been seen to land where they did at the fit."""
    cells, representation = _read(adata, side, side.layer, name), _representation(adata, side, name)
    rows = uniform_rows(cells.n_cells, N_CHECKED, np.random.default_rng(0))
    with np.errstate(all="ignore"):
        beside = None if representation is None else representation.raw(rows)
        features = side.encoder(cells.values(rows), beside)
        if side.batch_shifts is not None:
            batches = read_batches(adata, side.batch_key, name)
            codes = side.batch_codes(batches.categories)[batches.codes[rows]]
            features = side.batch_shifts(features, codes)
        again = side.mapper.split(side.mapper(features)).embedding
    stored = read_array(adata, f"X_{key}", CALL, name)[rows]
    label = cells.label if side.batch_shifts is None else f"{cells.label} or {name}.obs[{side.batch_key!r}]"
    require_unchanged(again, stored, TOLERANCE, label, CALL)
    return cells


def _read(adata: AnnData, side: SideModel, layer: str | None, name: str) -> Cells:
    """Nothing is detected or refused for its scale: the units are the model's."""
    if side.only_rep:
        return read_cells(adata, use_rep=side.use_rep, name=name, min_cells=0, features=side.names)
    cells = read_cells(adata, layer=layer, scale="transformed", name=name, min_cells=0, features=side.names)
    return replace(cells, units=side.units, left_out=adata.var_names.to_numpy(object)[technical_channels(adata.var)])


def _representation(adata: AnnData, side: SideModel, name: str) -> Cells | None:
    return read_representation(adata, side.use_rep, name, min_width=side.encoder.reduction.features.max() + 1)


def encode(encoder: Encoder, cells: Cells, representation: Cells | None, *, lazy: bool = False) -> Any:
    beside = [] if representation is None else [dense(representation.raw(slice(None)))]
    width = len(encoder.reduction.variances) + encoder.link_matrix.shape[1]
    return map_rows(cells.matrix, partial(_encoded, encoder, cells.columns, cells.units), width, *beside, lazy=lazy)


def _encoded(encoder: Encoder, columns: Columns, units: Units, block: Block, *representation: np.ndarray) -> np.ndarray:
    return encoder(units.forward(columns(block)), *representation)


def remove_batches(features: Any, shifts: BatchShifts | None, codes: np.ndarray) -> Any:
    if shifts is None:
        return features
    return map_rows(features, lambda x, code: shifts(x, code[:, 0]), features.shape[1], codes[:, None], lazy=True)


def encode_stored(adata: AnnData, side: SideModel, cells: Cells, name: str) -> Any:
    """Lazy for Dask. A batch that the fit did not see gets shifts of its own, as do cells without the column."""
    features = encode(side.encoder, cells, _representation(adata, side, name), lazy=True)
    if side.batch_shifts is None:
        return features
    batches = read_batches(adata, side.batch_key if side.batch_key in adata.obs else None, name)
    populations, known = side.batch_shifts.populations, side.batch_codes(batches.categories)
    shifts = side.batch_shifts.shifts[known]
    for code in np.flatnonzero(known < 0):
        rows = np.flatnonzero(batches.codes == code)
        rows = rows[uniform_rows(len(rows), BATCH_SAMPLE_SIZE, np.random.default_rng(0))]
        shifts[code] = populations.shifts(np.asarray(features[rows]), np.ones(len(rows)))
    return remove_batches(features, BatchShifts(populations, shifts), batches.codes)


def map_cells(
    adata: AnnData, cells: Cells, mapper: Mapper, features: Any, device: torch.device | str = "cpu"
) -> Mapped:
    """Beads, dead cells and debris get no support."""
    mapped = mapper.split(map_rows(features, partial(mapper, device=device), mapper.n_outputs))
    suspect = suspect_events(adata, cells)
    mapped.support[suspect] = mapped.confidence[suspect] = 0
    return mapped


def result_fields(key: str, mapped: Mapped, other: SideModel, entry: dict[str, Any]) -> dict[str, dict[str, Any]]:
    translated = map_rows(mapped.images, other.decoding(other.shown), len(other.shown))
    return {
        "obsm": {f"X_{key}": np.ascontiguousarray(mapped.embedding), f"{key}_translated": translated},
        "obs": {f"{key}_confidence": mapped.confidence.copy(), f"{key}_support": mapped.support.copy()},
        "uns": {key: entry},
    }
