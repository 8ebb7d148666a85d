"""Giving each feature back the range that diffusion took from it."""

import numpy as np

from .._geometry.blocks import map_blocks

MIN_MATCHED = 30  # fewer new points have no distribution to match, and would become copies of their parents
PERCENTILE = 95
BLUR = 0.3  # of the way from a parent to its new point; without it, a few parents' values show as stripes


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
    matched, real = moved.T.copy(), np.ascontiguousarray(real.T)

    def match(feature: int) -> None:
        parents = np.repeat(real[feature], counts)
        wanted = np.abs(parents + np.float32(BLUR) * (matched[feature] - parents) * (parents > 0))
        matched[feature, matched[feature].argsort()] = np.sort(wanted)

    map_blocks(match, np.flatnonzero(amounts).tolist(), "Rescaling")
    return matched.T
