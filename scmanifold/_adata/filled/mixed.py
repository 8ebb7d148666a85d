"""New cells' values in matrices of few, continuous features."""

import numpy as np

from ..._geometry.arrays import dense
from ..._geometry.sketch import uniform_rows
from ..._sugar.plan import Generation
from ..cells import Cells
from ..scales import MAX_TRANSFORMED
from .matrices import Matrix

N_KNOTS = 20_000


def mix_matrices(
    matrices: list[Matrix], main: Matrix, cells: Cells, generation: Generation, rng: np.random.Generator
) -> list[list[np.ndarray]]:
    """Give every matrix the same mixture of real cells. Technical channels are the parent's."""
    technical = np.setdiff1d(np.arange(main.shape[1]), cells.features)
    parents, knots = cells.real[generation.parents], cells.real[uniform_rows(len(cells.real), N_KNOTS, rng)]

    def mixed(matrix: Matrix, raw: bool | None) -> np.ndarray:
        values = dense(matrix.values)
        new = _mix(values if len(values) == len(cells.real) else values[cells.real], generation, raw)
        copied = np.flatnonzero(np.isin(matrix.features, technical))
        new[:, copied] = values[np.ix_(parents, copied)]
        return new

    leading = mixed(main, cells.units.scale != "transformed")
    results = []
    for matrix in matrices:
        new = leading if matrix is main else mixed(matrix, None)
        if matrix is not main:
            known, own = dense(main.values[knots]), dense(matrix.values[knots])
            for column in np.flatnonzero(matrix.features < main.shape[1]):
                feature = matrix.features[column]
                _follow(new[:, column], leading[:, feature], own[:, column], known[:, feature])
        results.append([new])
    return results


def _mix(values: np.ndarray, generation: Generation, raw: bool | None) -> np.ndarray:
    """Raw intensities are mixed on an arcsinh scale. Whole numbers stay whole, and amounts non-negative."""
    real = values.astype(np.float32, copy=False)
    low, high = real.min(0), real.max(0)
    if raw is None:
        raw = bool(np.any((high > MAX_TRANSFORMED) & (low > -0.1 * high)))
    with np.errstate(invalid="ignore"):  # a layer may have missing values
        width = np.maximum(-low, 1)
        new = np.sinh(generation(np.arcsinh(real / width))) * width if raw else generation(real)
    bounded = generation.recipe.rescale == "quantiles" or raw or values.dtype.kind != "f"
    np.clip(new, low if bounded else np.where(low >= 0, 0, -np.inf), high if bounded else np.inf, out=new)
    if values.dtype.kind != "f" or (np.all(real[:100] % 1 == 0) and np.all(real % 1 == 0)):
        np.rint(new, out=new)
    return new.astype(values.dtype, copy=False)


def _follow(new: np.ndarray, leading: np.ndarray, own: np.ndarray, known: np.ndarray) -> None:
    """Where a feature is a rising function of the main matrix's, such as its arcsinh, let it be so in new cells too."""
    order = np.lexsort((own, known))
    own, known = own[order].astype(np.float64), known[order].astype(np.float64)
    rises, steps = np.diff(own), np.diff(known)
    tolerance = 1e-5 * np.ptp(own)
    if np.all(rises >= -tolerance) and np.all(rises[steps == 0] <= tolerance):
        followed = np.interp(leading, known, own)
        new[:] = np.rint(followed) if np.all(own % 1 == 0) else followed
