"""The coordinates that SUGAR works in, and what they leave out."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._geometry.arrays import Block, dense, moments, rows_of, slices
from ..._geometry.reduction import Reduction, fit_reduction
from ..._geometry.sketch import uniform_rows
from ..._sugar.degree import signal_weights
from ..cells import Cells
from ..matrix import block_rows
from ..reduce import PILOT_SIZE

N_COMPONENTS = 30
MAX_FEATURES = 4096
MANY_FEATURES = 200
MAX_SURPRISE = 25  # so that a few marker genes do not make a cell strange


@dataclass(frozen=True)
class Space:
    """Unscaled principal components of the real cells: rare types stand out by how much they differ, not by z-score."""

    reduction: Reduction
    points: np.ndarray
    residuals: np.ndarray  # squared distance of each cell from the components
    misfits: np.ndarray | None  # the same with every feature standardised
    weights: np.ndarray

    def contrasts(self) -> np.ndarray:
        """The coefficient of variation over the features of each cell, as the components describe it."""
        basis = np.column_stack([self.reduction.mean, self.reduction.components])
        points = np.column_stack([np.ones(len(self.points), np.float32), self.points])
        variances = ((points @ np.cov(basis.T, dtype=np.float32)) * points).sum(1)
        return np.sqrt(np.maximum(variances, 0)) / np.maximum(points @ basis.mean(0), 1e-12)


def fit_space(cells: Cells, rng: np.random.Generator) -> Space:
    pilot = cells.values(cells.real[uniform_rows(len(cells.real), PILOT_SIZE, rng)])
    variance = moments(pilot)[1]
    features = np.argsort(-variance, kind="stable")[:MAX_FEATURES]
    reduction = fit_reduction(pilot, N_COMPONENTS, rng, standardize=False, features=features)
    noise = variance[reduction.features] - np.square(reduction.components) @ reduction.variances
    precision = (1 / (np.maximum(noise, 0) + 1e-6 * variance.max() + 1e-20)).astype(np.float32)
    found = cells.map_values(partial(_project, reduction, precision), len(reduction.variances) + 2)[cells.real]
    return Space(
        reduction,
        np.ascontiguousarray(found[:, :-2]),
        found[:, -2].copy(),
        found[:, -1].copy() if len(features) >= MANY_FEATURES else None,
        signal_weights(reduction.variances, len(features)),
    )


def _project(reduction: Reduction, precision: np.ndarray, values: Block) -> np.ndarray:
    values, found = reduction.select(values), []
    for rows in slices(values.shape[0], max(16, block_rows(values.shape[1]) // 32)):
        rest = dense(rows_of(values, rows)) - reduction.mean
        points = rest @ reduction.components
        rest -= points @ reduction.components.T
        np.square(rest, out=rest)
        found.append(np.column_stack([points, rest.sum(1), np.minimum(rest * precision, MAX_SURPRISE).sum(1)]))
    return np.vstack(found)
