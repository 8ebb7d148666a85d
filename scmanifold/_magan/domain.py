"""One side's sketch of cells, and what is known about how the two sides correspond."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._geometry.neighbors import nearest_others
from .._geometry.sketch import sketch
from .._training.device import to_array, to_tensor

N_NEIGHBORS = 15


@dataclass(frozen=True)
class Side:
    """A sketch of one object, as arrays."""

    coordinates: np.ndarray  # principal components of total variance 1
    markers: np.ndarray  # one column for each link
    weights: np.ndarray  # how many cells each stands for
    is_rna: bool
    labels: np.ndarray  # codes of the labels that both sides use, or -1
    custom: np.ndarray  # the features that the user's loss reads


@dataclass(frozen=True)
class Knowledge:
    """What corresponds, beyond the sides' `markers` and `labels`."""

    pairs: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))  # rows of the two sketches
    loss: Callable[[Tensor, Tensor], Tensor] | None = None  # of the two sides' `custom` columns, which broadcast
    lineage: tuple[int, ...] = ()  # the columns of `markers` that tell lineages apart


class Ranges(NamedTuple):
    """Columns of values, and how far they reach between populations."""

    values: Tensor  # with spikes capped
    local: Tensor  # smoothed once
    broad: Tensor  # and twice
    low: Tensor
    high: Tensor
    noise: Tensor  # the standard deviation between neighbours


class Domain:
    """A side on the device, with its neighbour graph."""

    def __init__(self, side: Side, device: torch.device) -> None:
        self.side, self.device = side, device
        self.coordinates, self.markers, self.custom = (
            to_tensor(x, device) for x in (side.coordinates, side.markers, side.custom)
        )
        self.mass = to_tensor(side.weights / side.weights.sum(), device)
        self.factors = torch.ones_like(self.mass)  # each cell's mass over its share of the side
        self.labels = torch.tensor(side.labels, device=device)
        n_neighbors = int(np.clip(len(side.weights) // 12, 3, N_NEIGHBORS))
        self.graph = torch.tensor(nearest_others(side.coordinates, n_neighbors, device=device).indices, device=device)
        self.marker_ranges = self.ranges(self.markers)

    def reweigh(self, factors: Tensor) -> None:
        factors = factors / (self.mass @ factors)
        self.mass, self.factors = self.mass * factors, self.factors * factors

    def smooth(self, values: Tensor, keep: float = 0) -> Tensor:
        """The mean over each cell's neighbours, with a share `keep` of its own value."""
        if not values.shape[1]:
            return values
        return torch.nn.functional.embedding_bag(self.graph, values.contiguous(), mode="mean").lerp_(values, keep)

    def ranges(self, values: Tensor) -> Ranges:
        if not values.shape[1]:
            return Ranges(values, values, values, values[0], values[0], values[0])
        values = values.clamp(max=values.mean(0) + 10 * values.std(0))
        local = self.smooth(values)
        broad = self.smooth(local)
        low, high = torch.quantile(broad, values.new_tensor([0.02, 0.99]), dim=0)
        return Ranges(values, local, broad, low, high, (values - local).std(0))

    def standardise(self, values: Tensor) -> Tensor:
        centred = values - self.mass @ values
        return centred / ((self.mass @ centred**2).sqrt() + 1e-6)

    def reliability(self, values: Tensor) -> Tensor:
        """How well the neighbours predict each column, as a correlation."""
        return (self.mass @ (self.standardise(values) * self.standardise(self.smooth(values)))).clamp(min=0.01)

    def sample(self, size: int, rng: np.random.Generator, forced: np.ndarray | None = None) -> tuple[Tensor, Tensor]:
        """Sorted rows of a smaller sketch that includes `forced`, and their masses."""
        chosen = sketch(self.side.coordinates[:, :20], size, rng)
        weights = np.zeros(len(self.mass), np.float32)
        if forced is not None:
            weights[forced] = 1
        weights[chosen.rows] = chosen.weights
        rows = np.flatnonzero(weights)
        mass = (weights * to_array(self.mass))[rows]
        return torch.tensor(rows, device=self.device), to_tensor(mass / mass.sum(), self.device)


def label_columns(domains: tuple[Domain, Domain]) -> list[Tensor]:
    """For each side, cells by the labels that both use: 1 where the cell has the label."""
    n_labels = max(int(domain.labels.max()) + 1 for domain in domains)
    return [torch.nn.functional.one_hot(domain.labels + 1, n_labels + 1)[:, 1:].float() for domain in domains]
