"""The manifold as a prior: each value keeps the part of its residual that noise cannot explain."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from .._geometry.arrays import dense, rows_of, slices
from .._geometry.blocks import block_entries, map_blocks
from .._training.device import to_tensor
from .measured import Measured
from .readout import FLOOR, Readout

COUNT_LIMIT = 8.0  # standard deviations, past which a count is an outlier
GAUSSIAN_LIMIT = 4.5
POOLED_WEIGHT = 10.0  # of the typical dispersion, in cells whose expected count is 1
MAX_TECHNICAL = 0.25  # of the Poisson variance


@dataclass(frozen=True)
class Noise:
    spreads: np.ndarray  # each gene's dispersion at its mean, or a Gaussian feature's residual variance
    kept: np.ndarray | None = None  # Gaussian: the share of its residual that each feature keeps
    recurring: np.ndarray | None = None  # counts: the genes that mark a type which the manifold lacks


class Prior:
    """The readout of some features on a device."""

    def __init__(self, readout: Readout, features: np.ndarray | slice, device: torch.device | str) -> None:
        self.readout, self.device = readout, device
        self.means, self.offsets, self.coefficients = (
            to_tensor(x[..., features], device) for x in (readout.means, readout.offsets, readout.coefficients)
        )

    def levels(self, basis: torch.Tensor) -> torch.Tensor:
        """Gaussian values, or each gene's rate over its mean."""
        levels = torch.addmm(self.offsets, basis, self.coefficients)
        return levels if self.readout.bumps is None else softly_positive(levels)

    def blocks(self, points: np.ndarray) -> Iterator[tuple[slice, torch.Tensor]]:
        basis = to_tensor(self.readout.basis(points), self.device)
        for rows in slices(len(points), max(32, block_entries(basis.device) // 8 // len(self.means))):
            yield rows, self.levels(basis[rows])

    def beside(
        self, cells: Measured, points: np.ndarray
    ) -> Iterator[tuple[slice, torch.Tensor, torch.Tensor, torch.Tensor]]:
        """Blocks of rows with their values, their expected values and their levels."""
        sizes = to_tensor(cells.sizes[:, None], self.device)
        for rows, levels in self.blocks(points):
            expected = levels if cells.depths is None else (levels * self.means).mul_(sizes[rows])
            yield rows, to_tensor(dense(rows_of(cells.values, rows)), self.device), expected, levels


def fit_gaussian(prior: Prior, cells: Measured, points: np.ndarray, sigma: float) -> Noise:
    """A feature whose residuals far exceed `sigma` keeps the excess."""
    squares = sum((values - expected).square().sum(0) for _, values, expected, _ in prior.beside(cells, points))
    variances = np.maximum(torch.as_tensor(squares).cpu().numpy() / len(points), 1e-30)
    excess = variances > 2 * sigma**2
    return Noise(variances, np.where(excess, 1 - sigma**2 / np.maximum(variances, sigma**2), 0).astype(np.float32))


def fit_dispersions(prior: Prior, cells: Measured, points: np.ndarray) -> np.ndarray:
    """Two rounds of weighted moments, with outliers capped and each gene drawn towards the typical one.

    Variance beyond Poisson that even the quietest genes have, in proportion to their mean, is taken as technical.
    """
    dispersions = torch.full_like(prior.means, 0.3)
    for _ in range(2):
        add_up = partial(_weighted_moments, prior, cells, points, dispersions)
        excess, linear, square = torch.stack(map_blocks(add_up, slices(len(points), 512), "Noise")).sum(0)
        ratios = (excess / linear)[linear > 50]
        technical = float(ratios.quantile(0.1).clamp(0, MAX_TECHNICAL)) if len(ratios) >= 100 else 0
        excess -= technical * linear
        typical = (excess / (square + 1e-9))[square >= min(POOLED_WEIGHT, float(square.max()))].median()
        dispersions = ((excess + POOLED_WEIGHT * typical) / (square + POOLED_WEIGHT)).clamp(min=0) / (1 + technical)
    return dispersions.cpu().numpy()


def _weighted_moments(
    prior: Prior, cells: Measured, points: np.ndarray, dispersions: torch.Tensor, rows: slice
) -> torch.Tensor:
    """Each gene's variance beyond Poisson in these cells, and what a technical and a biological share would add."""
    excess, linear, square = sums = dispersions.new_zeros((3, len(dispersions)))
    for _, counts, expected, levels in prior.beside(cells[rows], points[rows]):
        shape = levels.rsqrt()
        inflation = (shape * dispersions).mul_(expected).add_(1)
        torch.minimum(counts, _count_limit(expected, inflation), out=counts)
        weights = shape / inflation.square_()
        excess += (counts - expected).square_().sub_(counts).mul_(weights).sum(0)
        linear += weights.mul_(expected).sum(0)
        square += weights.mul_(expected).mul_(shape).sum(0)
    return sums


def gaussian_posterior(
    values: torch.Tensor, expected: torch.Tensor, variances: torch.Tensor, kept: torch.Tensor
) -> torch.Tensor:
    """Past the limit a residual is no longer noise, and more of it is kept the larger it is."""
    residuals = values - expected
    beyond = 1 - (GAUSSIAN_LIMIT**2 * variances / (residuals.square() + 1e-30)).clamp_(max=1).square_()
    return torch.addcmul(expected, residuals, torch.maximum(beyond, kept))


def count_posterior(counts: torch.Tensor, expected: torch.Tensor, dispersions: torch.Tensor) -> torch.Tensor:
    """The mean of a gamma prior with this mean and squared coefficient of variation, given a Poisson count."""
    return (dispersions * counts).add_(1).mul_(expected).div_((dispersions * expected).add_(1))


def _count_limit(expected: torch.Tensor, inflation: torch.Tensor) -> torch.Tensor:
    return torch.add(expected, (expected * inflation).sqrt_(), alpha=COUNT_LIMIT).add_(2)


def softly_positive(levels: torch.Tensor) -> torch.Tensor:
    """Leaves 1 as it is, and never reaches 0."""
    levels = levels.sub_(FLOOR**2)
    return levels.square().add_(4 * FLOOR**2).sqrt_().add_(levels).mul_(0.5).clamp_(min=1e-4)
