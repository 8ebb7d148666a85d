"""The manifold-fitting step of Yao et al. (2023): a ball finds the way to the manifold, a cylinder how far it is."""

import torch

from .._geometry.neighbors import nearest_tensors

N_NEIGHBORS = 192  # the most samples that a ball or a cylinder holds
START_RADII = (5.0, 1.0, 5.0)  # the ball, and the cylinder across and along, in sigmas


class FittingStep:
    """Moves points towards the manifold near which `samples` lie. The radii are trainable."""

    def __init__(self, samples: torch.Tensor, sigma: float) -> None:
        self.samples, self.columns = samples, samples.T.contiguous()
        self.log_radii = (sigma * samples.new_tensor(START_RADII)).log()

    def __call__(self, points: torch.Tensor, n_copies: int = 1) -> torch.Tensor:
        """Points are (charts, `n_copies` times batch, coordinates). Noisy copies of a point share one search."""
        flat = points.flatten(0, 1)
        ball, across, along = self.log_radii.exp()
        middles = points.detach().unflatten(1, (n_copies, -1)).mean(1)
        near, _ = nearest_tensors(middles.flatten(0, 1), self.samples, N_NEIGHBORS)
        near = near.unflatten(0, (len(points), -1)).repeat(1, n_copies, 1).flatten(0, 1)
        # Coordinates by points by neighbours, in units of the cylinder's radius so that the floors below have none.
        offsets = (self.columns[:, near] - flat.T.contiguous()[..., None]) / across
        squares = (offsets * offsets).sum(0)
        axis = _mean(offsets, (1 - squares * (across / ball) ** 2).relu() ** 3)
        axis = axis / (axis.square().sum(0) + 1e-12).sqrt()
        height = (offsets * axis[..., None]).sum(0)
        width = ((squares - height * height).relu() + 1e-12).sqrt()
        step = _mean(offsets, _taper(width) * _taper(height.abs() * (across / along)))
        return (flat + across * step.T).view(points.shape)


def _taper(distance: torch.Tensor) -> torch.Tensor:
    """1 up to half the radius, then falling smoothly to 0 at the radius."""
    outer = torch.nn.functional.hardtanh(2 * distance - 1, 0, 1)
    return (1 - outer * outer) ** 3


def _mean(offsets: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Zero where no sample is in reach."""
    return (offsets * weights).sum(2) / weights.sum(1).clamp(min=1e-6)
