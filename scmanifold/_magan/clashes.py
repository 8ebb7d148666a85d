"""Pairings that a lineage marker rules out, by being plainly on in one cell and plainly off in the other.

A link can fail for a whole population, as when a transcript is hardly detected. So a clash counts only where other
cells avoid it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from .domain import Domain
from .sorting import above_background

MIN_MARKERS = 4
# Levels above background over which a marker goes from off to not off, and from not on to on. A transcript is off
# only near zero, since some are faint in cells that carry the protein.
PROTEIN_RAMPS, RNA_RAMPS = ((0.12, 0.4), (0.4, 0.75)), ((0.03, 0.3), (0.1, 0.5))
OWN_SHARE = 0.5  # of a cell's value beside its neighbours', which for a rare type are mostly of a common one
N_PROBES = 300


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


def needless_clashes(clashes: Tensor, matches: Tensor) -> Tensor:
    """How many more each row has with the columns in `matches` than the rows that suit those best."""
    fewest = clashes.topk(max(3, len(clashes) // 50), dim=0, largest=False).values.mean(0)
    return (clashes.gather(1, matches) - fewest[matches]).mean(1).clamp(0, 1.5)


def _less_the_fewest(rivals: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
    """One more column on each, which subtracts what each of `cells` has with its best twentieth of the `rivals`."""
    probes = rivals[:: 1 + len(rivals) // N_PROBES]
    fewest = (cells @ probes.T).topk(1 + len(probes) // 20, largest=False).values[:, -1:]
    return torch.cat([rivals, torch.ones_like(rivals[:, :1])], 1), torch.cat([cells, -fewest], 1)
