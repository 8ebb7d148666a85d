"""Giving each feature back the range that diffusion took from it."""

import numpy as np

MIN_MATCHED = 30  # fewer new points have no distribution to match, and would become copies of their parents
PERCENTILE = 95


def match_percentile(moved: np.ndarray, drawn: np.ndarray) -> np.ndarray:
    """Scale each feature to its 95th percentile before diffusion, unless that would flip or erase it."""
    before, after = (np.percentile(x, PERCENTILE, axis=0) for x in (drawn, moved))
    return moved * np.divide(before, after, out=np.ones_like(before), where=before * after > 0)


def match_quantiles(moved: np.ndarray, real: np.ndarray, counts: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """Give each of the `amounts` the distribution that it has among the parents, `real[i]` taken `counts[i]` times.

    Amounts are skewed and pile up at zero, which Gaussian noise cannot imitate. The order of the new points along each
    feature is kept, and with it how features vary together.
    """
    if len(moved) < MIN_MATCHED or np.count_nonzero(counts) < 3 or not amounts.any():
        return moved
    real, counts = np.ascontiguousarray(real[counts > 0].T), counts[counts > 0]
    places = np.arange(len(moved)) + 0.5
    matched = moved.T.copy()
    for feature in np.flatnonzero(amounts):
        order = real[feature].argsort()
        knots = np.cumsum(counts[order]) - counts[order] / 2
        matched[feature, matched[feature].argsort()] = np.interp(places, knots, real[feature, order])
    return matched.T
