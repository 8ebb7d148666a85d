"""A stored alignment, and applying it to cells."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.annotations import read_batches
from .._adata.cells import Cells, read_cells
from .._adata.events import suspect_events
from .._adata.matrix import map_rows
from .._adata.store import load, read_field
from .._adata.units import Units
from .._geometry.arrays import Block, dense
from .._geometry.reduction import Reduction
from .._geometry.sketch import uniform_rows
from .._magan.batches import BatchShifts
from .._magan.model import Affine, Mapped, Mapper
from .._magan.replicates import Correction

CALL = "scm.tl.align"
BATCH_SAMPLE = 5000


@dataclass(frozen=True)
class Encoder:
    """From transformed values to principal components, then one column for each link."""

    reduction: Reduction
    linked: np.ndarray  # positions of the features in any link
    link_matrix: np.ndarray  # those features by links

    def __call__(self, values: Block, representation: np.ndarray | None = None) -> np.ndarray:
        components = self.reduction(values if representation is None else representation)
        return np.hstack([components, dense(values[:, self.linked]) @ self.link_matrix])


@dataclass(frozen=True)
class SideModel:
    names: np.ndarray
    symbols: np.ndarray
    is_rna: bool
    layer: str | None
    use_rep: str | None
    units: Units
    largest: float  # of the values fitted on
    whole: bool  # whether they were whole numbers
    encoder: Encoder
    batch_key: str | None
    batches: np.ndarray
    batch_shifts: BatchShifts | None
    mapper: Mapper
    decoder: Affine  # from this side's inputs to its features
    shown: np.ndarray  # the features that the other side stores a translation of

    @property
    def var(self) -> pd.DataFrame:
        same = np.array_equal(self.names, self.symbols)
        return pd.DataFrame({} if same else {"symbol" if self.is_rna else "marker": self.symbols}, index=self.names)

    def decode(self, images: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Those features in this side's units. Counts are decoded as counts, so that their mean is right."""
        values = self.decoder(images, features)
        return np.maximum(values, 0) if self.units.scale == "counts" else self.units.inverse(values, None, features)

    def transformed(self, images: np.ndarray, features: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Those features after this side's transform."""
        values = self.decoder(images, features)
        return np.log1p(np.maximum(values, 0)) if self.units.scale == "counts" else values


@dataclass(frozen=True)
class Alignment:
    a: SideModel
    b: SideModel
    correction: Correction | None
    b_order: np.ndarray  # with a correction: B's position of each of A's features


@dataclass(frozen=True)
class Stored:
    alignment: Alignment
    side: str
    fit_id: str

    @property
    def own(self) -> SideModel:
        return self.alignment.a if self.side == "a" else self.alignment.b

    @property
    def other(self) -> SideModel:
        return self.alignment.b if self.side == "a" else self.alignment.a


def load_alignment(adata: AnnData, key: str, name: str = "adata") -> Stored:
    alignment = load(adata, key, Alignment, CALL, name)
    if adata.uns[key].get("side") not in ("a", "b"):
        raise ValueError(f"The model in {name}.uns[{key!r}] is damaged or incomplete. Run `{CALL}` again.")
    return Stored(alignment, str(adata.uns[key]["side"]), str(adata.uns[key]["fit_id"]))


def load_same_fit(key: str, **objects: AnnData) -> list[Stored]:
    stored = [load_alignment(adata, key, name) for name, adata in objects.items()]
    if len({one.fit_id for one in stored}) > 1:
        raise ValueError(
            f"{' and '.join(objects)} come from different fits, so their embeddings cannot be compared. Align them "
            "again; to keep several alignments of one object, use `keep_space=True` or `key_added`."
        )
    return stored


def read_joint(key: str, **objects: AnnData) -> list[np.ndarray]:
    """Each object's embedding, checked to be in one space."""
    load_same_fit(key, **objects)
    return [np.asarray(read_field(adata, "obsm", f"X_{key}", CALL, name)) for name, adata in objects.items()]


def read_representation(adata: AnnData, use_rep: str | None, name: str) -> Cells | None:
    return None if use_rep in (None, "X") else read_cells(adata, use_rep=use_rep, name=name)


def read_as_fitted(adata: AnnData, side: SideModel, name: str) -> Cells:
    """The cells' values of the features that `side` was fitted on, checked to be in its units."""
    if adata.X is None and side.layer is None:
        return read_cells(adata, use_rep=side.use_rep, name=name)
    cells = read_cells(adata, layer=side.layer, scale=side.units.scale, name=name, features=side.names)
    if side.use_rep is None:
        _require_same_range(cells, side)
    return cells


def _require_same_range(cells: Cells, side: SideModel) -> None:
    """Values in other units, such as counts since log-normalised, land far from where the fitted cells did."""
    if cells.n_cells < 30:
        return
    rows = uniform_rows(cells.n_cells, 300, np.random.default_rng(0))
    raw = cells.raw(rows)
    data = raw if isinstance(raw, np.ndarray) else raw.data
    ratio = float(np.abs(data).max(initial=0)) / (side.largest + 1e-9)
    whole = bool(np.all(data == np.rint(data)))
    if (
        ratio > 8
        and side.units.scale == "transformed"
        or (ratio < 1 / 8 or side.whole)
        and side.units.scale != "transformed"
        and not whole
        and data.max() < 30
    ):
        raise ValueError(
            f"{cells.label} is not in the units that the model was fitted on (scale={side.units.scale!r}). "
            "Give the values as they were then, or align again."
        )


def encode(encoder: Encoder, cells: Cells, units: Units, representation: Cells | None, *, lazy: bool = False) -> Any:
    beside = [] if representation is None else [dense(representation.raw(slice(None)))]
    width = len(encoder.reduction.variances) + encoder.link_matrix.shape[1]
    return map_rows(cells.matrix, partial(_encode_block, encoder, cells.columns, units), width, *beside, lazy=lazy)


def _encode_block(
    encoder: Encoder, columns: Any, units: Units, block: Block, *representation: np.ndarray
) -> np.ndarray:
    return encoder(units.forward(columns(block)), *representation)


def remove_batches(features: Any, shifts: BatchShifts | None, codes: np.ndarray, *, lazy: bool = False) -> Any:
    if shifts is None:
        return features
    return map_rows(features, lambda x, code: shifts(x, code[:, 0]), features.shape[1], codes[:, None], lazy=lazy)


def encode_new(adata: AnnData, side: SideModel, cells: Cells, name: str) -> Any:
    """Lazy for Dask. A batch that the fit did not see gets shifts of its own."""
    features = encode(side.encoder, cells, side.units, read_representation(adata, side.use_rep, name), lazy=True)
    if side.batch_shifts is None:
        return features
    batches = read_batches(adata, side.batch_key, name)
    populations, known = side.batch_shifts.populations, dict(zip(side.batches, side.batch_shifts.shifts, strict=True))
    shifts = []
    for code, batch in enumerate(map(str, batches.categories)):
        if batch not in known:
            rows = np.flatnonzero(batches.codes == code)
            rows = rows[uniform_rows(len(rows), BATCH_SAMPLE, np.random.default_rng(0))]
            known[batch] = populations.shifts(np.asarray(features[rows]), np.ones(len(rows)))
        shifts.append(known[batch])
    return remove_batches(features, BatchShifts(populations, np.stack(shifts)), batches.codes, lazy=True)


def map_cells(adata: AnnData, cells: Cells, mapper: Mapper, features: Any, device: Any = "cpu") -> Mapped:
    """Beads, dead cells and debris get no support."""
    outputs = map_rows(features, partial(mapper, device=device), mapper.n_outputs)
    outputs[suspect_events(adata, cells), -2:] = 0
    return mapper.split(outputs)


def result_fields(key: str, mapped: Mapped, other: SideModel, entry: dict[str, Any]) -> dict[str, dict[str, Any]]:
    translated = map_rows(mapped.images, partial(other.decode, features=other.shown), len(other.shown))
    return {
        "obsm": {f"X_{key}": np.ascontiguousarray(mapped.embedding), f"{key}_translated": translated},
        "obs": {f"{key}_confidence": mapped.confidence.copy(), f"{key}_support": mapped.support.copy()},
        "uns": {key: entry},
    }


def side_record(side: str, cells: Cells, other: SideModel) -> dict[str, Any]:
    """The part of the `uns` entry that differs between the two objects."""
    return {
        "side": side,
        "scale": cells.units.scale,
        "left_out": cells.left_out,
        "translated": other.names[other.shown],
    }
