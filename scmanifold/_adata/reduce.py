"""From all cells to a sketch and its principal components."""

import numpy as np

from .._geometry.reduction import Reduction, fit_reduction
from .._geometry.sketch import Sketch, sketch, uniform_rows
from .cells import Cells

PILOT_SIZE = 5000


def reduce_cells(
    cells: Cells, n_components: int, rng: np.random.Generator, *, standardize: bool = True
) -> tuple[Reduction, np.ndarray]:
    """Principal components fitted on a sample of the real cells, and the coordinates of all cells."""
    pilot = cells.real[uniform_rows(len(cells.real), PILOT_SIZE, rng)]
    reduction = fit_reduction(cells.values(pilot), n_components, rng, standardize=standardize)
    return reduction, cells.map_values(reduction, len(reduction.variances))


def sketch_rows(coordinates: np.ndarray, rows: np.ndarray, size: int, rng: np.random.Generator) -> Sketch:
    """A sketch of the cells at `rows`, numbered as in `coordinates`."""
    chosen = sketch(coordinates if len(rows) == len(coordinates) else coordinates[rows], size, rng)
    return Sketch(rows[chosen.rows], chosen.weights)
