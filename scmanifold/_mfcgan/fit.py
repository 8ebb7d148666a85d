"""Fitting a manifold to a sketch of cells."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from .._geometry.dimension import find_gap
from .._geometry.sketch import sketch
from .atlas import Atlas, Charts
from .covering import MAX_CURVED_DIMS, curved_atlas, flat_atlas
from .measured import MAX_NARROW, Measured, fit_coordinates
from .model import Manifold
from .noise import Noise, Prior, fit_dispersions, fit_gaussian
from .outliers import recurring_genes
from .programmes import fit_programmes
from .readout import Readout, fit_linear, fit_rates, without_structure
from .recipes import Recipe
from .signal import held_out_signal
from .training import Trained, one_chart, train

MAX_ANCHORS = 10_000
MAX_NOISY_DIMS = 3  # a stated dimension up to this may be that of a shape too noisy to be found
MAX_UNEVENNESS = 2.5  # of the noise around a shape: its largest principal variance over the median
CARRIED = 0.5  # the share of a feature's variance that makes it one of a shape's own coordinates


@dataclass(frozen=True)
class Settings:
    n_dims: int | None
    sigma: float | None
    recipe: Recipe
    max_steps: int | None
    device: torch.device


def sketch_size(n_features: int) -> int:
    return 40_000 if n_features <= 8 else 10_000


def fit_manifold(
    cells: Measured, masses: np.ndarray, settings: Settings, rng: np.random.Generator, guide: Measured | None = None
) -> tuple[Manifold, Trained]:
    """Fit in the space of `guide`, by default the cells' own. `masses` says how many cells each stands for."""
    source = cells if guide is None else guide
    signal = held_out_signal(cells, rng)
    coordinates = fit_coordinates(source, rng)
    positions = coordinates(source)
    n_dims = settings.n_dims
    _check_dims(n_dims, positions.shape[1])
    shape = _find_shape(positions, settings, rng) if source.depths is None else None
    is_shape = shape is not None
    if not is_shape and guide is None and cells.depths is None and cells.shape[1] <= MAX_NARROW:
        # Among few features, a channel of pure noise would become a direction of the manifold.
        informative = np.flatnonzero(signal)
        is_shape = len(informative) <= max(n_dims or 0, 3) and bool(n_dims or signal.any() or not _is_ball(positions))
        if not is_shape and 0 < len(informative) < len(signal):
            coordinates = fit_coordinates(cells, rng, informative)
            positions = coordinates(cells)

    trained = _fit_atlas(positions, shape, settings, rng)
    points = Charts(trained.atlas, settings.device).project(positions)
    readout = fit_linear(cells, positions) if cells.depths is None else fit_rates(cells, points, rng)
    if is_shape and cells.depths is None:
        signal = np.maximum(signal, _carried_share(readout, cells, points))
    if not trained.atlas.is_published:
        readout = without_structure(readout, signal == 0)
    prior = Prior(readout, slice(None), settings.device)
    if cells.depths is None:
        noise = fit_gaussian(prior, cells, points, trained.atlas.sigma)
        if not signal.any() and settings.sigma is None:  # nothing tells noise from variation, so nothing is removed
            noise = replace(noise, kept=np.ones_like(signal))
    else:
        noise = Noise(fit_dispersions(prior, cells, points), recurring=recurring_genes(readout, cells, points))
    anchors = sketch(points, MAX_ANCHORS, rng)
    masses = masses[anchors.rows] * anchors.weights
    manifold = Manifold(coordinates, trained.atlas, readout, noise, signal, points[anchors.rows], masses)
    if not (manifold.only_projects or is_shape or trained.atlas.degree > 1):
        manifold = replace(manifold, programmes=fit_programmes(readout, noise.spreads, signal > 0, cells, points, rng))
    return manifold, trained


def _find_shape(positions: np.ndarray, settings: Settings, rng: np.random.Generator) -> Atlas | None:
    """Curved charts, if the points are thin around a few dimensions and what those leave over looks like noise."""
    gap = find_gap(positions, rng, settings.device)
    if not gap.is_clear or gap.n_dims > MAX_CURVED_DIMS:
        return None
    atlas = curved_atlas(positions, settings.n_dims or gap.n_dims, settings.sigma, rng)
    left = np.linalg.svd(positions - Charts(atlas).project(positions), compute_uv=False) ** 2
    even = (
        left[0]
        <= MAX_UNEVENNESS * np.median(left[left >= 1e-4 * left[0]]) * (1 + np.sqrt(len(left) / len(positions))) ** 2
    )
    negligible = left.sum() < 1e-3 * len(positions) * positions.var(0).sum()
    return atlas if even or negligible or settings.n_dims else None


def _is_ball(positions: np.ndarray) -> bool:
    """Whether the points spread alike in more directions than a noisy shape could fill."""
    variances = positions.var(0)
    return len(variances) > MAX_NOISY_DIMS and variances.max() < MAX_UNEVENNESS * np.median(variances)


def _fit_atlas(positions: np.ndarray, atlas: Atlas | None, settings: Settings, rng: np.random.Generator) -> Trained:
    n_dims, sigma = settings.n_dims, settings.sigma
    if atlas is None and n_dims and n_dims <= MAX_NOISY_DIMS:
        atlas = curved_atlas(positions, n_dims, sigma, rng)
    elif atlas is None:
        atlas = flat_atlas(positions, n_dims, sigma, rng)
    if settings.recipe.one_chart:
        atlas = one_chart(positions, atlas.n_dims, atlas.sigma)
    return train(atlas, positions, settings.recipe, settings.max_steps, rng, settings.device)


def _carried_share(readout: Readout, cells: Measured, points: np.ndarray) -> np.ndarray:
    """On a circle, y does not predict x, yet x is no noise: the shape itself carries most of its variance."""
    left = fit_gaussian(Prior(readout, slice(None), "cpu"), cells, points, 0).spreads
    carried = np.einsum("if,if->f", np.atleast_2d(np.cov(points.T)) @ readout.coefficients, readout.coefficients)
    share = carried / (carried + left)
    return np.where((share > CARRIED) & (carried > 1e-10 * readout.means**2), share, 0).astype(np.float32)


def _check_dims(n_dims: int | None, width: int) -> None:
    if n_dims is not None and n_dims >= width:
        raise ValueError(
            f"n_dims={n_dims} must be less than the {width} coordinates in which the manifold lies. "
            "Lower it, or leave it out to have it estimated."
        )
