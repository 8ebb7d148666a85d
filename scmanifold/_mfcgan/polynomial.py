"""Polynomials in a chart's coordinates."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import torch


@cache
def terms(n_dims: int, degree: int) -> list[tuple[int, ...]]:
    """The axes that each monomial multiplies: the constant, then the linear terms, and so on."""
    return [term for order in range(degree + 1) for term in combinations_with_replacement(range(n_dims), order)]


def monomials(latent: torch.Tensor, degree: int) -> torch.Tensor:
    """(..., dimensions) to (..., terms)."""
    orders = [torch.ones_like(latent[..., :1]), latent]
    for order in range(2, degree + 1):
        lower, axes = _factors(latent.shape[-1], order)
        orders.append(orders[-1][..., lower] * latent[..., axes])
    return torch.cat(orders, -1)


@cache
def derivatives(n_dims: int, degree: int) -> np.ndarray:
    """Axes by terms by terms: `derivatives[axis] @ coefficients` differentiates a polynomial."""
    known = terms(n_dims, degree)
    matrices = np.zeros((n_dims, len(known), len(known)), np.float32)
    for column, term in enumerate(known):
        for place, axis in enumerate(term):
            matrices[axis, known.index(term[:place] + term[place + 1 :]), column] += 1
    return matrices


@cache
def _factors(n_dims: int, order: int) -> tuple[list[int], list[int]]:
    """Each monomial of this order as one of the order below, times an axis."""
    below, current = (list(combinations_with_replacement(range(n_dims), n)) for n in (order - 1, order))
    return [below.index(term[:-1]) for term in current], [term[-1] for term in current]
