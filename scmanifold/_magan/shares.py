"""Masses for sides whose populations have very different shares. Transport would otherwise match by abundance."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .domain import Domain, Knowledge
from .profiles import Regions, compare_regions

MIN_MARKERS = 6
MIN_DIVERSITY = 0.25  # in trials, a tissue had 0.3 to 0.6, and a sorted population up to 0.22
MIN_EXCESS = -0.08  # tissues with the same populations had about -0.45, and against a sorted one about 0.55
MIN_PART_CELLS, SURE_PART_CELLS = 50, 250  # a smaller sample misses populations by chance
MIN_DIFFERENCE = 0.5  # the share of the cells that would have to change type to make the mixtures equal
LEAST_DENSITY = 0.5  # a population's share of the part over its share of the whole, for full support
UNLIKE = 0.25  # the distance between lineages at which a part's support is halved
MAX_REGRET = 0.11  # the same for the whole: how much further a region is from the part than the nearest one


@dataclass(frozen=True)
class Shares:
    regions: list[Regions]
    factors: list[Tensor]  # for each side's regions: by what its cells' masses are multiplied


@dataclass(frozen=True)
class Part(Shares):
    """One side, such as a sorted one, has only some of the populations of the other."""

    whole: int  # that other side
    penalties: Tensor  # A's regions by B's: the cost beyond that of the part's best pick
    supports: list[Tensor]  # for each side's regions: whether it has a counterpart

    def penalty(self, rows_a: Tensor, rows_b: Tensor) -> Tensor:
        return self.penalties[self.regions[0].labels[rows_a][..., None], self.regions[1].labels[rows_b][..., None, :]]


def unequal_shares(domains: tuple[Domain, Domain], knowledge: Knowledge) -> Shares | None:
    """None if the shares are near enough, or if the markers cannot say what they are."""
    are_rna = [domain.side.is_rna for domain in domains]
    columns = list(knowledge.lineage if all(are_rna) else range(domains[0].markers.shape[1]))
    if len(columns) < MIN_MARKERS:
        return None
    regions = compare_regions(domains, columns, knowledge)
    # Within one lineage, levels above background differ by little but noise.
    is_tissue = [float(x.shares @ x.lineage_distances(x) @ x.shares) >= MIN_DIVERSITY for x in regions]
    excess = [_excess(regions[side], regions[1 - side]) if is_tissue[side] else -torch.inf for side in (0, 1)]
    whole = int(excess[1] > excess[0])
    n_cells = len(domains[1 - whole].mass)
    if n_cells >= MIN_PART_CELLS and excess[whole] >= MIN_EXCESS + 0.3 * max(0, 1 - n_cells / SURE_PART_CELLS):
        return _cut_to_a_part(regions, whole, excess[whole])
    # Two panels match exactly whatever their shares, and known cells or the user's loss may say more than the markers.
    if not (any(is_tissue) and any(are_rna)) or len(knowledge.pairs) or knowledge.loss is not None:
        return None
    if not regions[0].lineage:  # only these can then tell a population that is missing from one that is scarce
        return None
    factors = _even_factors(regions)
    difference = sum(float(x.shares @ (f - 1).abs()) for x, f in zip(regions, factors, strict=True)) / 2
    return Shares(regions, factors) if difference >= MIN_DIFFERENCE else None


def _excess(own: Regions, other: Regions) -> float:
    """The share of `own` that no region of `other` comes near, less half the share of its variance that they span.

    Rare populations count for more than their cells, so that one which is only scarce is not taken for absent.
    """
    weights, others = (normalize(x.shares / (x.shares @ x.alike(0.1)).sqrt(), p=1, dim=0) for x in (own, other))
    unreached = ((other.picks() @ own.alike(0.2)).amax(0) < 0.25) * (1 - own.vouched)
    spanned, total = (
        w @ (x - w @ x).square().sum(1) for w, x in ((others, other.picks() @ own.profiles), (weights, own.profiles))
    )
    return float(weights @ unreached - 0.5 * (spanned + 1e-6) / (total + 1e-6))


def _cut_to_a_part(regions: list[Regions], whole: int, excess: float) -> Part:
    """The whole side keeps the populations that the part picks, in the part's shares."""
    own, part = regions[whole], regions[1 - whole]
    # The narrower the part, the more its regions differ by noise alone, so they are drawn towards their mean.
    part = part._replace(costs=part.costs.lerp(part.shares @ part.costs, min(0.3 + 0.5 * excess, 0.6)))
    picks, alike = part.picks(), own.alike(0.1)
    density = torch.maximum((part.shares @ picks @ alike) / (own.shares @ alike), LEAST_DENSITY * own.vouched)
    factors, supports = [torch.ones_like(part.shares)] * 2, [torch.ones_like(part.shares)] * 2
    factors[whole], supports[whole] = density + 1e-3, (density / LEAST_DENSITY).clamp(max=1)
    if part.lineage:  # the part picks something, even if the whole has nothing like it
        distances = part.lineage_distances(own)
        pooled = normalize(part.alike(0.2) * part.shares, p=1, dim=1) @ (picks * distances).sum(1)
        supports[1 - whole] = torch.maximum(torch.sigmoid((UNLIKE - pooled) / 0.03), part.vouched)
        regret = (distances - distances.amin(1, keepdim=True)).amin(0)
        supports[whole] = torch.maximum(supports[whole] * torch.sigmoid((MAX_REGRET - regret) / 0.03), own.vouched)
    penalties = part.costs - part.costs.amin(1, keepdim=True)
    return Part(regions, factors, whole, penalties if whole else penalties.T, supports)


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
