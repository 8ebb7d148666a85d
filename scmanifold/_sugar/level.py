"""How many new points each group, and each real point, gets."""

import numpy as np


def generation_level(
    degree: np.ndarray, dilution: np.ndarray, total: int, bound: str, limits: np.ndarray | float = np.inf
) -> np.ndarray:
    """Levels that sum to `total`, from c (target - d) / (d + 1) - 1 <= level <= c (target - d).

    "midpoint" takes the largest degree as the target, and scales the middle of the bounds to the total. "lower" takes
    the lower bound, with the one target that gives the total, and keeps each level within `limits` if that is possible.
    """
    degree = degree.astype(np.float64)
    slope = dilution / (degree + 1)
    if bound == "lower":
        return fill_up(degree + 1 / slope, slope, total, limits)
    gap = degree.max() - degree
    level = np.maximum((slope * gap - 1 + dilution * gap) / 2, 0)
    return level * (total / level.sum()) if level.any() else np.full(len(level), total / len(level))


def fill_up(floors: np.ndarray, rates: np.ndarray, total: float, limits: np.ndarray | float = np.inf) -> np.ndarray:
    """`rates * (height - floors)`, clipped to 0 and `limits`, at the height where that sums to `total`."""
    low, high = floors.min(), floors.max() + total / rates.min()
    for _ in range(60):
        height = (low + high) / 2
        low, high = (height, high) if np.clip(rates * (height - floors), 0, limits).sum() < total else (low, height)
    filled = np.clip(rates * (high - floors), 0, limits)
    return filled * (total / filled.sum())


def whole_numbers(shares: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
    """Scale `shares` to `total` and round each up or down without bias, keeping the sum."""
    if not total:
        return np.zeros(len(shares), np.int64)
    order = rng.permutation(len(shares))
    edges = np.cumsum(shares[order], dtype=np.float64)
    counts = np.empty(len(shares), np.int64)
    counts[order] = np.diff(np.floor(edges / edges[-1] * total + rng.uniform(1e-4, 1 - 1e-4)), prepend=0)
    return counts
