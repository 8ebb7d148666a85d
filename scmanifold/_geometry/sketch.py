"""A bounded sample of the cells that keeps the rare ones."""

from dataclasses import dataclass

import numpy as np

from .neighbors import nearest

N_REGIONS = 96
MAX_CANDIDATES = 50_000


@dataclass(frozen=True)
class Sketch:
    """Sorted rows, and how many cells each stands for."""

    rows: np.ndarray
    weights: np.ndarray


def sketch(points: np.ndarray, size: int, rng: np.random.Generator) -> Sketch:
    """Cut the space into regions and take equally many cells from each, or all that it has."""
    if len(points) <= size:
        return Sketch(np.arange(len(points)), np.ones(len(points), np.float32))
    candidates = points[uniform_rows(len(points), MAX_CANDIDATES, rng)]
    centres = candidates[spread_out(candidates, min(N_REGIONS, max(1, size // 8)), rng)]
    regions = nearest(points, centres, 1).indices[:, 0]
    sizes = np.bincount(regions)
    rows = rows_of_each(np.arange(len(points)), regions.astype(np.int16), size, rng)
    return Sketch(rows, (sizes[regions[rows]] / equal_quotas(sizes, size)[regions[rows]]).astype(np.float32))


def uniform_rows(n_rows: int, size: int, rng: np.random.Generator) -> np.ndarray:
    return np.arange(n_rows) if n_rows <= size else np.sort(rng.choice(n_rows, size, replace=False))


def rows_of_each(rows: np.ndarray, codes: np.ndarray, total: int, rng: np.random.Generator) -> np.ndarray:
    """At most `total` of `rows`, sorted, shared as equally as can be among the values of `codes[rows]`."""
    rows = rng.permutation(rows)
    rows = rows[np.argsort(codes[rows], kind="stable")]
    sizes = np.bincount(codes[rows])
    place = np.arange(len(rows)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(rows[place < np.repeat(equal_quotas(sizes, total), sizes)])


def spread_out(points: np.ndarray, n_centres: int, rng: np.random.Generator) -> np.ndarray:
    """Rows chosen by k-means++ seeding; fewer than `n_centres` if there are fewer distinct points."""
    points = points - points.mean(0)
    norms = np.einsum("ij,ij->i", points, points)
    gaps = np.full(len(points), np.inf, points.dtype)
    chosen = [int(rng.integers(len(points)))]
    for draw in rng.random(n_centres - 1):
        np.clip(norms + norms[chosen[-1]] - 2 * (points @ points[chosen[-1]]), 0, gaps, out=gaps)
        cumulative = np.cumsum(gaps, dtype=np.float64)
        if cumulative[-1] <= 1e-6 * norms.sum():
            break
        chosen.append(int(np.searchsorted(cumulative, draw * cumulative[-1])))
    return np.array(chosen)


def equal_quotas(sizes: np.ndarray, total: int) -> np.ndarray:
    """Share `total` among groups as equally as their sizes allow."""
    quotas = np.zeros_like(sizes)
    for done, group in enumerate(np.argsort(sizes, kind="stable")):
        quotas[group] = min(sizes[group], total // (len(sizes) - done))
        total -= quotas[group]
    return quotas
