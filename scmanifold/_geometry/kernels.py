"""The decaying kernel exp(-(distance / bandwidth) ** decay), its bandwidth rules and its sums."""

import numpy as np
import torch

from .arrays import slices
from .blocks import block_entries, map_blocks, shared_tensor
from .neighbors import nearest
from .sketch import Sketch

THRESHOLD = 1e-3  # smaller affinities count as 0
KNN_RANK = 5
POPULATION_SHARE = 0.04
MIN_POPULATION = 16
N_PROBES = 200
BANDWIDTH_RULES = ("population", "std", "knn", "median", "minmax")


def affinity(distances: np.ndarray, bandwidth: np.ndarray | float, decay: float) -> np.ndarray:
    with np.errstate(over="ignore", under="ignore"):
        values = np.exp(-((distances / bandwidth) ** decay))
    return np.where(values < THRESHOLD, 0, values)


def choose_bandwidth(
    rule: str | float,
    points: np.ndarray,
    sample: Sketch,
    device: torch.device | str = "cpu",
    share: float = POPULATION_SHARE,
) -> np.ndarray:
    """A positive bandwidth for each point. Rules over all pairs of points are taken on `sample`.

    `population` reaches `share` of the points from a typical one. The others are those of Lindenbaum et al. (2018).
    """
    reference = points[sample.rows]
    width: np.ndarray | float
    if not isinstance(rule, str):
        width = rule
    elif rule == "knn":
        width = nearest(points, reference, KNN_RANK + 1, device=device).distances[:, -1]
    elif rule == "minmax":
        width = 2 * nearest(reference, reference, 2, device=device).distances.max() ** 2
    elif rule == "population":
        width = _population_bandwidth(points, sample, share)
    else:
        distances, weights = _distances(reference, reference), sample.weights / sample.weights.sum()
        if rule == "std":
            width = float(np.sqrt(np.cov(distances @ weights, aweights=weights)))
        else:
            pairs = np.outer(weights, weights) * ~np.eye(len(weights), dtype=bool)
            width = float(np.quantile(distances, 0.5, weights=pairs, method="inverted_cdf"))
    smallest = 1e-3 * np.sqrt(reference.var(0).sum()) or 1.0  # identical points give 0, and float32 sees no finer
    return np.broadcast_to(np.maximum(width, smallest), len(points)).astype(np.float32)


def kernel_sums(
    points: np.ndarray,
    reference: np.ndarray,
    weights: np.ndarray,
    bandwidth: np.ndarray,
    decay: float = 2.0,
    device: torch.device | str = "cpu",
) -> np.ndarray:
    """Each point's weighted sum of affinities to `reference`, a block at a time. The kernel is never stored."""
    centre = reference.mean(0)
    queries, others, masses, scales = (
        torch.tensor(x, dtype=torch.float32, device=device)
        for x in (points - centre, reference - centre, weights, bandwidth[:, None] ** -2.0)
    )
    norms, entries = others.square().sum(1), block_entries(queries.device)
    sums = shared_tensor((len(points),), torch.float32, queries.device)

    def add_up(rows: slice) -> None:
        block = torch.addmm(norms, queries[rows], others.T, alpha=-2)
        block.add_(queries[rows].square().sum(1, keepdim=True)).mul_(scales[rows]).clamp_(min=0)
        if decay != 2:
            block.pow_(decay / 2)
        block.clamp_(max=20).neg_().exp_()  # the exponential is slow where it underflows
        sums[rows] = torch.threshold_(block, THRESHOLD, 0) @ masses

    map_blocks(add_up, slices(len(points), max(64, entries // 4 // len(reference))), "Density")
    return sums.cpu().numpy()


def _population_bandwidth(points: np.ndarray, sample: Sketch, share: float) -> float:
    probes = points[:: max(1, len(points) // N_PROBES)]
    distances = _distances(probes, points[sample.rows])
    reach = max(share * len(points), min(MIN_POPULATION, max(len(points) / 10, 2.5)))
    order = distances.argsort(1)
    rank = (sample.weights[order].cumsum(1) < reach).sum(1).clip(max=order.shape[1] - 1)
    rows = np.arange(len(probes))
    return float(np.median(distances[rows, order[rows, rank]]))


def _distances(points: np.ndarray, reference: np.ndarray) -> np.ndarray:
    points, reference = points.astype(np.float64), reference.astype(np.float64)
    squares = (points**2).sum(1)[:, None] - 2 * points @ reference.T + (reference**2).sum(1)
    return np.sqrt(np.maximum(squares, 0))
