"""Masses for sides whose populations have very different shares. Transport would otherwise match by abundance."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .clashes import MIN_MARKERS as MIN_LINEAGE_MARKERS
from .domain import Domain
from .profiles import Regions, compare_regions
from .transport import cosine_cost

MIN_MARKERS = 6
MIN_PART_CELLS = 50  # fewer have too few regions to show that they are mixed
MIN_EXCESS = -0.08  # in trials, sides with the same populations had about -0.45, and one sorted population about 0.55
MIN_DIFFERENCE = 0.5  # the share of the cells that would have to change type to make the mixtures equal
LEAST_DENSITY = 0.5  # a population's share of the part over its share of the whole, for full support
UNLIKE = 0.25  # cosine distance between lineage markers, at which a part's support is halved


@dataclass(frozen=True)
class Shares:
    regions: list[Regions]
    factors: list[Tensor]  # for each region: by what its cells' masses are multiplied
    whole: int | None = None  # the side that holds the other one's populations and many more, if one does
    supports: list[Tensor] | None = None  # and then for each region: whether it has a counterpart


def unequal_shares(domains: tuple[Domain, Domain], lineage: tuple[int, ...]) -> Shares | None:
    """None if the shares are near enough, or if too few markers say what they are."""
    are_rna = [domain.side.is_rna for domain in domains]
    columns = list(lineage if all(are_rna) else range(domains[0].markers.shape[1]))
    if len(columns) < MIN_MARKERS:
        return None
    regions = compare_regions(domains, columns, lineage)
    excess = [_excess(regions[side], regions[1 - side]) for side in (0, 1)]
    whole = int(excess[1] > excess[0])
    if excess[whole] >= MIN_EXCESS and len(domains[1 - whole].mass) >= MIN_PART_CELLS:
        regions = _drawn_together(regions, 1 - whole, min(0.3 + 0.5 * excess[whole], 0.6))
        return _cut_to_a_part(regions, whole, [columns.index(column) for column in lineage])
    factors = _even_factors(regions)
    difference = sum(float(x.shares @ (f - 1).abs()) for x, f in zip(regions, factors, strict=True)) / 2
    # Two panels match exactly enough whatever their shares, and a marker that dropped out would mislead this estimate.
    return Shares(regions, factors) if difference >= MIN_DIFFERENCE and any(are_rna) else None


def _excess(own: Regions, other: Regions) -> float:
    """The share of `own` that no region of `other` comes near, less half the share of its variance that they span.

    Rare populations count for more than their cells, so that one which is only scarce is not taken for absent.
    """
    weights, others = (normalize(x.shares / (x.shares @ x.alike(0.1)).sqrt(), p=1, dim=0) for x in (own, other))
    unreached = (other.picks() @ own.alike(0.2)).amax(0) < 0.25
    spanned, total = (
        w @ (x - w @ x).square().sum(1) for w, x in ((others, other.picks() @ own.profiles), (weights, own.profiles))
    )
    return float(weights @ unreached.float() - 0.5 * (spanned + 1e-6) / (total + 1e-6))


def _drawn_together(regions: list[Regions], part: int, share: float) -> list[Regions]:
    """The part's regions take a `share` of their mean's costs: the narrower it is, the more they differ by noise."""
    costs = regions[part].costs
    costs = costs.lerp(regions[part].shares @ costs, share)
    return [x._replace(costs=costs if side == part else costs.T) for side, x in enumerate(regions)]


def _cut_to_a_part(regions: list[Regions], whole: int, lineage: list[int]) -> Shares:
    """The whole side keeps the populations that the part picks, in the part's shares."""
    own, part = regions[whole], regions[1 - whole]
    picks, alike = part.picks(), own.alike(0.1)
    density = (part.shares @ picks @ alike) / (own.shares @ alike)
    found = ones = torch.ones_like(part.shares)
    if len(lineage) >= MIN_LINEAGE_MARKERS:  # the part picks something, even if the whole has nothing like it
        distances = (picks * cosine_cost(part.levels[:, lineage] + 0.02, own.levels[:, lineage] + 0.02)).sum(1)
        distances = normalize(part.alike(0.2) * part.shares, p=1, dim=1) @ distances
        found = torch.sigmoid((UNLIKE - distances) / 0.03)
    factors, supports = [ones, ones], [found, found]
    factors[whole], supports[whole] = density + 1e-3, (density / LEAST_DENSITY).clamp(max=1)
    vouched = (x.named.sum(1).sqrt() for x in regions)  # by a label that both sides use
    return Shares(regions, factors, whole, list(map(torch.maximum, supports, vouched, strict=True)))


def _even_factors(regions: Sequence[Regions]) -> list[Tensor]:
    """Both sides meet half-way, population by population."""
    (a, b), alike = regions, [x.alike(0.15) for x in regions]
    across = (a.picks() @ alike[1] + alike[0] @ b.picks().T) / 2
    masses = [a.shares, b.shares]
    for _ in range(6):
        others = across @ masses[1], masses[0] @ across
        masses = [
            mass * (other / (own @ mass)).clamp(0.03, 30) ** 0.35
            for mass, other, own in zip(masses, others, alike, strict=True)
        ]
    return [normalize(mass, p=1, dim=0) / x.shares for mass, x in zip(masses, regions, strict=True)]
