"""Pairings that a lineage marker rules out, by being plainly on in one cell and plainly off in the other.

A link can fail for a whole population, as when a transcript is hardly detected. So a clash counts only where other
cells avoid it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._geometry.blocks import map_blocks
from .background import above_background, level_distances
from .domain import Domain

MIN_MARKERS = 4
# Levels above background over which a marker goes from off to not off, and from not on to on. A transcript is off
# only near zero, since some are faint in cells that carry the protein.
PROTEIN_RAMPS, RNA_RAMPS = ((0.12, 0.4), (0.4, 0.75)), ((0.03, 0.3), (0.1, 0.5))
OWN_SHARE = 0.5  # of a cell's value beside its neighbours', which for a rare type are mostly of a common one
N_PROBES, N_BEST = 300, 5
LARGE_SHARE = 0.38  # of a side: the clashes of such a population count twice


def clash_factors(domains: Sequence[Domain], levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Rows whose inner products count the clashes. `levels` are cells by markers, from 0 for off to 1 for on."""
    (not_off_a, on_a), (not_off_b, on_b) = (
        [((x - low) / (high - low)).clamp(0, 1) for low, high in (RNA_RAMPS if d.side.is_rna else PROTEIN_RAMPS)]
        for d, x in zip(domains, levels, strict=True)
    )
    return torch.cat([on_a, 1 - not_off_a], 1), torch.cat([1 - not_off_b, on_b], 1)


def avoidable_factors(domains: Sequence[Domain], lineage: list[int]) -> tuple[Tensor, Tensor]:
    """Rows whose inner products are the clashes of a pairing, less those that either cell has at best."""
    a, b = clash_factors(domains, [above_background(domain, OWN_SHARE)[:, lineage] for domain in domains])
    a, b = _less_the_fewest(a, b)
    b, a = _less_the_fewest(b, a)
    return a, b


def lineage_signs(
    domains: Sequence[Domain], marks: list[Tensor], populations: list[Tensor], matches: list[Tensor], *, uneven: bool
) -> list[Tensor]:
    """For each side, cells by three signs of having no counterpart. The rows of `populations` average over like cells.

    They are the needless clashes with a cell's matches, those with the cells that suit it best, and how far its markers
    are from those of any cell that the other side prefers.
    """
    pooled = [population @ x for population, x in zip(populations, marks, strict=True)]
    a, b = clash_factors(domains, pooled)
    both_clashes, both_costs = a @ b.T, level_distances(pooled[0], pooled[1])

    def of_side(side: int) -> Tensor:
        clashes, costs = (x.T if side else x for x in (both_clashes, both_costs))
        needless = clashes - _least(clashes.T, max(3, len(clashes) // 50))
        preferred = pooled[side][costs.T.topk(min(N_BEST, len(costs)), largest=False).indices].mean(1)
        # A large population sets the level that moved mass is compared with, so its clashes must count for more.
        share = (1 / populations[side].square().sum(1) / len(clashes)).clamp(max=0.5)
        weight = 1 + (share / LARGE_SHARE) ** 2
        matched = needless.gather(1, matches[side]).mean(1).clamp(0, 1.5) * (1 if uneven else weight)
        at_best = _least(needless, N_BEST).clamp(0, 1.5) * weight
        return torch.stack([matched, at_best, _least(torch.cdist(pooled[side], preferred), N_BEST)], 1)

    return map_blocks(of_side, (0, 1), "Trust")


def _least(rows: Tensor, count: int) -> Tensor:
    """The mean of each row's smallest values."""
    return rows.topk(min(count, rows.shape[1]), largest=False).values.mean(1)


def _less_the_fewest(rivals: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """One more column on each, which subtracts what each of `cells` has with its best twentieth of the `rivals`."""
    probes = rivals[:: 1 + len(rivals) // N_PROBES]
    fewest = (cells @ probes.T).topk(1 + len(probes) // 20, largest=False).values[:, -1:]
    return torch.cat([rivals, torch.ones_like(rivals[:, :1])], 1), torch.cat([cells, -fewest], 1)
