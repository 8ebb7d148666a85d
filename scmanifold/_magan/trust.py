"""How far each cell's match can be trusted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .._geometry.blocks import map_blocks
from .._geometry.neighbors import nearest_tensors
from .._training.device import to_array
from .counterparts import Sample, has_counterpart
from .guide import Guide
from .matching import Match, blend
from .model import Landmarks
from .shuffling import Shuffling, against_shuffled
from .transport import transport

N_LANDMARKS = 1200
N_NEIGHBORS = 10
STRUCTURE_CREDIT = 0.6  # how far a match that only the data's shape supports is believed, when all runs agree on it
# With no link, one and two. Given so little, runs agree on wrong matches too, so only the amount shows the risk.
CEILINGS = (0.35, 0.5, 1.0)


@dataclass(frozen=True)
class Assessment:
    landmarks: tuple[Landmarks, Landmarks]
    mixtures: tuple[np.ndarray, np.ndarray]  # weights that give both sketches the same shares of populations
    shuffling: Shuffling


def assess(
    guide: Guide, embedded: tuple[Tensor, Tensor], first: Match | None, guided: bool, rng: np.random.Generator
) -> Assessment:
    """Score a sample of each side. Support is low without a counterpart; confidence also for a match between types."""
    domains, shuffling = guide.domains, against_shuffled(guide, rng)
    rows, masses = zip(*(domain.sample(N_LANDMARKS, rng) for domain in domains), strict=True)
    masses = tuple(normalize(m / d.factors[r], p=1, dim=0) for m, d, r in zip(masses, domains, rows, strict=True))
    joint = [normalize(d.smooth(x, 0.5)[r], dim=1) for d, x, r in zip(domains, embedded, rows, strict=True)]
    smooth = [d.smooth(d.coordinates)[r] for d, r in zip(domains, rows, strict=True)]
    states = [normalize(cells, dim=1) for cells in smooth]
    cost = blend(guide.cost(*rows), joint[0], joint[1], 0.4)
    plans = map_blocks(
        lambda x: transport(cost.clone(), masses[0], masses[1], *x), ((0.04, 0.2), (0.03, 0.02)), "Trust"
    )
    received, freely = ([(plan.sum(1 - s) / plan.sum() / masses[s]).log() for s in (0, 1)] for plan in plans)
    across = [nearest_tensors(joint[side], joint[1 - side], N_NEIGHBORS)[0] for side in (0, 1)]
    points = [domain.coordinates[chosen] for domain, chosen in zip(domains, rows, strict=True)]
    near, distances = zip(*(nearest_tensors(x, x, int(np.clip(len(x) // 60, 4, 16))) for x in points), strict=True)
    supports = has_counterpart(
        guide, [Sample(*fields) for fields in zip(rows, smooth, received, near, across, strict=True)]
    )
    settled = _settled_by_links(guide, rows, states, across) if guide.few and len(guide.weights) else None
    ceiling = float(np.interp(guide.amount if guided else 0, (0, 1, 2), CEILINGS))

    def score(side: int) -> tuple[Landmarks, np.ndarray]:
        domain = domains[side]
        image = states[1 - side][across[side]].mean(1)
        agreed = 1 if first is None else _agreement(first, side, rows, states[1 - side], image)
        sure = 1 - 0.3 * (1 - agreed)
        if settled is not None:
            singled_out, respected = settled[0][side], settled[1][side]
            sure = (
                sure
                * (singled_out + (1 - singled_out) * STRUCTURE_CREDIT * agreed)
                * (0.5 + 0.5 * (respected / 0.85).clamp(max=1))
            )
        trusted = 0.5 if shuffling.doubtful else 0.85 if guide.part else 1
        support = (supports[side] * sure * trusted).clamp(max=ceiling)
        scores = torch.stack([support, support * (0.98 * image.norm(dim=1)).clamp(min=0.4)], 1)
        reach = float(distances[side][:, 1:4].mean(1).quantile(0.9)) + 1e-3
        share = freely[side][near[side]].mean(1).exp()[nearest_tensors(domain.coordinates, points[side], 30)[0]].mean(1)
        even = first is None or first.schedule.equal_shares
        mixture = domain.side.weights * (1 if even else to_array(share))
        return Landmarks(to_array(points[side]), to_array(scores), reach), mixture

    landmarks, mixtures = zip(*map_blocks(score, (0, 1), "Trust"), strict=True)
    return Assessment((landmarks[0], landmarks[1]), (mixtures[0], mixtures[1]), shuffling)


def _alike(cosines: Tensor) -> Tensor:
    """Near 1 for cells of one major population."""
    return torch.sigmoid((cosines - 0.2) / 0.08)


def _agreement(first: Match, side: int, rows: tuple[Tensor, ...], others: Tensor, image: Tensor) -> Tensor:
    """The share of the linear runs that send each cell to the same population as the final model."""
    runs = zip(*(first.a, first.b)[:: 1 - 2 * side], strict=True)
    images = torch.stack([others[nearest_tensors(x[rows[side]], y[rows[1 - side]], 5)[0]].mean(1) for x, y in runs])
    return _alike(torch.cosine_similarity(images, image, dim=-1)).mean(0)


def _settled_by_links(
    guide: Guide, rows: tuple[Tensor, ...], states: list[Tensor], across: list[Tensor]
) -> tuple[list[Tensor], list[Tensor]]:
    """With few links: how far they single out each cell's population, and how far its match respects them.

    Both are measured within the side whose links are cleaner, and passed on to the other side's matches.
    """
    clean = int(guide.reliabilities[1].mean() > guide.reliabilities[0].mean())
    links, state = guide.smoothed(clean)[rows[clean]] * guide.weights, states[clean]
    gaps = torch.cdist(links, links) / (links.var(0).sum().sqrt() + 1e-6)
    like_links = torch.sigmoid((0.45 - gaps) / 0.08)
    image = normalize(states[1 - clean][across[clean]].mean(1), dim=1)
    singled_out = (like_links * _alike(torch.maximum(state @ state.T, image @ image.T))).sum(1) / like_links.sum(1)
    returned = across[1 - clean][across[clean]].flatten(1)
    respected = torch.sigmoid((0.9 - gaps.gather(1, returned)) / 0.1).mean(1)
    both = [[x if side == clean else x[across[side]].mean(1) for side in (0, 1)] for x in (singled_out, respected)]
    return both[0], both[1]
