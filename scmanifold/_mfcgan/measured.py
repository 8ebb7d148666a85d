"""Cells as the method sees them, and their coordinates."""

from dataclasses import dataclass

import numpy as np

from .._geometry.arrays import Block, dense, log_scaled, moments, rows_of
from .._geometry.reduction import Reduction, fit_reduction, leading_axes, most_variable

N_COMPONENTS = 50
MAX_NARROW = 100  # with up to this many features, the coordinates are a rotation and lose nothing
MAX_GENES = 5000
PSEUDOCOUNT = 3.0  # with 1, the logarithm flattens a rare type's markers until they are lost among the other genes


@dataclass(frozen=True)
class Measured:
    """Counts with each cell's depth, or without `depths` values whose noise is taken as Gaussian."""

    values: Block
    depths: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def sizes(self) -> np.ndarray:
        """What a cell's expected values are proportional to."""
        return np.ones(self.shape[0], np.float32) if self.depths is None else self.depths

    def __getitem__(self, rows: np.ndarray | slice) -> Measured:
        return Measured(rows_of(self.values, rows), None if self.depths is None else self.depths[rows])

    def means(self) -> np.ndarray:
        """Each feature's mean per unit of size."""
        return moments(self.values)[0] / self.sizes.mean(dtype=np.float64)

    def logged(self, typical_depth: float) -> Block:
        """Log-normalised counts, or the Gaussian values as they are."""
        if self.depths is None:
            return self.values
        factors = typical_depth / np.where(self.depths > 0, self.depths, 1)
        return log_scaled(self.values, factors)


@dataclass(frozen=True)
class Coordinates:
    """The linear space in which the manifold lies."""

    reduction: Reduction
    typical_depth: float

    def __call__(self, cells: Measured) -> np.ndarray:
        chosen = Measured(self.reduction.select(cells.values), cells.depths)
        return self.reduction.project(chosen.logged(self.typical_depth / PSEUDOCOUNT))


def fit_coordinates(
    cells: Measured, rng: np.random.Generator, features: np.ndarray | None = None, n_components: int | None = None
) -> Coordinates:
    """Principal components of `features`, by default all, in which noise is about the same in every direction."""
    features = np.arange(cells.shape[1]) if features is None else features
    if len(features) < cells.shape[1]:
        cells = Measured(cells.values[:, features], cells.depths)
    if cells.depths is None:
        n_components = n_components or (len(features) if len(features) <= MAX_NARROW else N_COMPONENTS)
        depth, found = 1.0, fit_reduction(cells.values, n_components, rng, standardize=False)
    else:
        depth = float(np.median(cells.depths))
        found = _reduce_counts(cells, depth, n_components or N_COMPONENTS, rng)
    reduction = Reduction(features[found.features], found.mean, found.spread, np.inf, found.components, found.variances)
    return Coordinates(reduction, depth)


def _reduce_counts(cells: Measured, depth: float, n_components: int, rng: np.random.Generator) -> Reduction:
    """Genes are scaled by their sampling noise, cells weighted by depth, and components shrunk by their noise."""
    logged = cells.logged(depth / PSEUDOCOUNT)
    mean, variance = moments(logged)
    genes = np.sort(most_variable(mean, variance, MAX_GENES))
    level = cells.means()[genes] * depth
    spread = np.sqrt((level + 0.02) / (PSEUDOCOUNT + level) ** 2 + 0.02 / PSEUDOCOUNT**2).astype(
        np.float32
    )  # about that of log1p(Poisson)
    mean = mean[genes].astype(np.float32)
    scaled = dense(logged[:, genes])
    scaled -= mean
    scaled /= spread
    scaled *= np.sqrt(np.minimum(cells.sizes / depth, 4))[:, None]
    n_components = min(n_components, *scaled.shape)
    n_rounds = 4 if n_components > 20 else 2  # the first components settle sooner
    squares, axes = leading_axes(scaled, n_components, n_rounds, rng)
    variances = squares / len(scaled) + 1e-12
    noise = variances[-1] if n_components > 2 else 0
    gains = np.sqrt(np.maximum(1 - noise / variances, 0.01))
    return Reduction(genes, mean, spread, np.inf, (axes * gains).astype(np.float32), variances.astype(np.float32))
