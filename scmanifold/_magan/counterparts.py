"""Whether a cell's population exists on the other side."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .._geometry.blocks import map_blocks
from .background import above_background
from .clashes import lineage_signs
from .guide import Guide
from .transport import cosine_cost

MOVED, REGRET, FURTHER, RIVALS_ELSEWHERE = range(4)  # the signs, before those of the lineage markers
# Logistic regressions of the signs, on blood, marrow, CyTOF and simulated cells with each major type removed in
# turn. The intercepts were set for about 2% of false alarms, with reversed shares among the cases.
SLOPES, INTERCEPT = (6.7, -17.2, -8.5, 2.6), 8.2
LINEAGE_SLOPES, LINEAGE_INTERCEPT = (10.0, -12.2, -9.9, 3.8, -4.1, -3.2, -4.2), 14.5
CAUTION = 0.5  # of positive log odds: a population whose lineage goes on shows few signs, and must still stand out
UNEVEN_CREDIT = 0.3  # of moved mass as a sign, where the shares differ so much that common populations move little
HALF_SURE = 150  # cells in the smaller sample: lineages are narrow, so their signs are noisy in a small one
SAME_POPULATION, SAME_LINEAGE = 0.65, 0.5  # cosines between smoothed cells, without and with lineage markers


class Sample(NamedTuple):
    """Some cells of one side."""

    rows: Tensor
    smooth: Tensor  # their smoothed coordinates
    received: Tensor  # the log share of its mass that each moves
    near: Tensor  # its neighbours in this sample
    matches: Tensor  # and in the other side's


def has_counterpart(guide: Guide, samples: Sequence[Sample]) -> list[Tensor]:
    """For each side's sample, from 0 to 1. One cell's signs are noisy, so they are averaged over its population."""
    if part := guide.part:  # the signs compare populations, and a part may have only one
        return [x[r.labels[s.rows]] for x, r, s in zip(part.supports, part.regions, samples, strict=True)]
    sides = list(zip(guide.domains, samples, strict=True))
    levels = [above_background(domain)[sample.rows] for domain, sample in sides]
    signs = _signs(guide, samples, levels)
    if not guide.lineage:
        populations = [_populations(sample.smooth) for sample in samples]
        slopes, intercept, caution = signs[0].new_tensor(SLOPES), INTERCEPT, 0.0
    else:
        marks = [x[:, guide.lineage].clamp(0, 1.2) for x in levels]
        populations = map_blocks(lambda side: _populations(samples[side].smooth, marks[side]), (0, 1), "Trust")
        matches, uneven = [sample.matches for sample in samples], guide.shares is not None
        of_lineage = lineage_signs(guide.domains, marks, populations, matches, uneven=uneven)
        signs = [torch.cat(both, 1) for both in zip(signs, of_lineage, strict=True)]
        slopes = signs[0].new_tensor(LINEAGE_SLOPES) / (1 + HALF_SURE / min(map(len, signs)))
        # RIVALS_ELSEWHERE counts down from 1, and like the other signs for less in a small sample.
        intercept, caution = LINEAGE_INTERCEPT - float(slopes[RIVALS_ELSEWHERE]), CAUTION
        slopes[MOVED] *= UNEVEN_CREDIT if uneven else 1
    signs, supports = [population @ x for population, x in zip(populations, signs, strict=True)], []
    for side, (domain, sample) in enumerate(sides):
        evidence = signs[side] @ slopes
        if guide.few:  # what the links mark is costly to match, and so moves little mass on both sides
            evidence *= (signs[1 - side][sample.matches, MOVED].mean(1) + 0.5).clamp(max=0).mul(2).exp()
        vouched = populations[side] @ (domain.labels[sample.rows] >= 0).float()  # by a label that both sides use
        odds = evidence + intercept
        supports.append(torch.maximum(torch.sigmoid(odds - caution * odds.clamp(min=0)), vouched))
    return supports


def _populations(cells: Tensor, marks: Tensor | None = None) -> Tensor:
    """Rows that average over like cells. Lineage markers part those that are alike otherwise, as T cells are."""
    states = normalize(cells, dim=1)
    alike = (states @ states.T).sub_(SAME_POPULATION if marks is None else SAME_LINEAGE).mul_(20).sigmoid_()
    if marks is not None:
        alike *= torch.cdist(marks, marks).square_().mul_(-4).clamp_(min=-20).exp_()
    return normalize(alike, p=1, dim=1)


def _signs(guide: Guide, samples: Sequence[Sample], levels: Sequence[Tensor]) -> list[Tensor]:
    """For each side, cells by signs."""
    costs = None if guide.few else _link_costs(guide, samples, levels)

    def of_side(side: int) -> Tensor:
        _, cells, received, near, matches = samples[side]
        signs = cells.new_zeros((len(cells), len(SLOPES)))
        moved = received[near].mean(1)
        low, middle, high = moved.quantile(moved.new_tensor([0.4, 0.6, 0.85]))
        signs[:, MOVED] = ((moved - middle) / (high - low + 0.2)).clamp(-8, 0)
        if costs is not None:
            worst_link, profile, level = (cost.T if side else cost for cost in costs)
            rivals, best = _rivals(worst_link, matches)
            regret = (worst_link.gather(1, matches).mean(1) - best)[near].mean(1)
            signs[:, REGRET] = regret - regret.quantile(0.3)
            # A marker that is off on a whole side stays off in a profile, and is stretched into noise in a level.
            # Rivals that are further away by profiles than by levels are therefore the mark of a missing population.
            far, usual = ((cells - cells[_rivals(cost, matches)[0]].mean(1)).norm(dim=1) for cost in (profile, level))
            signs[:, FURTHER] = (far - usual).clamp(-0.3, 0.3)
            # Rivals that are matched elsewhere are no threat: they only show that a link is poor.
            images = normalize(normalize(samples[1 - side].smooth, dim=1)[matches].mean(1), dim=1)
            signs[:, RIVALS_ELSEWHERE] = torch.sigmoid(4 - 10 * (images[rivals] @ images[..., None])).mean((1, 2))
        return signs

    return map_blocks(of_side, (0, 1), "Trust")


def _link_costs(guide: Guide, samples: Sequence[Sample], markers: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Three costs of each pairing: of the links that differ most, of whole profiles, and of levels."""
    profiles, levels = [], []
    for side, (sample, own) in enumerate(zip(samples, markers, strict=True)):
        smooth = guide.smoothed(side)
        known = smooth[:, guide.n_markers :]
        profiles.append(torch.cat([own, (known - known.amin(0))[sample.rows]], 1))
        levels.append(smooth[sample.rows] * guide.weights)
    (a, b), weights = (x.clamp(0, 1) for x in profiles), guide.weights**2
    left = torch.cat([-4 * a**3 * weights, 6 * a**2 * weights, -4 * a * weights], 1)
    fourth_powers = (a**4 @ weights)[:, None] + b**4 @ weights + left @ torch.cat([b, b**2, b**3], 1).T  # of a - b
    worst_link = fourth_powers.clamp_(min=0).sqrt_()
    reliable = [x * reliability.sqrt() for x, reliability in zip(profiles, guide.reliabilities, strict=True)]
    return worst_link / (worst_link.mean() + 1e-9), cosine_cost(*reliable), torch.cdist(levels[0], levels[1])


def _rivals(cost: Tensor, matches: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell, those of its own side that suit its matches best, and their mean cost."""
    best = cost.topk(3, dim=0, largest=False)
    return best.indices.T[matches].flatten(1), best.values.mean(0)[matches].mean(1)
