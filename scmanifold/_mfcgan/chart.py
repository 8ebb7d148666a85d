"""One chart by least squares: a principal plane, and a polynomial height over it."""

from typing import NamedTuple

import numpy as np
import torch

from .atlas import off_sheet
from .polynomial import derivatives, monomials

FIT_WIDTH = 1.3  # of a chart's radius
CUBE = np.sqrt(3)  # half the side of a cube, in standard deviations of its points
# Relief is a chart's variance along the manifold over that across it.
MIN_RELIEF = 2.0  # below this it follows the noise


class Chart(NamedTuple):
    centre: np.ndarray
    radius: float
    frame: np.ndarray
    polynomial: np.ndarray
    n_dims: int
    noise: float  # variance of its own points in each direction off the chart
    relief: float
    n_parameters: float  # the leverages of its points, weighted by its share in their blends


def fit_plane(points: np.ndarray, n_dims: int, width: int, least: float) -> Chart:
    """The principal plane, with its latent axes padded to `width`."""
    centre = points.mean(0, dtype=np.float64)
    offsets = points - centre
    variances, axes = (x[..., ::-1] for x in np.linalg.eigh(offsets.T @ offsets / len(points)))
    variances = np.maximum(variances, least**2)
    extents = CUBE * np.sqrt(np.maximum(variances[:width], 1e-3 * variances[0]))
    axes = axes[:, :width] * (np.arange(width) < n_dims)
    noise = variances[n_dims:].mean() if n_dims < len(variances) else least**2
    polynomial = np.vstack([0 * centre, (axes * extents).T])
    relief = variances[n_dims - 1] / noise
    return Chart(centre, np.sqrt(variances.sum()), axes / extents, polynomial, n_dims, noise, relief, n_dims + 1)


def bend(
    plane: Chart,
    points: np.ndarray,
    own: np.ndarray,
    shares: np.ndarray,
    degree: int,
    sigma: float | None,
    least: float,
) -> Chart:
    """Fit the height over the plane: first to the chart's `own` points, then also to those that continue its sheet."""
    n_dims, n_normal = plane.n_dims, points.shape[1] - plane.n_dims
    latent = (points - plane.centre) @ plane.frame
    heights = points - plane.centre - latent @ plane.polynomial[1:]
    extents = np.linalg.norm(plane.polynomial[1:], axis=1)
    window = np.exp(-0.5 * np.square(latent * extents).sum(1) / (FIT_WIDTH * plane.radius) ** 2)
    powers = monomials(torch.from_numpy(latent.clip(-6, 6)), degree).numpy()
    weights = window * own
    for _ in range(4):
        weighted = powers.T * weights
        gram = weighted @ powers
        inverse = np.linalg.inv(gram + 1e-7 * gram[0, 0] * np.eye(len(gram)))
        polynomial = inverse @ (weighted @ heights)
        leverages = np.einsum("it,ti->i", powers @ inverse, weighted)
        squares = np.square(heights - powers @ polynomial).sum(1)
        noise = max(squares[own].sum() / max(own.sum() - leverages[own].sum(), 1) / n_normal, least**2)
        weights = window * np.exp(-0.5 * off_sheet(squares / noise, n_normal))
    # Noise along a curved sheet moves the mean of its points outwards, by half the variance times the Laplacian.
    slopes = derivatives(n_dims, degree) / extents[:, None, None]
    variance = min(noise if sigma is None else sigma**2, extents.min() ** 2 / (3 * MIN_RELIEF))
    polynomial -= variance / 2 * (slopes @ slopes).sum(0) @ polynomial
    polynomial[: n_dims + 1] += plane.polynomial
    return plane._replace(
        polynomial=polynomial, noise=noise, relief=plane.relief * plane.noise / noise, n_parameters=shares @ leverages
    )
