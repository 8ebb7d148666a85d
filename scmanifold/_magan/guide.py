"""Markers, pairs, labels and the user's loss, as one cost of matching a cell of A with a cell of B."""

from copy import copy

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .clashes import MIN_MARKERS, avoidable_factors
from .domain import Domain, Knowledge, Ranges, label_columns
from .shares import Part, Shares
from .transport import cosine_cost

FEW_LINKS = 3
PAIRS_PER_LINK = 4  # which match about as many cells rightly
MAX_ANCHORS = 128
MIN_ANGULAR_DIMENSIONS = 6  # in fewer, cells far apart often lie in the same direction
RNA_KEEP = 0.4  # of a cell's own value beside its neighbours'
LABEL_PENALTY, CLASH_PENALTY, REGION_PENALTY = 1.0, 0.25, 4.0  # on the scale of a cosine distance


class Guide:
    """Links are columns that mean the same on both sides: `a` and `b`, centred together, with `weights`."""

    def __init__(self, domains: tuple[Domain, Domain], knowledge: Knowledge, shares: Shares | None) -> None:
        self.shares, self.part = shares, shares if isinstance(shares, Part) else None
        self.domains, self.knowledge = domains, knowledge
        self.n_markers = domains[0].markers.shape[1]
        self.same_kind = self.n_markers > 0 and not any(domain.side.is_rna for domain in domains)
        step = max(1, -(-len(knowledge.pairs) // MAX_ANCHORS))
        self.n_anchors = len(knowledge.pairs[::step])
        levels: list[Tensor] = []
        reliabilities = []
        for domain, paired, members in zip(domains, knowledge.pairs[::step].T, label_columns(domains), strict=True):
            known = _known_links(domain, paired, members)
            keep = 1 if self.same_kind else RNA_KEEP if domain.side.is_rna else 0.5
            markers = _levels(domain.marker_ranges, keep, one_unit=not domain.side.is_rna)
            levels.append(torch.cat([markers, _levels(domain.ranges(known), 0.5, one_unit=False)], 1))
            reliabilities.append(domain.reliability(torch.cat([domain.markers, known], 1)))
        centre = (domains[0].mass @ levels[0] + domains[1].mass @ levels[1]) / 2
        self.a, self.b = levels[0] - centre, levels[1] - centre
        self.reliabilities = reliabilities
        self.few = len(centre) <= FEW_LINKS
        thin = min(domain.coordinates.shape[1] for domain in domains) < MIN_ANGULAR_DIMENSIONS
        self.exact = not self.few and bool(self.same_kind or self.part or (thin and len(knowledge.pairs) > FEW_LINKS))
        weights = (reliabilities[0] * reliabilities[1]).sqrt()
        self.working = [torch.ones_like(weights[: self.n_markers])] * 2
        if self.same_kind and self.n_markers > FEW_LINKS:
            self.working = _working_markers(domains)
            weights[: self.n_markers] *= self.working[0] * self.working[1] + 1e-3
        failed = (self.working[0] * self.working[1] < 0.5).tolist()
        lineage = [column for column in knowledge.lineage if not failed[column]]
        self.lineage = lineage if len(lineage) >= MIN_MARKERS else []
        if all(domain.side.is_rna for domain in domains):
            weights[self.lineage] *= 2  # a cell's state moves hundreds of genes, and its lineage only these
        self.weights = normalize(torch.ones_like(weights) if self.few else weights, dim=0)
        # Among many faint transcripts, the one or two that part CD4 from CD8 T cells would hardly count.
        faint = self.lineage and not (self.same_kind or self.part)
        self.clashing = avoidable_factors(domains, self.lineage) if faint else None

    def cost(self, rows_a: Tensor, rows_b: Tensor, emphasis: Tensor | float = 1) -> Tensor:
        """The cost of each pairing of these rows. `emphasis` multiplies the links' weights."""
        weights = self.weights * emphasis
        a, b = self.a[rows_a] * weights, self.b[rows_b] * weights
        if not len(self.weights):
            cost = a.new_zeros((*a.shape[:-1], b.shape[-2]))
        elif self.few or self.same_kind:  # with so few links, a direction says too little
            spread = (a.var(-2) + b.var(-2)).sum(-1)[..., None, None]
            cost = torch.cdist(a, b).square_().div_(spread + 1e-9)
        else:
            cost = cosine_cost(a, b)
        if self.clashing is not None:
            cost.add_((self.clashing[0][rows_a] @ self.clashing[1][rows_b].mT).clamp_(0, 1), alpha=CLASH_PENALTY)
        if self.part:
            cost.add_(self.part.penalty(rows_a, rows_b), alpha=REGION_PENALTY)
        domain_a, domain_b = self.domains
        if self.knowledge.loss is not None:
            own = self.knowledge.loss(domain_a.custom[rows_a][..., None, :], domain_b.custom[rows_b][..., None, :, :])
            own = own - own.min()
            cost += own / (own.mean() + 1e-9)
        if domain_a.labels.max() >= 0:
            labels_a, labels_b = domain_a.labels[rows_a][..., None], domain_b.labels[rows_b][..., None, :]
            cost += LABEL_PENALTY * ((labels_a != labels_b) & (labels_a >= 0) & (labels_b >= 0))
        return cost

    @property
    def amount(self) -> float:
        """How much there is to go on, in links."""
        n_labels = int(self.domains[0].labels.max()) + 1
        n_read = min(domain.custom.shape[1] for domain in self.domains)
        return self.n_markers + n_labels + n_read + self.n_anchors / PAIRS_PER_LINK

    def smoothed(self, side: int) -> Tensor:
        """That side's links at the scale of populations."""
        domain = self.domains[side]
        return domain.smooth(domain.smooth((self.a, self.b)[side]))

    def standardised(self, masses: tuple[Tensor, Tensor]) -> Guide:
        """With links as z-scores under these masses. That is sharper, but right only if they give equal mixtures."""
        guide = copy(self)
        shares = [mass / mass.sum() for mass in masses]
        centred = [x - share @ x for x, share in zip((self.a, self.b), shares, strict=True)]
        guide.a, guide.b = (x / (share @ x**2 + 1e-6).sqrt() for x, share in zip(centred, shares, strict=True))
        return guide

    def pin_pairs(self, plan: Tensor, rows_a: Tensor, rows_b: Tensor) -> None:
        """Send nine tenths of each paired cell's mass to its partner. The sorted rows must hold every pair."""
        in_a, in_b = (
            torch.searchsorted(rows, torch.tensor(np.ascontiguousarray(paired), device=plan.device))
            for rows, paired in zip((rows_a, rows_b), self.knowledge.pairs.T, strict=True)
        )
        mass = plan.sum() / min(plan.shape)
        plan[in_a] *= 0.1
        plan[:, in_b] *= 0.1
        plan[in_a, in_b] += 0.9 * mass


def _known_links(domain: Domain, paired: np.ndarray, members: Tensor) -> Tensor:
    """Each cell's likeness, within its own side, to each paired cell and to each label's cells."""
    smooth = domain.smooth(domain.coordinates, 0.5)
    anchors = torch.cat([smooth[paired].lerp(domain.coordinates[paired], 0.5), members.T @ smooth])
    if smooth.shape[1] < MIN_ANGULAR_DIMENSIONS:
        anchors[len(paired) :] /= members.sum(0).clamp(min=1)[:, None]
        likeness = torch.exp(-2 * torch.cdist(domain.coordinates, anchors))
    else:
        likeness = normalize(domain.coordinates, dim=1) @ normalize(anchors, dim=1).T
    return torch.cat([likeness, members], 1)


def _working_markers(domains: tuple[Domain, Domain]) -> list[Tensor]:
    """For each side, 0 for a marker that the other markers predict on the other side but not here, and else 1."""
    predictable = []
    for domain in domains:
        scores = domain.standardise(domain.markers)
        table = (scores.T * domain.mass) @ scores + 0.01 * torch.eye(scores.shape[1], device=scores.device)
        by_chance = scores.shape[1] / len(scores)
        explained = (1 - 1 / (table.inverse().diagonal() * table.diagonal()) - by_chance).clamp(min=0)
        predictable.append(explained.sqrt())
    return [
        torch.where(other > 0.3, ((own / (other + 1e-6) - 0.45) / 0.3).clamp(0, 1), 1)
        for own, other in (predictable, predictable[::-1])
    ]


def _levels(ranges: Ranges, keep: float, *, one_unit: bool) -> Tensor:
    """Smoothed values, from 0 in the lowest population to 1 in the highest.

    Unlike a z-score, this does not move with the populations' shares. A column whose range is only noise, or small
    beside that of columns in the same unit, is not stretched: the population that would light it up may be missing.
    """
    values, local, _, low, high, noise = ranges
    span = torch.maximum(high - low, noise) + 1e-6
    if one_unit and len(span) > FEW_LINKS:
        span = span.clamp(min=span.median())
    return (local.lerp(values, keep) - low) / span
