"""Putting B's own values in A's units, when both measure the same features."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._geometry.arrays import Block, column_correlations
from .batches import Populations, find_populations

N_QUANTILES, N_KNOTS = 101, 65
SMOOTHING = 0.75  # standard deviations
MAX_QUANTILE_FEATURES = 500


@dataclass(frozen=True)
class Correction:
    """Map each feature's quantiles, shift each population, and predict a feature that B failed to measure."""

    quantiles_b: np.ndarray  # knots by features; one row for a plain shift
    quantiles_a: np.ndarray
    populations: Populations | None
    shifts: np.ndarray
    kept: np.ndarray  # for each feature, the share of the cell's own value beside the prediction

    def __call__(self, values: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        mapped = predicted + self.kept * (_map_quantiles(values, self.quantiles_b, self.quantiles_a) - predicted)
        return mapped if self.populations is None else self.populations.move(mapped, self.shifts)


def fit_correction(
    values: tuple[np.ndarray, np.ndarray],
    weights: tuple[np.ndarray, np.ndarray],
    predicted: np.ndarray,
    rng: np.random.Generator,
) -> Correction:
    """`weights` give both sides the same mixture of populations. `predicted` is B's image in A."""
    (a, b), (weights_a, weights_b) = values, weights
    quantiles = _smooth_map(_quantiles(b, weights_b), _quantiles(a, weights_a))
    kept = _kept_share(b, predicted, a.std(0))
    mapped = Correction(quantiles[0], quantiles[1], None, np.empty(0), kept)(b, predicted)
    populations = find_populations(a, weights_a, a.shape[1], rng)
    shifts = populations.shifts(mapped, weights_b, n_rounds=2)
    return Correction(quantiles[0], quantiles[1], populations, shifts, kept)


def fit_shift(values: tuple[Block, Block], weights: tuple[np.ndarray, np.ndarray]) -> Correction:
    """Match the means alone. Most genes are zero in most cells, and have no quantiles to speak of."""
    mean_a, mean_b = ((x.T @ (w / w.sum()).astype(np.float32))[None] for x, w in zip(values, weights, strict=True))
    return Correction(mean_b, mean_a, None, np.empty(0, np.float32), np.ones(mean_a.shape[1], np.float32))


def lost_features(values: np.ndarray, predicted: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return _kept_share(values, predicted, spread) < 0.5


def _kept_share(values: np.ndarray, predicted: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """0 for a feature that marks populations on the other side, where it has this `spread`, but not here."""
    signal = predicted.std(0) / (spread + 1e-6)
    followed = column_correlations(values, predicted) / np.clip(signal, 1e-3, 1)
    return np.where(signal > 0.4, np.clip((followed - 0.5) / 0.3, 0, 1), 1).astype(np.float32)


def _quantiles(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    levels = np.linspace(0.002, 0.998, N_QUANTILES)
    return np.quantile(values, levels, axis=0, weights=weights, method="inverted_cdf").astype(np.float32)


def _smooth_map(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced knots and their images: a straight line, plus what the quantiles nearby add to it.

    The plain map of quantiles is steep or flat wherever cells are few, which is where a treatment moves them.
    """
    spread = source.std(0) + 1e-3
    slope = np.clip(target.std(0) / spread, 0.25, 4)
    knots = np.linspace(source[0] - 2 * spread, source[-1] + 2 * spread, N_KNOTS)
    closeness = softmax(-0.5 * ((knots[:, None] - source) / (SMOOTHING * spread)) ** 2, axis=1)
    return knots, slope * knots + (closeness * (target - slope * source)).sum(1)


def _map_quantiles(values: np.ndarray, knots: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Linear between the knots, and beyond them."""
    if len(knots) == 1:
        return values + (images - knots)
    position = (values - knots[0]) / (knots[1] - knots[0])
    below = position.astype(np.int64).clip(0, len(knots) - 2)
    low, high = (np.take_along_axis(images, below + step, 0) for step in (0, 1))
    return low + (high - low) * (position - below).astype(np.float32)
