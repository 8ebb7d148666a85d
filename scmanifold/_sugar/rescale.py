"""Giving each feature back the range that diffusion took from it."""

import numpy as np

MIN_MATCHED = 30  # fewer new points have no distribution to match, and would become copies of their parents
PERCENTILE = 95


def match_percentile(moved: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Scale each feature to its 95th percentile before diffusion, unless that would flip or erase it."""
    before, after = (np.percentile(x, PERCENTILE, axis=0) for x in (drawn, moved))
    return moved * np.divide(before, after, out=np.ones_like(before), where=before * after > 0)


def match_quantiles(moved: np.ndarray, real: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Give each feature the distribution that it has among the parents, where `real[i]` counts `counts[i]` times.

    The order of the new points along each feature is kept, and with it how features vary together.
    """
    if len(moved) < MIN_MATCHED or np.count_nonzero(counts) < 3:
        return moved
    real, counts = np.ascontiguousarray(real[counts > 0].T), counts[counts > 0]
    places = np.arange(len(moved)) + 0.5
    matched = np.empty(moved.shape[::-1], np.float32)
    for new, old, result in zip(np.ascontiguousarray(moved.T), real, matched, strict=True):
        order = old.argsort()
        result[new.argsort()] = np.interp(places, np.cumsum(counts[order]) - counts[order] / 2, old[order])
    return matched.T
