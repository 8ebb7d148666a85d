"""The layer that holds both objects in A's units, when they measure the same features."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._adata.annotations import some
from .._adata.cells import Cells
from .._adata.matrix import Columns, is_dask, map_rows
from .._adata.memory import require_memory
from .._geometry.arrays import Block, dense
from .._magan.replicates import MAX_QUANTILE_FEATURES, Correction, fit_correction, fit_shift, lost_features
from .._markers import find_links
from ._align_inputs import Input
from ._align_sketch import Sketched
from ._aligned import Alignment, SideModel, Stored


def same_features(inputs: Sequence[Input], *, linked: bool) -> np.ndarray | None:
    """B's position of each of A's features, if the two have the same ones and their layer fits in memory."""
    a, b = inputs
    if len(a.cells.names) != len(b.cells.names) or a.is_rna != b.is_rna or a.only_rep or b.only_rep:
        return None
    if not linked and all(str(name).isdigit() for name in a.cells.names):
        return None  # anndata's default names only number the columns
    if np.array_equal(a.cells.names, b.cells.names):
        order = np.arange(len(a.cells.names))
    elif pd.Index(b.cells.names).is_unique and set(a.cells.names) == set(b.cells.names):
        order = pd.Index(b.cells.names).get_indexer(a.cells.names)
    else:
        links = find_links(a.cells.var, b.cells.var, None)
        if len(links) != len(a.cells.names):
            return None
        order = np.array([link.b[0] for link in sorted(links, key=lambda link: link.a)])
    if not is_dask(b.cells.matrix):
        require_memory(
            4 * b.adata.n_obs * b.adata.n_vars, "The corrected layer", "Pass `write_layer=False`, or fewer features."
        )
    return order


def fit_replicates(
    sketches: Sequence[Sketched],
    models: Sequence[SideModel],
    images: Sequence[np.ndarray],
    mixtures: tuple[np.ndarray, np.ndarray],
    order: np.ndarray,
    rng: np.random.Generator,
) -> Correction:
    """`images` are each sketch's images on the other side."""
    a, b = (model.units.forward(sketch.raw) for model, sketch in zip(models, sketches, strict=True))
    if len(order) > MAX_QUANTILE_FEATURES:
        return fit_shift((a, b[:, order]), mixtures)
    a, b = dense(a), dense(b)
    if not models[0].is_rna and (lost := lost_features(a, models[1].decoder(images[0], order), b.std(0)[order])).any():
        warnings.warn(
            f"{some(models[0].names[lost])} marks populations in adata_b but not in adata_a, and the corrected layer "
            "follows adata_a. Pass the run that measured it well as adata_a.",
            stacklevel=4,
        )
    return fit_correction((a, b[:, order]), mixtures, models[0].transformed(images[1]), rng)


def corrected_layer(stored: Stored, cells: Cells, images: np.ndarray) -> Any:
    """A's values as they are, or B's in A's units. Technical channels keep their values."""
    if stored.side == "a":
        return cells.matrix.copy() if hasattr(cells.matrix, "copy") else cells.matrix[:]
    function = partial(_corrected_block, stored.alignment, cells.columns)
    return map_rows(cells.matrix, function, cells.matrix.shape[1], images, lazy=True)


def corrected_features(alignment: Alignment, cells: Cells, images: np.ndarray, features: np.ndarray) -> Any:
    """Those of A's features, for cells of B."""
    columns = cells.columns

    def function(block: Block, own_images: np.ndarray) -> np.ndarray:
        return _corrected(alignment, columns(block), own_images)[:, features]

    return map_rows(cells.matrix, function, len(features), images, lazy=True)


def _corrected(alignment: Alignment, raw: Block, images: np.ndarray) -> np.ndarray:
    """B's cells in A's units and order of features. A cell keeps its depth, relative to its side's median."""
    a, b = alignment.a, alignment.b
    assert alignment.correction is not None
    values = alignment.correction(dense(b.units.forward(raw))[:, alignment.b_order], a.transformed(images))
    if a.units.scale != b.units.scale or a.units.scale not in ("counts", "antibody_counts"):
        return a.units.inverse(values)
    sizes, (own, wanted) = b.units.sizes(raw), (b.units.median_size, a.units.median_size)
    return a.units.inverse(values, sizes * wanted / own if a.units.scale == "counts" else sizes + wanted - own)


def _corrected_block(alignment: Alignment, columns: Columns, block: Block, images: np.ndarray) -> np.ndarray:
    result = dense(block).astype(np.float32)
    result[:, columns.positions[alignment.b_order]] = _corrected(alignment, columns(block), images)
    return result
