"""Comparing small regions of the two sides by their markers alone, whatever share of its side each holds."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from .._geometry.regions import find_regions
from .._training.device import to_array
from .background import level_distances, on_one_scale
from .clashes import MIN_MARKERS
from .domain import Domain, Knowledge, label_columns
from .transport import cosine_cost

MAX_REGIONS, REGION_SIZE = 64, 20
SMALL_SAMPLE = 600  # cells
LINEAGE_WEIGHT = 1.5
SELECTION = 0.03  # of a marker's variance within regions, by which they differ since they were cut along its noise
CENTRING = 0.6  # of the mean profile, which markers that are on everywhere would otherwise dominate
DISTANCE_WEIGHT = 0.3  # beside the cosine


class Regions(NamedTuple):
    """One side."""

    labels: Tensor  # each cell's region
    shares: Tensor
    vouched: Tensor  # from 0 to 1: by a paired cell, or by labels that both sides use
    levels: Tensor  # by markers, from 0 for off to 1 for on
    profiles: Tensor  # the same, weighted and centred
    costs: Tensor  # by the other side's regions
    lineage: list[int]  # the columns of `levels` that tell lineages apart, if there are enough

    def alike(self, width: float) -> Tensor:
        """Regions by regions: near 1 within a population, and near 0 beyond a cosine distance of several `width`."""
        return cosine_cost(self.profiles, self.profiles).fill_diagonal_(0).div_(-width).exp_()

    def lineage_distances(self, other: Regions) -> Tensor:
        """Regions by the other's regions. Without lineage markers, all are used."""
        columns = self.lineage or slice(None)
        return level_distances(self.levels[:, columns], other.levels[:, columns])

    def picks(self) -> Tensor:
        """The share of each region that goes to each of the other side's, if it may choose freely."""
        return (self.costs / -0.02).softmax(1)


def compare_regions(domains: tuple[Domain, Domain], columns: list[int], knowledge: Knowledge) -> list[Regions]:
    """On these columns of the markers, and on the labels that both sides use."""
    weights = (domains[0].reliability(domains[0].markers) * domains[1].reliability(domains[1].markers)) ** 0.25
    weights[list(knowledge.lineage)] *= LINEAGE_WEIGHT
    labels = [_cut(domain) for domain in domains]
    members = [normalize(one_hot(x).T * d.mass, p=1, dim=1, eps=1e-30) for x, d in zip(labels, domains, strict=True)]
    levels = [_levels(domain, x)[:, columns] for domain, x in zip(domains, members, strict=True)]
    profiles = [x * weights[columns] for x in levels]
    centre = (profiles[0].mean(0) + profiles[1].mean(0)) / 2
    a, b = (x - CENTRING * centre for x in profiles)
    size = (a.square().sum(1).mean() + b.square().sum(1).mean()) / 2 + 1e-9
    costs = cosine_cost(a, b) + DISTANCE_WEIGHT * torch.cdist(a, b).square() / size
    named = [x @ own for x, own in zip(members, label_columns(domains), strict=True)]
    costs -= (named[0] @ named[1].T).sqrt()
    shares = [(x > 0).float() @ domain.mass for x, domain in zip(members, domains, strict=True)]
    vouched = [
        x.sum(1).sqrt().index_fill(0, own[paired.tolist()], 1)
        for x, own, paired in zip(named, labels, knowledge.pairs.T, strict=True)
    ]
    lineage = [columns.index(x) for x in knowledge.lineage] if len(knowledge.lineage) >= MIN_MARKERS else []
    sides = zip(labels, shares, vouched, levels, (a, b), (costs, costs.T), [lineage] * 2, strict=True)
    return [Regions(*fields) for fields in sides]


def _cut(domain: Domain) -> Tensor:
    """Each cell's region. In a small sample the components are mostly outliers and the graph mixes populations."""
    n_cells = len(domain.mass)
    smallness = max(0, 1 - n_cells / SMALL_SAMPLE)
    keep = 0.3 + 0.7 * smallness
    points = domain.smooth(domain.coordinates, keep)
    if smallness:
        markers = domain.standardise(domain.smooth(domain.markers, keep)) * domain.reliability(domain.markers)
        points = torch.cat([points, markers * (smallness * points.norm() / (markers.norm() + 1e-9))], 1)
        points /= (points.norm(dim=1, keepdim=True) + 1e-9) ** smallness
    n_regions = int(np.clip(n_cells // REGION_SIZE, 8, MAX_REGIONS))
    labels = find_regions(to_array(points), n_regions, np.random.default_rng(0), n_rounds=6, min_size=3)[1]
    return torch.tensor(np.unique(labels, return_inverse=True)[1], device=domain.device)


def _levels(domain: Domain, members: Tensor) -> Tensor:
    """Regions by markers. A mean that differs from its side's by no more than noise is drawn towards it."""
    values, sizes = domain.marker_ranges.values, (members > 0).float().sum(1, keepdim=True)
    values = values - (centre := values.mean(0))
    means, shares = members @ values, sizes / sizes.sum()
    variances = (members @ values**2 - means**2).clamp(min=0)
    moderated = (sizes * variances + 3 * (shares * variances).sum(0)) / (sizes + 3)
    signal = means**2 + (shares * means**2).sum(0)
    means = centre + means * signal / (signal + 4 * moderated * (1 / sizes + SELECTION) + 1e-12)
    errors = (variances / sizes).sqrt()
    levels = on_one_scale(domain, means, (means + errors).amin(0), (means - errors).amax(0), 0.95).clamp(0, 1.2)
    return levels**0.75 if domain.side.is_rna else levels
