"""A stored alignment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.cells import Cells
from .._adata.store import load, read_array
from .._adata.units import Units
from .._geometry.arrays import Block, dense, steady_product
from .._geometry.reduction import Reduction
from .._magan.batches import BatchShifts
from .._magan.coverage import Coverage
from .._magan.model import Affine, Mapper
from .._magan.replicates import Correction

CALL = "scm.tl.align"


@dataclass(frozen=True)
class Encoder:
    """From transformed values to principal components, then one column for each link."""

    reduction: Reduction
    linked: np.ndarray  # positions of the features in any link
    link_matrix: np.ndarray  # those features by links

    def __call__(self, values: Block, representation: np.ndarray | None = None) -> np.ndarray:
        components = self.reduction(values if representation is None else representation)
        return np.hstack([components, steady_product(dense(values[:, self.linked]), self.link_matrix)])


@dataclass(frozen=True)
class SideModel:
    names: np.ndarray
    symbols: np.ndarray
    is_rna: bool
    layer: str | None
    use_rep: str | None
    only_rep: bool  # whether the representation stands in for a missing X
    units: Units
    largest: float  # of the values fitted on
    form: str  # what they looked like
    encoder: Encoder
    batch_key: str | None
    batches: np.ndarray
    batch_shifts: BatchShifts | None
    mapper: Mapper
    decoder: Affine  # from this side's inputs to its features
    shown: np.ndarray  # the features that the other side stores a translation of
    coverage: Coverage | None = None

    @property
    def var(self) -> pd.DataFrame:
        same = np.array_equal(self.names, self.symbols)
        return pd.DataFrame({} if same else {"symbol" if self.is_rna else "marker": self.symbols}, index=self.names)

    def batch_codes(self, names: pd.Index) -> np.ndarray:
        """The model's number for each of these batches, or -1."""
        return pd.Index(self.batches).get_indexer(names.astype(str))

    def decoding(self, features: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """From images to those features in this side's units. It holds no others, as Dask sends it to the workers."""
        decoder = Affine(self.decoder.slopes[:, features], self.decoder.intercept[features])
        return partial(_decoded, decoder, self.units, features)

    def transformed(self, images: np.ndarray, features: np.ndarray | slice = slice(None)) -> np.ndarray:
        """Those features after this side's transform."""
        values = self.decoder(images, features)
        return np.log1p(np.maximum(values, 0)) if self.units.scale == "counts" else values


def _decoded(decoder: Affine, units: Units, features: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Counts are decoded as counts, so that their mean is right."""
    return np.maximum(decoder(images), 0) if units.scale == "counts" else units.inverse(decoder(images), None, features)


@dataclass(frozen=True)
class Alignment:
    a: SideModel
    b: SideModel
    correction: Correction | None
    b_order: np.ndarray  # with a correction: B's position of each of A's features


@dataclass(frozen=True)
class Stored:
    """One object's side of an alignment. With `keep_space`, several models share a `fit_id`."""

    alignment: Alignment
    side: str
    fit_id: str
    identity: str  # of this side of this model
    partner: str  # the `identity` of the object that it was aligned with

    def opposite(self) -> Stored:
        return Stored(self.alignment, "b" if self.side == "a" else "a", self.fit_id, self.partner, self.identity)

    def record(self, cells: Cells) -> dict[str, Any]:
        """The part of the `uns` entry that differs between the two objects."""
        return {
            "side": self.side,
            "identity": self.identity,
            "partner": self.partner,
            "scale": self.own.units.scale,
            "left_out": cells.left_out,
            "translated": self.other.names[self.other.shown],
        }

    @property
    def own(self) -> SideModel:
        return self.alignment.a if self.side == "a" else self.alignment.b

    @property
    def other(self) -> SideModel:
        return self.alignment.b if self.side == "a" else self.alignment.a


def load_alignment(adata: AnnData, key: str, name: str = "adata") -> Stored:
    alignment = load(adata, key, Alignment, CALL, name)
    entry = adata.uns[key]
    if entry.get("side") not in ("a", "b") or not {"identity", "partner"} <= set(entry):
        raise ValueError(f"The model in {name}.uns[{key!r}] is damaged or incomplete. Run `{CALL}` again.")
    return Stored(alignment, *(str(entry[field]) for field in ("side", "fit_id", "identity", "partner")))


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
    return [read_array(adata, f"X_{key}", CALL, name) for name, adata in objects.items()]
