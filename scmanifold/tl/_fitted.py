"""A stored manifold, with what is needed to read cells for it and to give values back in their units."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from .._adata.annotations import read_batches
from .._adata.cells import Cells, read_representation
from .._adata.counts import Counting, find_counting
from .._adata.matrix import Columns, device_for_blocks, is_dask, map_rows
from .._adata.memory import require_memory
from .._adata.store import load
from .._adata.units import Units
from .._geometry.arrays import Block, dense
from .._geometry.sketch import rows_of_each, uniform_rows
from .._mfcgan.batches import BatchEffects, fit_batch_effects
from .._mfcgan.measured import Measured
from .._mfcgan.model import Manifold
from .._mfcgan.noise import Prior

BATCH_SAMPLE_SIZE = 30_000


@dataclass(frozen=True)
class Reading:
    """Counts wherever they can be recovered, and otherwise the usual transform."""

    units: Units
    counting: Counting | None

    @classmethod
    def of(cls, cells: Cells) -> Reading:
        rows = cells.real if len(cells.real) else np.arange(cells.n_cells)
        sample = cells.raw(rows[uniform_rows(len(rows), 500, np.random.default_rng(0))])
        return cls(cells.units, find_counting(sample, cells.units.scale))

    def __call__(self, raw: Block) -> Measured:
        return self.with_sizes(raw)[0]

    def with_sizes(self, raw: Block) -> tuple[Measured, np.ndarray]:
        """The measured cells, and what `restore` needs of each."""
        if self.counting is None:
            return Measured(self.units.forward(raw)), self.units.sizes(raw)
        counts, steps = self.counting.recover(raw)
        return Measured(counts, self.counting.depths(counts, steps)), steps

    def restore(self, values: np.ndarray, sizes: np.ndarray | None, features: np.ndarray | slice) -> np.ndarray:
        if self.counting is None:
            return self.units.inverse(values, sizes, features)
        return self.counting.restore(values, np.ones(len(values), np.float32) if sizes is None else sizes)


@dataclass(frozen=True)
class Batches:
    key: str
    names: np.ndarray
    effects: BatchEffects


@dataclass(frozen=True)
class FittedManifold:
    manifold: Manifold
    reading: Reading
    features: np.ndarray  # names
    layer: str | None
    use_rep: str | None
    batches: Batches | None = None

    def locate(self, cells: Cells, guide: Cells | None, device: torch.device | str) -> np.ndarray:
        """All cells' points, and in a last column their distances."""
        source, read = guide or cells, self.reading if guide is None else Measured
        function = partial(_located, self.manifold, read, device_for_blocks(source.matrix, device))
        return source.map(function, self.manifold.anchors.shape[1] + 1)

    def denoise(
        self,
        cells: Cells,
        points: np.ndarray,
        batches: np.ndarray,
        features: np.ndarray | None,
        device: torch.device | str,
    ) -> Any:
        """These of the model's features in memory; or all the object's, lazily if it is on Dask."""
        function = partial(_denoised, self, cells.columns, features, device_for_blocks(cells.matrix, device))
        width = cells.matrix.shape[1] if features is None else len(features)
        return map_rows(cells.matrix, function, width, points, batches[:, None], lazy=features is None)

    def expected(self, points: np.ndarray) -> np.ndarray:
        """Features at these points in the input's units, as in a cell of typical depth."""
        counting = self.reading.counting
        depth = counting.total if counting and counting.total else self.manifold.coordinates.typical_depth
        return self.reading.restore(self.manifold.expected(points, depth), None, slice(None))

    def with_batches(
        self, key: str, batches: pd.Categorical, cells: Cells, points: np.ndarray, rng: np.random.Generator
    ) -> FittedManifold:
        """The same manifold, with the effects of these batches measured on a sample of each."""
        rows = cells.real if len(cells.real) else np.arange(cells.n_cells)
        rows = rows_of_each(rows, batches.codes, BATCH_SAMPLE_SIZE, rng)
        manifold, names = self.manifold, batches.categories.astype(str).to_numpy(dtype=object)
        require_memory(
            24 * len(names) * len(self.features), f"The effects of {len(names)} batches", "Check `batch_key`."
        )
        prior, sample = Prior(manifold.readout, slice(None), "cpu"), self.reading(cells.raw(rows))
        effects = fit_batch_effects(
            prior, manifold.noise, manifold.signal > 0, sample, points[rows], batches.codes[rows], len(names), rng
        )
        return replace(self, batches=Batches(key, names, effects))

    def read_batches(self, adata: AnnData) -> pd.Categorical:
        """Without the column, the cells are one batch of their own."""
        known = self.batches is not None and self.batches.key in adata.obs
        return read_batches(adata, self.batches.key if self.batches is not None and known else None)

    def batch_codes(self, batches: pd.Categorical) -> np.ndarray:
        """Each cell's batch as the model numbers them, or -1 if it does not know it."""
        if self.batches is None:
            return np.zeros(len(batches), np.int64)
        return pd.Index(self.batches.names).get_indexer(batches.categories.astype(str))[batches.codes]


def load_manifold(adata: AnnData, fit_key: str, name: str = "adata") -> FittedManifold:
    return load(adata, fit_key, FittedManifold, "scm.tl.denoise", name)


def read_guide(adata: AnnData, use_rep: str | None, fitted: FittedManifold | None = None) -> Cells | None:
    """The representation in which the manifold lies, if it is not the features' own."""
    min_width = 0 if fitted is None else fitted.manifold.coordinates.reduction.features.max() + 1
    return read_representation(adata, use_rep, min_width=min_width)


def require_room_for_layer(cells: Cells) -> None:
    if not is_dask(cells.matrix):
        require_memory(
            4 * np.prod(cells.matrix.shape, dtype=float),
            "The dense denoised layer",
            "Pass write_layer=False, and get the features that you need from `scm.tl.denoised`.",
        )


def _located(manifold: Manifold, read: Any, device: torch.device | str, raw: Block) -> np.ndarray:
    return manifold.locate(read(raw), device)


def _denoised(
    fitted: FittedManifold,
    columns: Columns,
    features: np.ndarray | None,
    device: torch.device | str,
    block: Block,
    points: np.ndarray,
    codes: np.ndarray,
) -> np.ndarray:
    cells, sizes = fitted.reading.with_sizes(columns(block))
    chosen = slice(None) if features is None else features
    batches = None if fitted.batches is None else (fitted.batches.effects, codes[:, 0])
    values = fitted.reading.restore(fitted.manifold.denoise(cells, points, chosen, batches, device), sizes, chosen)
    if features is not None or np.array_equal(columns.positions, np.arange(block.shape[1])):
        return values
    whole = dense(block).astype(np.float32)  # features outside the model pass through
    whole[:, columns.positions] = values
    return whole
