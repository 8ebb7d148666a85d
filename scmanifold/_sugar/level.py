"""How many new points each group, and each real point, gets."""

import numpy as np


def generation_level(degree: np.ndarray, dilution: np.ndarray, total: int, bound: str) -> np.ndarray:
    """Levels that sum to `total`, from c (target - d) / (d + 1) - 1 <= level <= c (target - d).

    "midpoint" takes the largest degree as the target, and scales the middle of the bounds to the total. "lower" takes
    the lower bound, with the one target that gives the total.
    """
    degree = degree.astype(np.float64)
    slope = dilution / (degree + 1)
    if bound == "lower":
        return fill_up(degree + 1 / slope, slope, total)
    gap = degree.max() - degree
    level = np.maximum((slope * gap - 1 + dilution * gap) / 2, 0)
    return level * (total / level.sum()) if level.any() else np.full(len(level), total / len(level))


def fill_up(floors: np.ndarray, rates: np.ndarray, total: float) -> np.ndarray:
    """`rates * max(height - floors, 0)`, at the height where that sums to `total`."""
    order = np.argsort(floors)
    heights = (total + np.cumsum((rates * floors)[order])) / np.cumsum(rates[order])
    return rates * np.maximum(heights.min() - floors, 0)


def whole_numbers(shares: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
    """Scale `shares` to `total` and round each up or down without bias, keeping the sum."""
    if not total:
        return np.zeros(len(shares), np.int64)
    order = rng.permutation(len(shares))
    edges = np.cumsum(shares[order], dtype=np.float64)
    counts = np.empty(len(shares), np.int64)
    counts[order] = np.diff(np.floor(edges / edges[-1] * total + rng.uniform(1e-4, 1 - 1e-4)), prepend=0)
    return counts
