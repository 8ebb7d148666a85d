"""Marker levels from 0 for off to 1 for on, where a marker may be off, or on, in every cell of a side."""

import torch
from torch import Tensor

from .domain import Domain
from .transport import cosine_cost


def above_background(domain: Domain, keep: float = 0) -> Tensor:
    """Each cell's levels. They are smoothed, but for a share `keep` of its own value."""
    if not domain.markers.shape[1]:
        return domain.markers
    values, _, levels, low, high, _ = domain.marker_ranges
    return on_one_scale(domain, levels.lerp(values, keep), low, high, 0.8)


def level_distances(a: Tensor, b: Tensor) -> Tensor:
    """Cosine distances between rows of levels. The offset gives a direction to a row in which every marker is off."""
    return cosine_cost(a + 0.02, b + 0.02)


def on_one_scale(domain: Domain, values: Tensor, low: Tensor, high: Tensor, bright: float) -> Tensor:
    """`low` and `high` are each marker's lowest and highest population. Antibodies span at least quantile `bright`."""
    if domain.side.is_rna:
        off = torch.where(low > 0.25 * high, 0, low)
        span = torch.maximum(high - off, domain.marker_ranges.noise)
    else:
        off = torch.where(low - low.quantile(0.3) > 0.5 * (high - low), low.quantile(0.3), low)
        span = (high - off).clamp(min=(high - off).quantile(bright))
    return (values - off) / (span + 1e-6)
