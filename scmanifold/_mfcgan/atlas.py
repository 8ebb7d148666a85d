"""A manifold as overlapping charts, each with a generator from the latent cube and an encoder back to it."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from .._geometry.arrays import slices
from .._geometry.neighbors import nearest_tensors
from .._training.device import to_array, to_tensor
from .._training.networks import Networks, Weights
from .polynomial import derivatives, monomials

BLOCK_ROWS = 32_768
BLEND_WIDTH = 0.9  # of a chart's radius
DIFFERENCE_STEP = 0.02  # of the cube's half-width


@dataclass(frozen=True)
class Atlas:
    """A generator is `centre + polynomial(u) + network(u)`, and an encoder `(y - centre) @ frame + network(y)`.

    The default recipe starts from the polynomials and frames. In the paper's there is one chart and both are zero.
    """

    centres: np.ndarray  # charts by coordinates
    radii: np.ndarray  # root mean square distance of a chart's own points from its centre
    dims: np.ndarray  # how many latent axes each chart uses
    frames: np.ndarray  # charts by coordinates by axes
    polynomials: np.ndarray  # charts by terms by coordinates
    degree: int
    sigma: float  # the noise in each coordinate
    generators: Weights | None = None
    encoders: Weights | None = None

    @property
    def n_dims(self) -> int:
        return self.frames.shape[2]

    @property
    def is_published(self) -> bool:
        """Whether the networks are the whole model."""
        return self.degree == 0


class Charts:
    """An atlas on a device. Tensors are (charts, points, width), for all charts or for the one that is named."""

    def __init__(self, atlas: Atlas, device: torch.device | str = "cpu") -> None:
        self.atlas, self.device = atlas, device
        self.centres, self.frames, self.polynomials, self.radii = (
            to_tensor(x, device)
            for x in (atlas.centres[:, None], atlas.frames, atlas.polynomials, atlas.radii[:, None, None])
        )
        self.axes = to_tensor(np.arange(atlas.n_dims) < atlas.dims[:, None, None], device)
        self.generators, self.encoders = (
            None if weights is None else Networks(weights, device) for weights in (atlas.generators, atlas.encoders)
        )
        if atlas.degree > 1:
            slopes = np.einsum("ast,ktc->ksac", derivatives(atlas.n_dims, atlas.degree), atlas.polynomials)
            self.slopes = to_tensor(slopes, device).flatten(2)

    def generate(self, latent: torch.Tensor, chart: slice = slice(None)) -> torch.Tensor:
        latent = latent * self.axes[chart]
        points = self.centres[chart]
        if self.atlas.degree:
            points = torch.baddbmm(points, monomials(latent, self.atlas.degree), self.polynomials[chart])
        if self.generators is not None:
            points = points + self.radii[chart] * self.generators(latent, chart)
        return points

    def encode(self, points: torch.Tensor, chart: slice = slice(None)) -> torch.Tensor:
        offsets = points - self.centres[chart]
        latent = offsets @ self.frames[chart]
        if self.atlas.degree > 1:
            latent = latent + self._to_closest(offsets.detach(), latent.detach(), chart)
        if self.encoders is not None:
            latent = latent + self.encoders(offsets / self.radii[chart], chart)
        return latent * self.axes[chart]

    def project(self, points: np.ndarray) -> np.ndarray:
        """The blend of each point's images in the charts near it."""
        result = np.empty(points.shape, np.float32)
        with torch.no_grad():
            for rows in slices(len(points), BLOCK_ROWS):
                _, images, weights = self._images(to_tensor(points[rows], self.device))
                result[rows] = to_array((images * weights[..., None]).sum(1))
        return result

    def tangents(self, point: np.ndarray) -> np.ndarray:
        """The generator's derivatives (axes by coordinates) in the chart that weighs most at this point."""
        with torch.no_grad():
            here = to_tensor(point[None], self.device)
            near, _, weights = self._images(here)
            index = int(near[0, weights[0].argmax()])
            chart = slice(index, index + 1)
            steps = (
                DIFFERENCE_STEP
                * torch.eye(self.atlas.n_dims, dtype=torch.float32, device=self.device)[: self.atlas.dims[index]]
            )
            latent = self.encode(here[None], chart)
            change = self.generate(latent + steps, chart) - self.generate(latent - steps, chart)
        return to_array(change[0]) / (2 * DIFFERENCE_STEP)

    def snapshot(self) -> Atlas:
        """The atlas with the networks as they are now."""
        generators, encoders = (None if nets is None else nets.weights() for nets in (self.generators, self.encoders))
        return replace(self.atlas, generators=generators, encoders=encoders)

    def _images(self, points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each point: the charts near it, its image in each, and their weights."""
        near, distances = nearest_tensors(points, self.centres[:, 0], 10 if self.atlas.degree > 1 else 3)
        order = near.flatten().argsort(stable=True)
        counts = torch.bincount(near.flatten(), minlength=len(self.centres)).tolist()
        images = points.new_empty((near.numel(), points.shape[1]))
        for index, pairs in enumerate(order.split(counts)):
            if len(pairs):
                chart = slice(index, index + 1)
                images[pairs] = self.generate(self.encode(points[pairs // near.shape[1]][None], chart), chart)[0]
        images = images.view(*near.shape, -1)
        # The second term shuts out a chart that is close but lies on another sheet, such as the next turn of a spiral.
        cost = (distances / (BLEND_WIDTH * self.radii.flatten()[near])).square()
        squares = (images - points[:, None]).square().sum(2) / self.atlas.sigma**2
        cost += off_sheet(squares, points.shape[1] - self.atlas.n_dims)
        weights = torch.softmax(-0.5 * cost.nan_to_num(1e30, 1e30), 1)
        return near, torch.where(weights[..., None] > 0, images, 0), weights

    def _to_closest(self, offsets: torch.Tensor, latent: torch.Tensor, chart: slice) -> torch.Tensor:
        """One Gauss-Newton step from the foot on the tangent plane towards the closest point of the polynomial."""
        powers = monomials(latent.clamp(-4, 4), self.atlas.degree)
        jacobian = (powers @ self.slopes[chart]).unflatten(2, (self.atlas.n_dims, -1))
        pull = (jacobian * (offsets - powers @ self.polynomials[chart])[:, :, None]).sum(3)
        metric = (jacobian[:, :, None] * jacobian[:, :, :, None]).sum(4)
        metric.diagonal(dim1=2, dim2=3).mul_(1 + 1e-4)
        return torch.linalg.solve_ex(metric, pull).result.nan_to_num().clamp(-0.5, 0.5)


def off_sheet[Values: (np.ndarray, torch.Tensor)](squares: Values, n_normal: int) -> Values:
    """A cost for squared residuals, in noise variances. Zero as far as noise reaches, so noise moves no weight."""
    return (squares - (n_normal**0.5 + 2) ** 2).clip(0, None) / 4
