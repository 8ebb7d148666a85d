"""Sparse points that are not rare populations: isolated cells, debris and doublets."""

from dataclasses import dataclass

import numpy as np

from .._geometry.neighbors import Neighbors
from .graph import Search, neighbor_mean

MIN_POINTS = 100
RANK = 4  # a population has at least this many other cells
DOUBTFUL, LOOSE, SCATTERED, STRANGE = 2.2, 3.3, 4.0, 3.5  # robust standard deviations
COHESION = 0.8
DOUBLET_RATIO = 3.5  # of simulated doublets to real points
N_DOUBLET_NEIGHBORS = 20
FLAT, SHALLOW = 0.35, 0.25  # of the median contrast, and of the median depth


@dataclass(frozen=True)
class Evidence:
    """What the coordinates do not show."""

    residuals: np.ndarray  # squared distance of each point from the space of the coordinates
    misfits: np.ndarray | None  # the same with every feature standardised; None unless features are many
    contrasts: np.ndarray | None  # how much the denoised features of a cell differ; None unless they are many amounts
    flagged: np.ndarray  # known from technical channels not to be live cells
    doublets: np.ndarray  # coordinates of simulated doublets; may be empty
    depths: np.ndarray | None  # of the points and then the doublets


def trust_points(
    search: Search, graph: Neighbors, weights: np.ndarray, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray]:
    """A factor on each point's generation level, and a mask of the isolated points, which a label may vouch for.

    The factor is 0 for debris and doublets, and under 1 where a point may be a doublet or isolated.
    """
    trust = 1.0 - evidence.flagged
    if len(trust) < MIN_POINTS:
        return trust, np.zeros(len(trust), bool)
    radius = _radius(graph.distances[:, 1:], graph.indices[:, 1:], evidence.residuals, evidence.residuals)
    isolation = _isolation(search, graph, radius, evidence.residuals)
    isolated = isolation == 1
    if evidence.misfits is not None:
        trust[(_deviations(evidence.misfits) > STRANGE) | _unlike(search.points, graph, radius, evidence)] = 0
    if evidence.contrasts is not None:
        trust[evidence.contrasts < FLAT * np.median(evidence.contrasts)] = 0
    trust[neighbor_mean(trust, graph.indices[:, 1:7]) < 0.4] = 0  # the rest of a cloud of debris
    isolated |= neighbor_mean(trust * ~isolated, graph.indices[:, 1:7]) < 0.4
    trust *= np.maximum(1 - isolation, 0.1)
    if len(evidence.doublets):
        ratio = _doublet_ratio(search, graph, weights, evidence)
        trust *= np.where(ratio > DOUBLET_RATIO, 0, np.maximum(ratio, 1) ** -3)
    return trust, isolated


def strays(graph: Neighbors, residuals: np.ndarray) -> np.ndarray:
    """The points that are far from their neighbours even by the standard of their own group."""
    return _deviations(_radius(graph.distances[:, 1:], graph.indices[:, 1:], residuals, residuals)) > LOOSE


def _isolation(search: Search, graph: Neighbors, radius: np.ndarray, residuals: np.ndarray) -> np.ndarray:
    """From 0 to 1: far from its neighbours, and hardly closer to them than to the rest, or in a shapeless cloud.

    A rare population may be loose too, but its cells are much nearer to each other than to the rest. Along a thinly
    sampled curve or sheet, the second neighbour is much nearer than the tenth.
    """
    deviations = _deviations(radius)
    loose = deviations > DOUBTFUL
    if loose.any():
        ordinary = search.among(~loose)(search.points[loose], RANK)
        gap = _radius(ordinary.distances, ordinary.indices, residuals[loose], residuals[~loose])
        loose[loose] = radius[loose] > COHESION * gap
    scattered = (deviations > SCATTERED) & (graph.distances[:, 9] < 1.7 * graph.distances[:, 2])
    return (loose | scattered) * np.clip((deviations - DOUBTFUL) / (LOOSE - DOUBTFUL), 0, 1)


def _unlike(points: np.ndarray, graph: Neighbors, radius: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Cells whose neighbours say little about how they differ from the average cell, as with ambient RNA."""
    others, residuals = graph.indices[:, 1 : RANK + 2], evidence.residuals
    around = neighbor_mean(points, others)
    squares = np.square(points).sum(1) + residuals
    squares_around = np.square(around).sum(1) + neighbor_mean(residuals, others) / others.shape[1]
    cosine = (points * around).sum(1) / np.sqrt(squares * squares_around + 1e-20)
    usual = np.median(cosine)
    poor = radius > np.quantile(radius, 0.975)
    unlike = (cosine < 0.3 * usual) | (poor & (cosine < 0.65 * usual))
    if evidence.depths is not None:
        depths = evidence.depths[: len(points)]
        unlike |= (depths < SHALLOW * np.median(depths)) & (cosine < 0.8 * usual)
    return unlike


def _doublet_ratio(search: Search, graph: Neighbors, weights: np.ndarray, evidence: Evidence) -> np.ndarray:
    """The density of simulated doublets over that of real points, around each real point.

    It is about 1 inside a population. Where doublets are a share p of the cells, it nears 1 / p between populations.
    """
    n_points = len(search.points)
    both = np.vstack([search.points, evidence.doublets]) * weights
    if evidence.depths is not None:  # twice the molecules must count for as much as a step to a neighbour
        step = np.median(np.linalg.norm(both[:n_points] - both[graph.indices[:, RANK]], axis=1))
        both = np.column_stack([both, np.log2(np.maximum(evidence.depths, 1)) * step])
    found = Search(both, search.rng, search.device)(both[:n_points], N_DOUBLET_NEIGHBORS)
    simulated = np.sum(found.indices >= n_points, axis=1)
    return simulated / np.maximum(N_DOUBLET_NEIGHBORS - simulated, 1) * n_points / len(evidence.doublets)


def _radius(distances: np.ndarray, indices: np.ndarray, own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Typical distance to the first few neighbours, with the residuals of two points taken as independent."""
    return np.sqrt(own + np.mean(distances[:, :RANK] ** 2 + others[indices[:, :RANK]], axis=1))


def _deviations(sizes: np.ndarray) -> np.ndarray:
    """How far each size lies above the median, on a log scale, in robust standard deviations."""
    logged = np.log(sizes + 0.01 * sizes.mean() + 1e-20)
    middle, upper = np.quantile(logged, [0.5, 0.84])
    return (logged - middle) / max(upper - middle, 0.05)
