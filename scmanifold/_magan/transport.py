"""Soft matching and the correlations it implies. Leading axes of the tensors are independent runs."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize


def cosine_cost(a: Tensor, b: Tensor) -> Tensor:
    return (normalize(a, dim=-1) @ -normalize(b, dim=-1).mT).add_(1)


def transport(
    cost: Tensor, mass_a: Tensor, mass_b: Tensor, blur: Tensor | float, balance: Tensor | float, n_iterations: int = 12
) -> Tensor:
    """Unbalanced entropic transport: the plan P that minimises, with a and b the masses,

        <P, cost> + blur KL(P | a b') + balance (KL(P 1 | a) + KL(P' 1 | b)).

    `blur` and `balance` are numbers, or runs by 1 by 1. The plan overwrites `cost`.
    """
    kernel = cost.mul_(-1 / blur).clamp_(min=-40, max=0).exp_()  # the floor keeps products clear of denormals
    power = -balance / (balance + blur)
    mass_a, mass_b = mass_a[..., None, :], mass_b[..., None, :]
    scale_a, scale_b = mass_a, mass_b
    for _ in range(n_iterations):
        scale_a = mass_a * (scale_b @ kernel.mT) ** power
        scale_b = mass_b * (scale_a @ kernel) ** power
    return kernel.mul_(scale_a.mT).mul_(scale_b)


@dataclass(frozen=True)
class Projection:
    mean: Tensor
    axes: Tensor

    def __call__(self, x: Tensor) -> Tensor:
        return normalize((x - self.mean) @ self.axes, dim=-1)


def canonical_axes(plan: Tensor, a: Tensor, b: Tensor, n_axes: int, ridge: float) -> tuple[Projection, Projection]:
    """Ridge CCA of the pairs in `plan`. Each axis is scaled by its correlation."""
    mass_a, mass_b = plan.sum(-1), plan.sum(-2)
    total = mass_a.sum(-1, keepdim=True)
    mean_a, whiten_a = _whitening(a, mass_a / total, ridge)
    mean_b, whiten_b = _whitening(b, mass_b / total, ridge)
    cross = ((a - mean_a).mT @ plan) @ (b - mean_b) / total[..., None]
    left, correlations, right = torch.linalg.svd(whiten_a @ cross @ whiten_b.mT, full_matrices=False)
    scale = correlations[..., None, :n_axes]
    return (
        Projection(mean_a, whiten_a.mT @ left[..., :n_axes] * scale),
        Projection(mean_b, whiten_b.mT @ right.mT[..., :n_axes] * scale),
    )


def regress(x: Tensor, y: Tensor, mass: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    """Weighted ridge regression: y is about x @ slopes + intercept."""
    mass = mass / mass.sum()
    mean, whiten = _whitening(x, mass, ridge)
    slopes = whiten.T @ (whiten @ (((x - mean).T * mass) @ y))
    return slopes, mass @ y - (mean @ slopes)[0]


def weighted_correlations(x: Tensor, y: Tensor, mass: Tensor) -> Tensor:
    mass = mass / mass.sum()
    x, y = x - mass @ x, y - mass @ y
    return mass @ (x * y) / ((mass @ x**2) * (mass @ y**2) + 1e-20).sqrt()


def _whitening(x: Tensor, mass: Tensor, ridge: float) -> tuple[Tensor, Tensor]:
    mean = mass[..., None, :] @ x
    centred = x - mean
    covariance = (centred * mass[..., None]).mT @ centred
    identity = torch.eye(x.shape[-1], dtype=torch.float32, device=x.device)
    floor = ridge * covariance.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None] + 1e-9
    return mean, torch.linalg.solve_triangular(
        torch.linalg.cholesky(covariance + floor * identity), identity, upper=False
    )
