"""Sparse points that are not rare populations: isolated cells, debris and doublets."""

from dataclasses import dataclass

import numpy as np

from .._geometry.neighbors import Neighbors
from .graph import Search, neighbor_mean

MIN_POINTS = 100
RANK = 4  # a population has at least this many other cells
ISOLATION = 2.5  # robust standard deviations
COHESION = 0.8
DOUBLET_RATIO = 8.0


@dataclass(frozen=True)
class Evidence:
    residuals: np.ndarray  # squared distance of each point from the space of the coordinates
    doublets: np.ndarray  # coordinates of simulated doublets; may be empty
    flagged: np.ndarray  # known from technical channels not to be live cells


def find_outliers(search: Search, graph: Neighbors, evidence: Evidence) -> np.ndarray:
    if len(search.points) < MIN_POINTS:
        return evidence.flagged
    outliers = evidence.flagged | _isolated(search, graph, evidence.residuals)
    if len(evidence.doublets):
        outliers |= _doublet_ratio(search, graph, evidence.doublets) > DOUBLET_RATIO
    return outliers


def _isolated(search: Search, graph: Neighbors, residuals: np.ndarray) -> np.ndarray:
    """Far from their neighbours, and hardly closer to them than to ordinary points.

    A rare population may be loose too, but its cells are much nearer to each other than to the rest.
    """
    radius = _radius(graph.distances[:, 1:], graph.indices[:, 1:], residuals, residuals)
    logged = np.log(radius + 1e-3 * radius.mean() + 1e-20)
    middle, upper = np.quantile(logged, [0.5, 0.84])
    loose = logged > middle + ISOLATION * max(upper - middle, 0.05)
    if loose.any():
        ordinary = Search(search.points[~loose], search.rng, search.device)(search.points[loose], 10)
        gap = _radius(ordinary.distances, ordinary.indices, residuals[loose], residuals[~loose])
        loose[loose] = radius[loose] > COHESION * gap
    return loose


def _radius(distances: np.ndarray, indices: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Typical distance to the first few neighbours, with the residuals of two points taken as independent."""
    return np.sqrt(own + np.mean(distances[:, :RANK] ** 2 + others[indices[:, :RANK]], axis=1))


def _doublet_ratio(search: Search, graph: Neighbors, doublets: np.ndarray) -> np.ndarray:
    """The density of simulated doublets over that of real points, around each real point.

    Where doublets make up a share p of the cells, it is about 1 / p among those that mix two populations.
    """
    k = 10
    hits = search(doublets, k)
    inside = hits.indices[hits.distances <= graph.distances[hits.indices, k - 1]]
    ratio = np.bincount(inside, minlength=len(search.points)) / k * len(search.points) / len(doublets)
    return neighbor_mean(ratio, graph.indices[:, :5])
