"""From a point on the manifold to the expected value of every feature."""

from dataclasses import dataclass

import numpy as np

from .bumps import Bumps, fit_bumps, smooth_functions
from .measured import Measured
from .signal import residual_squares

N_LANDMARKS = 100
FLOOR = 0.06  # of a gene's mean: how low its expected count is allowed to sink
SIGNAL_LEVELS = np.r_[0, np.logspace(0, 6, 19)]


@dataclass(frozen=True)
class Readout:
    """`offsets + basis(point) @ coefficients`. Gaussian values are linear in the point; counts use `bumps`."""

    means: np.ndarray
    offsets: np.ndarray
    coefficients: np.ndarray  # basis functions by features
    bumps: Bumps | None = None

    def basis(self, points: np.ndarray) -> np.ndarray:
        return points if self.bumps is None else self.bumps(points)


def fit_linear(cells: Measured, coordinates: np.ndarray) -> Readout:
    """Least squares, which for principal components is their inverse."""
    centre = coordinates.mean(0, dtype=np.float64)
    centred = coordinates - centre
    coefficients = np.linalg.pinv(centred.T @ centred, 1e-11, hermitian=True) @ (centred.T @ cells.values)
    means = cells.means()
    return _compact(means, means - centre @ coefficients, coefficients, None)


def fit_rates(cells: Measured, points: np.ndarray, rng: np.random.Generator) -> Readout:
    """Each gene's rate over its mean, as a smooth function of the point, by empirical Bayes.

    The genes together say which patterns over the manifold are common. Each gene then keeps as much of each pattern
    as its own counts support.
    """
    bumps = fit_bumps(points, N_LANDMARKS, 5.0, rng)
    heights, sizes = bumps(points), cells.sizes / cells.sizes.mean()
    centre, mixing, smoothness = smooth_functions(heights, sizes)
    means = cells.means()
    level = np.maximum(means * cells.sizes.mean(), 1e-9)
    found = ((heights - centre) @ mixing).T @ cells.values
    total = residual_squares(cells.values, sizes, np.ones((len(sizes), 1)))[0]
    noise = np.sqrt(np.maximum((total - np.square(found).sum(0)) / (len(sizes) - len(found)), level / 2))
    coefficients = mixing @ _shrunk(found / noise, smoothness, means > 0) * (noise / level)
    return _compact(means, 1 - centre @ coefficients, coefficients, bumps)


def without_structure(readout: Readout, features: np.ndarray) -> Readout:
    """The readout with these features (a mask) constant."""
    level = readout.means if readout.bumps is None else np.float32(1)
    offsets = np.where(features, level, readout.offsets)
    return Readout(readout.means, offsets, readout.coefficients * ~features, readout.bumps)


def _compact(means: np.ndarray, offsets: np.ndarray, coefficients: np.ndarray, bumps: Bumps | None) -> Readout:
    return Readout(means.astype(np.float32), offsets.astype(np.float32), coefficients.astype(np.float32), bumps)


def _shrunk(scores: np.ndarray, smoothness: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Posterior means of `scores` (functions by genes), which carry noise of unit variance."""
    if not len(scores):
        return scores
    strengths = np.maximum(np.square(scores[:, seen]).mean(0), 1)  # no gene may outvote the others
    excess, patterns = np.linalg.eigh((scores[:, seen] / strengths) @ scores[:, seen].T / seen.sum())
    # A cell's position is found from the same counts, which lends about a tenth of the noise to every pattern.
    excess = np.maximum(excess - np.mean(1 / strengths) - 0.1, 1e-3)
    damping = np.sqrt(smoothness / (smoothness + smoothness[min(len(smoothness) - 1, 3 * N_LANDMARKS // 10)]))
    prior, patterns = np.linalg.eigh((patterns * excess) @ patterns.T * np.outer(damping, damping))
    variances = 1 + np.outer(SIGNAL_LEVELS, np.maximum(prior / prior.max(), 0))
    scores = patterns.T @ scores
    evidence = -0.5 * ((1 / variances) @ scores**2 + np.log(variances).sum(1, keepdims=True))
    belief = np.exp(evidence - evidence.max(0))
    return patterns @ (scores * ((1 - 1 / variances).T @ (belief / belief.sum(0))))
