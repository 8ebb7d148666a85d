"""Markers whose spread within one region is more than noise.

Markers that vary together are already a direction of their chart, so each is judged alone, by three signs.
"""

import numpy as np
from scipy.spatial.distance import cdist

MIN_CELLS = 50  # to judge a shape, or beyond one for each marker to judge a regression
WIDE = 2.0  # standard errors
STRAYS = 0.02  # the share of cells at each end that cannot make or hide a group
LEAST_SPREAD = 0.1  # of log variances between regions, since noise changes a little with a marker's level
MAX_TIED = 0.9  # of the lower group

# The share rises from 0 to 1 over each of these three ranges.
WIDTH = (1.4, 2.0)  # times the usual residual variance, which a chart's tilt alone moves a little
UNUSUAL = (2.0, 3.5)  # standard deviations between regions
TWO_GROUPS = (0.75, 0.8)  # the variance between two groups: a flat distribution has 0.75, a Gaussian 0.64


def marker_shares(values: np.ndarray, residuals: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """Regions by markers: the share of its residual that a marker keeps. Every region must have a member."""
    signs = (
        _wide(residuals, members),
        _unexplained(values, members, _adjoining(values, members)),
        [_two_groups(values[rows], residuals[rows]) for rows in members],
    )
    return np.max(signs, axis=0).astype(np.float32)


def clearly_wide(squares: np.ndarray) -> np.ndarray:
    """From squared residuals in noise variances: the features whose mean is clearly above 1."""
    return squares.mean(0) > 1 + WIDE * np.sqrt(np.maximum(squares.var(0), 2) / len(squares))


def _wide(residuals: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """Residuals far wider than the marker's are in other regions."""
    squares = np.square(residuals)
    widths = np.array([squares[rows].mean(0) for rows in members])
    usual = np.maximum(np.median(widths, axis=0), 0.1 * squares.mean(0) + 1e-12)
    clear = np.array([clearly_wide(squares[rows] / usual) & (len(rows) > 1) for rows in members])
    return clear * np.interp(widths / usual, WIDTH, (0, 1))


def _adjoining(values: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """Regions by regions: those whose centre lies well inside the first one, as pieces of one population do."""
    centres = np.array([values[rows].mean(0) for rows in members])
    reach = np.array([values[rows].var(0).sum() / 2 for rows in members])
    return cdist(centres, centres, "sqeuclidean") <= reach[:, None]


def _unexplained(values: np.ndarray, members: list[np.ndarray], adjoining: np.ndarray) -> np.ndarray:
    """Unusually much variance that the other markers do not predict, over a region and those adjoining it.

    A chart tilts towards a marker that widens, until its residuals look as usual. This sign uses no chart.
    """
    shares = np.zeros((len(members), values.shape[1]))
    freedom = adjoining @ [len(rows) for rows in members] - values.shape[1]
    judged = freedom >= MIN_CELLS
    if not judged.any():
        return shares
    terms = np.column_stack([np.ones(len(values)), (values - values.mean(0)) / (values.std(0) + 1e-12)])
    products = np.tensordot(adjoining[judged], [terms[rows].T @ terms[rows] for rows in members], 1)
    precisions = np.einsum("rii->ri", np.linalg.inv(products + 1e-4 * np.eye(terms.shape[1])))[:, 1:]
    excess = -np.log(precisions * freedom[judged, None])
    excess -= np.median(excess, axis=0)
    spread = np.maximum(1.48 * np.median(np.abs(excess), axis=0), np.sqrt(2 / freedom[judged, None]))
    shares[judged] = np.interp(excess / np.maximum(spread, LEAST_SPREAD), UNUSUAL, (0, 1))
    return shares


def _two_groups(values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """Residuals in two groups, each of at least a quarter of the cells, by Otsu's best split.

    A marker that these cells lack can double its spread and still be narrower than it is elsewhere.
    """
    n_cells, n_strays = len(values), int(STRAYS * len(values))
    if n_cells < MIN_CELLS:
        return np.zeros(values.shape[1])
    ordered = np.sort(residuals.T)
    ordered = ordered.clip(ordered[:, [n_strays]], ordered[:, [-1 - n_strays]])
    ordered -= ordered.mean(1, keepdims=True)
    lower = np.arange(n_cells // 4, n_cells - n_cells // 4)
    between = np.square(ordered.cumsum(1)[:, lower - 1]) / (lower * (n_cells - lower))
    # Low counts fall into two groups by chance: zero, and the rest.
    is_discrete = (values == values.min(0)).sum(0) > MAX_TIED * lower[between.argmax(1)]
    return np.interp(between.max(1) / (ordered.var(1) + 1e-12), TWO_GROUPS, (0, 1)) * ~is_discrete
