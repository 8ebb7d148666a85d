"""Which features the manifold predicts, when neither the cell nor the feature has a hand in its own prediction."""

import numpy as np
import scipy.sparse as sp
from scipy.special import chdtrc

from .._geometry.arrays import Block, dense, with_data
from .bumps import fit_bumps, smooth_functions
from .measured import MAX_NARROW, Measured, fit_coordinates

FALSE_RATE = 0.005  # the share of pure-noise features that pass
N_LANDMARKS = 48
N_COMPONENTS = 15


def held_out_signal(cells: Measured, rng: np.random.Generator) -> np.ndarray:
    """The share of each feature's variance that is predicted; 0 where that could be chance.

    Features are dealt into folds. Each fold is regressed on smooth functions of the others' coordinates, and every
    cell is predicted from the other cells alone.
    """
    n_features = cells.shape[1]
    folds = rng.permutation(n_features) % (min(n_features, 8) if n_features <= MAX_NARROW else 2)
    targets, sizes = _tamed(cells), cells.sizes / cells.sizes.mean()
    signal = np.zeros(n_features, np.float32)
    for fold in np.unique(folds):
        points = fit_coordinates(cells, rng, np.flatnonzero(folds != fold), N_COMPONENTS)(cells)
        bumps = fit_bumps(points, N_LANDMARKS, 2.0, rng)(points)
        mean, mixing, smoothness = smooth_functions(bumps, sizes)
        if len(smoothness):
            functions = (bumps - mean) @ mixing
            signal[folds == fold] = _predicted_share(targets[:, folds == fold], sizes, functions, smoothness)
    return signal


def residual_squares(values: Block, sizes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each column of `weights` and each feature, the weighted sum of `(value - size * mean) ** 2 / size`."""
    values = values.astype(np.float64)
    mean = np.asarray(values.sum(0)).ravel() / sizes.sum()
    squares = with_data(values, values.data**2) if sp.issparse(values) else values**2
    return (weights.T / sizes) @ squares - 2 * mean * (weights.T @ values) + np.outer(sizes @ weights, mean**2)


def _predicted_share(values: Block, sizes: np.ndarray, functions: np.ndarray, smoothness: np.ndarray) -> np.ndarray:
    """The covariance of values and leave-one-out predictions, over the variance.

    The test stresses the smoothest functions, where a weak feature's signal lies. Under noise alone its statistic is
    a weighted sum of squared normals, which a scaled chi-squared matches (Satterthwaite 1946).
    """
    stress = np.sqrt(smoothness / smoothness[0])
    leverages = sizes[:, None] * (functions**2 @ np.column_stack([stress, np.ones_like(stress)]))
    own_stressed, own, total = residual_squares(values, sizes, np.column_stack([leverages, np.ones_like(sizes)]))
    squares = np.square(functions.T @ values)
    stressed = stress @ squares - own_stressed
    total = np.where(total > 1e-20, total, np.inf)
    unit = (stress**2).sum() / stress.sum()
    n_free = stress.sum() / unit
    chance = chdtrc(n_free, np.maximum(n_free + stressed / (unit * total / len(sizes)), 0))
    return np.where(chance < FALSE_RATE, np.minimum(np.maximum(squares.sum(0) - own, stressed) / total, 1), 0)


def _tamed(cells: Measured) -> Block:
    """Centred values, or counts capped so that a single spike does not hide a gene's signal."""
    if cells.depths is None:
        return cells.values if sp.issparse(cells.values) else dense(cells.values) - cells.means().astype(np.float32)
    counts = sp.csr_matrix(cells.values)
    expected = np.repeat(cells.depths, np.diff(counts.indptr)) * cells.means()[counts.indices]
    return with_data(counts, np.minimum(counts.data, 3 + 10 * expected).astype(np.float32))
