"""Whether a cell's population exists on the other side."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .guide import Guide
from .sorting import above_background
from .transport import cosine_cost

# A logistic regression of the signs below, on blood, marrow, CyTOF and simulated cells with each major type removed in
# turn. The intercept was set for about 1% of false alarms, with reversed shares among the cases.
SLOPES, INTERCEPT = (6.7, -17.2, -8.5, 2.6), 8.2
SAME_POPULATION = 0.65  # a cosine between smoothed cells


def has_counterpart(
    guide: Guide, rows: Sequence[Tensor], received: Sequence[Tensor], near: Sequence[Tensor], across: Sequence[Tensor]
) -> list[Tensor]:
    """For each side's `rows`, from 0 to 1.

    `received` is the log share of its mass that each cell moves. `near` holds its neighbours in its own sample, and
    `across` its matches in the other.
    """
    if guide.sorted:  # the signs compare populations, and that side has only one
        return [domain.relevance[chosen] for domain, chosen in zip(guide.domains, rows, strict=True)]
    return [torch.sigmoid(x @ x.new_tensor(SLOPES) + INTERCEPT) for x in _signs(guide, rows, received, near, across)]


def _signs(
    guide: Guide, rows: Sequence[Tensor], received: Sequence[Tensor], near: Sequence[Tensor], across: Sequence[Tensor]
) -> list[Tensor]:
    """For each side, cells by signs. One cell's signs are noisy, so they are averaged over its population."""
    costs = None if guide.few else _link_costs(guide, rows)
    smooth = [domain.smooth(domain.coordinates)[chosen] for domain, chosen in zip(guide.domains, rows, strict=True)]
    states = [normalize(cells, dim=1) for cells in smooth]
    sides = []
    for side, (cells, matches) in enumerate(zip(smooth, across, strict=True)):
        signs = cells.new_zeros((len(cells), len(SLOPES)))
        moved = received[side][near[side]].mean(1)
        low, middle, high = moved.quantile(moved.new_tensor([0.4, 0.6, 0.85]))
        signs[:, 0] = ((moved - middle) / (high - low + 0.2)).clamp(-8, 0)
        if costs is not None:
            worst_link, profile, level = (cost.T if side else cost for cost in costs)
            rivals, best = _rivals(worst_link, matches)
            regret = (worst_link.gather(1, matches).mean(1) - best)[near[side]].mean(1)
            signs[:, 1] = regret - regret.quantile(0.3)
            # A marker that is off on a whole side stays off in a profile, and is stretched into noise in a level.
            # Rivals that are further away by profiles than by levels are therefore the mark of a missing population.
            far, usual = ((cells - cells[_rivals(cost, matches)[0]].mean(1)).norm(dim=1) for cost in (profile, level))
            signs[:, 2] = (far - usual).clamp(-0.3, 0.3)
            # Rivals that are matched elsewhere are no threat: they only show that a link is poor.
            images = normalize(states[1 - side][matches].mean(1), dim=1)
            signs[:, 3] = torch.sigmoid(4 - 10 * (images[rivals] @ images[..., None])).mean((1, 2))
        population = (states[side] @ states[side].T).sub_(SAME_POPULATION).mul_(20).sigmoid_()
        sides.append(population @ signs / population.sum(1, keepdim=True))
    return sides


def _link_costs(guide: Guide, rows: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Three costs of each pairing: of the links that differ most, of whole profiles, and of levels."""
    profiles, levels = [], []
    for side, (domain, chosen) in enumerate(zip(guide.domains, rows, strict=True)):
        smooth = guide.smoothed(side)
        known = smooth[:, guide.n_markers :]
        profiles.append(torch.cat([above_background(domain), known - known.amin(0)], 1)[chosen])
        levels.append(smooth[chosen] * guide.weights)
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
