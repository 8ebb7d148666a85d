"""The coordinates that SUGAR works in, and what is known there about outliers."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.sparse as sp

from .._geometry.arrays import Block, dense, moments, row_sums, slices, with_data
from .._geometry.reduction import Reduction, fit_reduction
from .._geometry.sketch import uniform_rows
from .._sugar.degree import signal_weights
from .cells import Cells
from .matrix import block_rows
from .reduce import PILOT_SIZE
from .scales import MAX_TRANSFORMED

N_COMPONENTS = 30
MAX_FEATURES = 4096
MIN_DOUBLET_FEATURES = 8  # with fewer, the sums of cells are found everywhere
DOUBLETS_PER_CELL = 0.25


@dataclass(frozen=True)
class Space:
    """Unscaled principal components of the real cells: rare types stand out by how much they differ, not by z-score."""

    reduction: Reduction
    points: np.ndarray
    residuals: np.ndarray  # squared distance of each cell from the components
    weights: np.ndarray


def fit_space(cells: Cells, rng: np.random.Generator) -> Space:
    pilot = cells.values(cells.real[uniform_rows(len(cells.real), PILOT_SIZE, rng)])
    features = np.argsort(-moments(pilot)[1], kind="stable")[:MAX_FEATURES]
    reduction = fit_reduction(pilot, N_COMPONENTS, rng, standardize=False, features=features)
    both = cells.map_values(partial(_project, reduction), len(reduction.variances) + 1)[cells.real]
    points = np.ascontiguousarray(both[:, :-1])
    return Space(reduction, points, both[:, -1].copy(), signal_weights(reduction.variances, len(features)))


def simulate_doublets(cells: Cells, space: Space, rng: np.random.Generator) -> np.ndarray:
    """Coordinates of the sums of random pairs of cells. None, unless the values are amounts or their logarithms."""
    n_doublets = int(np.clip(2000, DOUBLETS_PER_CELL * len(cells.real), len(cells.real)))
    sample = cells.raw(cells.real[uniform_rows(len(cells.real), 200, rng)])
    if sample.shape[1] < MIN_DOUBLET_FEATURES or (
        cells.units.scale == "transformed" and (sample.min() < -1 or sample.max() > MAX_TRANSFORMED)
    ):
        return space.points[:0]
    pairs = cells.real[rng.integers(len(cells.real), size=(2, n_doublets))]
    wide = sample.shape[1] > 350
    found = []
    for rows in slices(n_doublets, block_rows(sample.shape[1])):
        first, second = (cells.raw(side[rows]) for side in pairs)
        if cells.units.scale != "transformed":
            summed = cells.units.forward(first + second)
        elif wide:
            summed = _apply(np.log1p, (_apply(np.expm1, first) + _apply(np.expm1, second)) / 2)
        else:
            summed = np.arcsinh(np.sinh(dense(first)) + np.sinh(dense(second)))
        found.append(space.reduction(summed))
    return np.vstack(found)


def _apply(function: np.ufunc, block: Block) -> Block:
    return with_data(block, function(block.data)) if sp.issparse(block) else function(block)


def _project(reduction: Reduction, values: Block) -> np.ndarray:
    points = reduction(values)
    if len(reduction.features) < values.shape[1]:
        values = values[:, reduction.features]
    if sp.issparse(values):
        mean = reduction.mean
        squares = row_sums(_apply(np.square, values)) - 2 * (values @ mean) + mean @ mean
    else:
        squares = np.square(values - reduction.mean).sum(1)
    return np.column_stack([points, np.maximum(squares - np.square(points).sum(1), 0)])
