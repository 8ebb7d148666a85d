"""A first, linear match: transport and CCA in turn, on small samples, in several runs at once."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from .._geometry.arrays import slices
from .._geometry.blocks import block_entries, map_blocks
from .._geometry.neighbors import nearest_tensors
from .._training.device import to_tensor
from .guide import Guide
from .transport import Projection, canonical_axes, transport, weighted_correlations

N_ROUNDS = 12
N_AXES = 24
LINK_SHARE = 0.33  # of the cost; the rest is distance on the canonical axes
SAMPLE_SIZE, VOTER_SIZE, N_VOTERS = 900, 400, 6
# The more balanced schedule is taken unless the links agree this much less, over their number: few are easy to fit.
TOLERANCE = 0.15
# Past this, shares are not taken as equal. Two panels match exactly enough to show smaller differences.
MAX_IMBALANCE = {False: 0.4, True: 0.25}
GREAT_IMBALANCE = 0.75  # past this, only the freest schedule is left


@dataclass(frozen=True)
class Schedule:
    """Transport and CCA settings in the first and the last round."""

    balance: tuple[float, float]
    blur: tuple[float, float]
    ridge: tuple[float, float] = (0.5, 0.1)
    equal_shares: bool = False


# From equal shares of the populations to any shares.
SCHEDULES = [
    Schedule((0.25, 0.15), (0.08, 0.04), equal_shares=True),
    Schedule((0.06, 0.1), (0.05, 0.04)),
    Schedule((0.015, 0.02), (0.03, 0.025)),
]
# A few links can always be made to agree, so they cannot choose a schedule.
FEW_LINKS_SCHEDULE = Schedule((0.5, 0.25), (0.12, 0.1), (0.6, 0.6))


@dataclass(frozen=True)
class Match:
    """Both sides in each run's canonical space, as runs by cells by axes. The first run is the main one."""

    a: Tensor
    b: Tensor
    schedule: Schedule
    guide: Guide

    def consensus(self) -> tuple[Tensor, Tensor]:
        """Coordinates whose inner product is the mean over the runs."""
        a, b = (x.transpose(0, 1).flatten(1) / len(x) ** 0.5 for x in (self.a, self.b))
        return a, b


def match(guide: Guide, inputs: tuple[Tensor, Tensor], rng: np.random.Generator) -> Match:
    """Choose the schedule by how well the links then agree, and repeat its run under perturbations."""
    (rows_a, mass_a), (rows_b, mass_b) = (domain.sample(SAMPLE_SIZE, rng) for domain in guide.domains)
    schedules = [FEW_LINKS_SCHEDULE] if guide.few else SCHEDULES[-1:] if guide.shares else SCHEDULES
    even = guide.standardised((guide.domains[0].mass, guide.domains[1].mass))
    guides = [even if schedule.equal_shares or guide.part else guide for schedule in schedules]
    cost = torch.stack([one.cost(rows_a, rows_b) for one in guides])
    a, b = _runs(cost, inputs, (rows_a, rows_b), (mass_a, mass_b), schedules)
    agreement = [
        _link_agreement(guide, x[rows_a], y[rows_b], (rows_a, rows_b), (mass_a, mass_b))
        for x, y in zip(a, b, strict=True)
    ]
    tolerance = min(max(0.006, TOLERANCE / max(len(guide.weights), 1)), 0.12 * max(1 - max(agreement), 0))
    if len(schedules) > 1:
        imbalance = _imbalance(a[1, rows_a], b[1, rows_b], mass_a, mass_b)
        for run, limit in enumerate((MAX_IMBALANCE[guide.same_kind], GREAT_IMBALANCE)):
            agreement[run] = -np.inf if imbalance > limit else agreement[run]
    best = next(run for run, value in enumerate(agreement) if value >= max(agreement) - tolerance)

    (rows_a, mass_a), (rows_b, mass_b) = (_perturbed_samples(d.coordinates, d.mass, rng) for d in guide.domains)
    emphasis = to_tensor(rng.lognormal(0, 0.3, (N_VOTERS, 1, len(guide.weights))), a.device)
    cost = guides[best].cost(rows_a, rows_b, emphasis)
    votes = _runs(cost, inputs, (rows_a, rows_b), (mass_a, mass_b), [schedules[best]] * N_VOTERS)
    a, b = (torch.cat([main[best, None], voters]) for main, voters in zip((a, b), votes, strict=True))
    return Match(a, b, schedules[best], guides[best])


def blend(link_cost: Tensor, a: Tensor, b: Tensor, link_share: float = LINK_SHARE) -> Tensor:
    """The links' cost, mixed with the cosine distance between unit vectors."""
    a, b = pad(a, (0, 1), value=1), pad(b, (0, 1), value=-1)  # the product then holds the 1 of 1 - cos
    return (a @ (b.mT * (link_share - 1))).add_(link_cost, alpha=link_share)


def _runs(
    costs: Tensor,
    inputs: tuple[Tensor, Tensor],
    rows: tuple[Tensor, Tensor],
    masses: tuple[Tensor, Tensor],
    schedules: list[Schedule],
) -> tuple[Tensor, Tensor]:
    """All cells of both sides in each run's space. `rows` and `masses` are one sample for all runs, or one for each."""

    def run(runs: slice) -> tuple[Tensor, Tensor]:
        rows_a, rows_b, mass_a, mass_b = (x.expand(len(costs), -1)[runs] for x in (*rows, *masses))
        to_a, to_b = _alternate(costs[runs], inputs[0][rows_a], inputs[1][rows_b], mass_a, mass_b, schedules[runs])
        return to_a(inputs[0]), to_b(inputs[1])

    together = max(1, block_entries(costs.device) // 2 // costs[0].numel())
    a, b = map(torch.cat, zip(*map_blocks(run, slices(len(costs), together), "Matching"), strict=True))
    return a, b


def _alternate(
    link_cost: Tensor, a: Tensor, b: Tensor, mass_a: Tensor, mass_b: Tensor, schedules: list[Schedule]
) -> tuple[Projection, Projection]:
    ends = np.array([(schedule.balance, schedule.blur) for schedule in schedules])
    settings = to_tensor(np.geomspace(ends[..., 0], ends[..., 1], N_ROUNDS), a.device)[..., None, None]
    balances, blurs = settings[:, :, 0], settings[:, :, 1]  # rounds by runs by 1 by 1
    ridges = np.geomspace(*schedules[0].ridge, N_ROUNDS)
    cost = link_cost.clone()
    for balance, blur, ridge in zip(balances, blurs, ridges, strict=True):
        to_a, to_b = canonical_axes(transport(cost, mass_a, mass_b, blur, balance, 10), a, b, N_AXES, ridge)
        cost = blend(link_cost, to_a(a), to_b(b))
    return to_a, to_b


def _link_agreement(
    guide: Guide, a: Tensor, b: Tensor, rows: tuple[Tensor, Tensor], masses: tuple[Tensor, Tensor]
) -> float:
    """Mean correlation between cells' links and those of their neighbours from the other side."""
    links_a, links_b = guide.a[rows[0]], guide.b[rows[1]]
    from_b, from_a = links_b[nearest_tensors(a, b, 10)[0]].mean(1), links_a[nearest_tensors(b, a, 10)[0]].mean(1)
    both = weighted_correlations(links_a, from_b, masses[0]) + weighted_correlations(links_b, from_a, masses[1])
    return float(both @ guide.weights**2) / 2


def _imbalance(a: Tensor, b: Tensor, mass_a: Tensor, mass_b: Tensor) -> float:
    """The mean absolute log ratio of the two sides' densities, at the scale of populations."""
    cells, masses = torch.cat([a, b]), torch.block_diag(mass_a[:, None], mass_b[:, None])
    densities = (cells @ cells.T).sub_(0.5).mul_(10).sigmoid_() @ masses
    return float(masses.mean(1) @ (densities[:, 0] / densities[:, 1]).log().abs())


def _perturbed_samples(coordinates: Tensor, mass: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Rows and masses for each voter, with the populations' shares tilted at random."""
    size = min(VOTER_SIZE, len(mass))
    rows = torch.tensor(
        np.stack([rng.choice(len(mass), size, replace=False) for _ in range(N_VOTERS)]), device=mass.device
    )
    tilt = (coordinates[rows] @ to_tensor(rng.normal(size=(N_VOTERS, coordinates.shape[1], 1)), mass.device))[..., 0]
    tilted = mass[rows] * (0.25 * tilt / (tilt.std(1, keepdim=True) + 1e-9)).clamp(-0.5, 0.5).exp()
    return rows, tilted / tilted.sum(1, keepdim=True)
