"""Starting an atlas by least squares, and choosing its size."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._geometry.neighbors import nearest
from .._geometry.regions import find_regions
from .atlas import BLEND_WIDTH, Atlas, Charts
from .chart import MIN_RELIEF, Chart, bend, fit_plane
from .polynomial import terms

CELLS_PER_FLAT_CHART = 250
MAX_FLAT_CHARTS = 32
MAX_FLAT_DIMS = 20
CURVED_SIZES = (1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64, 90, 128, 180, 256)
MAX_CURVED_DIMS = 8
CLEAR_RELIEF = 5.0  # above this a chart has found the manifold
MAX_OVERLAID = 3
CLOSE_ERROR = 1.01
CAUTION = 1.2  # a weight on parameters in generalised cross-validation, which otherwise overfits


class Candidate(NamedTuple):
    atlas: Atlas
    error: float  # of a point that was left out, by generalised cross-validation
    relief: float  # of its median chart


def flat_atlas(points: np.ndarray, n_dims: int | None, sigma: float | None, rng: np.random.Generator) -> Atlas:
    """Local principal planes. Without `n_dims`, each keeps the directions that stand out from its noise."""
    n_charts = int(np.clip(len(points) // CELLS_PER_FLAT_CHART, min(8, 1 + len(points) // 25), MAX_FLAT_CHARTS))
    _, labels = find_regions(points, n_charts, rng)
    groups = [points[labels == label] for label in np.unique(labels)]
    dims = [n_dims or _dims_above_noise(group, sigma) for group in groups]
    least = _least_spread(points)
    charts = [fit_plane(group, own, max(dims), least) for group, own in zip(groups, dims, strict=True)]
    return _assemble(charts, [len(group) for group in groups], 1, sigma, least)


def curved_atlas(points: np.ndarray, n_dims: int, sigma: float | None, rng: np.random.Generator) -> Atlas:
    """Polynomial charts, of the number and degree that leave held-out points closest."""
    degrees = [degree for degree in ((2, 4) if n_dims <= 2 else (2,)) if 3 * len(terms(n_dims, degree)) <= len(points)]
    if n_dims > MAX_CURVED_DIMS or not degrees:
        return flat_atlas(points, n_dims, sigma, rng)
    tried: list[Candidate] = []
    n_worse = 0
    for n_charts in CURVED_SIZES:
        degrees = [degree for degree in degrees if 2 * n_charts * len(terms(n_dims, degree)) <= len(points)]
        if not degrees or (n_worse == 2 and _ranked(tried)[0].relief > CLEAR_RELIEF):
            break
        centres, labels = find_regions(points, n_charts, rng, n_rounds=15, min_size=n_dims + 2)
        fits = [_fit_curved(points, centres, labels, n_dims, degree, sigma) for degree in degrees]
        tried.append(min(fits, key=lambda fit: fit.error))
        n_worse = 0 if _ranked(tried)[0] is tried[-1] else n_worse + 1
    best = _ranked(tried)[:MAX_OVERLAID]
    if best[0].relief <= MIN_RELIEF:  # there is no thin sheet to bend a chart along
        return flat_atlas(points, n_dims, sigma, rng)
    return _overlaid([fit.atlas for fit in best if fit.error <= CLOSE_ERROR * best[0].error])


def _ranked(tried: list[Candidate]) -> list[Candidate]:
    """Best first, without those that follow the noise: the error of these falls with every further chart."""
    least = np.clip(max(fit.relief for fit in tried) / 2.5, MIN_RELIEF, CLEAR_RELIEF)
    return sorted([fit for fit in tried if fit.relief > least] or tried[:1], key=lambda fit: fit.error)


def _overlaid(atlases: list[Atlas]) -> Atlas:
    """All their charts in one atlas. Their seams lie in different places, so the blend averages some error out."""
    degree, n_terms = max((atlas.degree, atlas.polynomials.shape[1]) for atlas in atlases)
    padded = [np.pad(x.polynomials, ((0, 0), (0, n_terms - x.polynomials.shape[1]), (0, 0))) for x in atlases]
    fields = (np.concatenate([getattr(x, name) for x in atlases]) for name in ("centres", "radii", "dims", "frames"))
    centres, radii, dims, frames = fields
    return Atlas(centres, radii, dims, frames, np.concatenate(padded), degree, atlases[0].sigma)


def _fit_curved(
    points: np.ndarray, centres: np.ndarray, labels: np.ndarray, n_dims: int, degree: int, sigma: float | None
) -> Candidate:
    least = _least_spread(points)
    sizes = np.bincount(labels)[present := np.unique(labels)]
    planes = [fit_plane(points[labels == label], n_dims, n_dims, least) for label in present]
    near = nearest(points, centres[present], 2 * n_dims + 2)
    radii = np.array([plane.radius for plane in planes])
    shares = softmax(-0.5 * (near.distances / (BLEND_WIDTH * radii[near.indices])) ** 2, axis=1)
    charts = []
    for index, plane in enumerate(planes):
        rows, places = np.nonzero(near.indices == index)
        own = labels[rows] == present[index]
        charts.append(bend(plane, points[rows], own, shares[rows, places], degree, sigma, least))
    atlas = _assemble(charts, sizes, degree, sigma, least)
    error = np.square(points - Charts(atlas).project(points)).sum(1).mean(dtype=np.float64)
    share = min(CAUTION * sum(chart.n_parameters for chart in charts) / len(points), 0.9)
    return Candidate(atlas, error / (1 - share) ** 2, float(np.median([chart.relief for chart in charts])))


def _dims_above_noise(points: np.ndarray, sigma: float | None) -> int:
    """Eigenvalues beyond the largest that noise alone would give (the Marchenko-Pastur edge)."""
    n_points, width = points.shape
    variances = np.linalg.svd(points - points.mean(0), compute_uv=False) ** 2 / n_points
    lower = variances[: max(n_points - 1, 1)]
    noise = np.median(lower) * min(1, n_points / width) if sigma is None else sigma**2
    found = np.sum(variances > noise * (1 + np.sqrt(width / n_points)) ** 2)
    return int(np.clip(found, 1, max(1, min(MAX_FLAT_DIMS, width - 1, n_points // 4))))


def _least_spread(points: np.ndarray) -> float:
    """A floor for every width, so that identical or noise-free points divide by no zero."""
    return 1e-5 * float(np.sqrt(points.var(0).sum())) or 1e-5


def _assemble(
    charts: list[Chart], sizes: np.ndarray | list[int], degree: int, sigma: float | None, least: float
) -> Atlas:
    centres, radii, frames, polynomials, dims, noises, *_ = map(np.array, zip(*charts, strict=True))
    measured = max(float(np.sqrt(np.median(np.repeat(noises, sizes)))), least)
    centres, radii, frames, polynomials = (x.astype(np.float32) for x in (centres, radii, frames, polynomials))
    return Atlas(centres, radii, dims, frames, polynomials, degree, sigma or measured)
