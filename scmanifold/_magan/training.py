"""Training the generators, towards a transport plan or on the published correspondence loss."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, pad

from .._geometry.blocks import map_blocks, progress
from .._geometry.neighbors import nearest_tensors
from .gan import Gan
from .guide import Guide
from .matching import LINK_SHARE, Match, blend
from .published import published_correspondence
from .recipes import Recipe
from .transport import Projection, canonical_axes, regress, transport

BATCH_SIZE = 256
N_PLANS = 3
PLAN_SIZE = 2500
SURE_SHARES = 2000  # cells
N_AXES = 32
RIDGE = 0.3
EXACT_LINK_SHARE = 0.7  # of the cost, where the links are more telling than any linear relation
GENERATED_SHARE = 1.5  # of a cell's image beside its own coordinates, in the embedding


@dataclass(frozen=True)
class Trained:
    gan: Gan
    heads: tuple[Projection, Projection]  # from `joined` cells to the embedding
    joined: tuple[Tensor, Tensor]


def join(own: Tensor, image: Tensor) -> Tensor:
    return torch.cat([own, GENERATED_SHARE * image], -1)


class Trainer:
    def __init__(self, guide: Guide, inputs: tuple[Tensor, Tensor], recipe: Recipe, rng: np.random.Generator) -> None:
        self.guide, self.inputs, self.recipe, self.rng = guide, inputs, recipe, rng
        self.widths = [x.shape[1] for x in inputs]
        self.device = inputs[0].device
        self.gan = Gan(torch.stack([self._padded(torch.ones_like(x[:1])) for x in inputs]), recipe, rng)
        self.padded = [self._padded(x) for x in inputs]

    def towards_plans(self, first: Match) -> Trained:
        """Learn the barycentres of a plan, and solve the next plan on fresh cells with what was learned."""
        guide, n_steps = self.guide, self.recipe.n_steps
        smooth = [domain.smooth(x, 0.5) for domain, x in zip(guide.domains, self.inputs, strict=True)]
        embedded = first.consensus()
        for phase, steps in enumerate(np.array_split(np.arange(n_steps), N_PLANS)):
            rows, masses, plan = self._plan(embedded, first)
            moved = plan.sum(1), plan.sum(0)
            targets = map_blocks(partial(self._targets, rows, plan), (0, 1), "Barycentres")
            if phase == 0:
                self.gan.linear = torch.stack(
                    [regress(self.padded[s][rows[s]], targets[s], moved[s], 0.05)[0] for s in (0, 1)]
                )
            # Cells are drawn by the share of their mass that moved, so a population on one side only is left alone.
            draws = [self._draw(moved[s] / masses[s].sqrt(), len(steps)) for s in (0, 1)]
            noise = [self._padded(2 * (x - y))[r] for x, y, r in zip(self.inputs, smooth, rows, strict=True)]
            cells = [x[r] for x, r in zip(self.padded, rows, strict=True)]
            for step, in_a, in_b in zip(progress(steps, "Aligning"), *draws, strict=True):
                shown = (
                    torch.stack([noise[1][in_b], noise[0][in_a]]) if self.recipe.loss_weights["adversarial"] else None
                )
                self.gan.step(
                    torch.stack([cells[0][in_a], cells[1][in_b]]),
                    partial(mse_loss, target=torch.stack([targets[0][in_a], targets[1][in_b]])),
                    self.recipe.rate * min(1, 2 * (1 - step / n_steps)),
                    shown,
                )
            joined = self._joined(smooth)
            heads = self._heads(plan, joined, rows, max(RIDGE, first.schedule.ridge[1]))
            embedded = heads[0](joined[0]), heads[1](joined[1])
        if guide.part:
            heads = self._heads_of_one_side(guide.part.whole)
        return Trained(self.gan, heads, self._joined(list(self.inputs)))

    def directly(self) -> Trained:
        """The published loop. The embedding then comes from pairing each cell with the one nearest to its image."""
        masses = [domain.mass for domain in self.guide.domains]
        correspondence = published_correspondence(self.guide, self.padded, self.gan)
        for _ in progress(range(self.recipe.n_steps), "Aligning"):
            in_a, in_b = (self._draw(mass, 1)[0] for mass in masses)
            cells = torch.stack([self.padded[0][in_a], self.padded[1][in_b]])
            self.gan.step(cells, partial(correspondence, (in_a, in_b)), self.recipe.rate, None)
        joined = self._joined(list(self.inputs))
        rows = [domain.sample(PLAN_SIZE, self.rng)[0] for domain in self.guide.domains]
        plan = self.inputs[0].new_zeros((len(rows[0]), len(rows[1])))
        for side, view in enumerate((plan, plan.T)):
            images = joined[side][rows[side], self.widths[side] :] / GENERATED_SHARE
            found = nearest_tensors(images, self.inputs[1 - side][rows[1 - side]], 5)[0]
            view.scatter_add_(1, found, view.new_ones(found.shape) / len(found))
        return Trained(self.gan, self._heads(plan, joined, rows, RIDGE), joined)

    def _plan(self, embedded: tuple[Tensor, Tensor], first: Match) -> tuple[list[Tensor], list[Tensor], Tensor]:
        guide = self.guide
        (rows_a, mass_a), (rows_b, mass_b) = (
            domain.sample(PLAN_SIZE, self.rng, paired)
            for domain, paired in zip(guide.domains, guide.knowledge.pairs.T, strict=True)
        )
        share = EXACT_LINK_SHARE if guide.exact else LINK_SHARE
        cost = blend(guide.cost(rows_a, rows_b), embedded[0][rows_a], embedded[1][rows_b], share)
        # The shares of a small sample's populations are too uncertain to enforce.
        certainty = 1 if guide.few else min(1, len(rows_a) / SURE_SHARES, len(rows_b) / SURE_SHARES)
        plan = transport(cost, mass_a, mass_b, first.schedule.blur[1], max(0.02, certainty * first.schedule.balance[1]))
        if len(guide.knowledge.pairs):
            guide.pin_pairs(plan, rows_a, rows_b)
        return [rows_a, rows_b], [mass_a, mass_b], plan

    def _targets(self, rows: list[Tensor], plan: Tensor, side: int) -> Tensor:
        """Where the plan sends each cell of `side`."""
        guide, other = self.guide, self.padded[1 - side][rows[1 - side]]
        plan = plan.T if side else plan
        moved = plan.sum(1)
        if not guide.same_kind:
            return plan @ other / moved[:, None]
        # Two panels share a cell's own marker values, which a barycentre blurs: add what their difference predicts.
        own_links, other_links = (
            x[r, : guide.n_markers] for x, r in list(zip((guide.a, guide.b), rows, strict=True))[:: 1 - 2 * side]
        )
        both = torch.cat([other, other_links], 1)
        means = plan @ both / moved[:, None]
        spread = both - (plan.T @ means) / plan.sum(0)[:, None]
        width = other.shape[1]
        slopes = regress(spread[:, width:], spread[:, :width], plan.sum(0), 0.01)[0]
        difference = own_links - means[:, width:]
        return means[:, :width] + ((difference - moved @ difference / moved.sum()) * guide.working[side]) @ slopes

    def _joined(self, cells: list[Tensor]) -> tuple[Tensor, Tensor]:
        length = max(len(x) for x in cells)
        with torch.no_grad():
            images = self.gan.generate(torch.stack([pad(self._padded(x), (0, 0, 0, length - len(x))) for x in cells]))
        a, b = (join(x, images[s, : len(x), : self.widths[1 - s]]) for s, x in enumerate(cells))
        return a, b

    def _heads(
        self, plan: Tensor, joined: tuple[Tensor, Tensor], rows: list[Tensor], ridge: float
    ) -> tuple[Projection, Projection]:
        n_axes = min(N_AXES, max(2, min(self.widths)))
        return canonical_axes(plan, joined[0][rows[0]], joined[1][rows[1]], n_axes, ridge)

    def _heads_of_one_side(self, side: int) -> tuple[Projection, Projection]:
        """The embedding is that side's own components. A CCA would know only the cells that have counterparts."""
        own = self.inputs[side]
        axes = torch.eye(own.shape[1], min(N_AXES, own.shape[1]), dtype=own.dtype, device=self.device)
        origin, other = own.new_zeros((1, sum(self.widths))), self.widths[1 - side]
        heads = Projection(origin, pad(axes, (0, 0, 0, other))), Projection(origin, pad(axes, (0, 0, other, 0)))
        return heads[side], heads[1 - side]

    def _draw(self, chances: Tensor, n_batches: int) -> Tensor:
        draws = torch.multinomial(chances, max(n_batches, 1) * BATCH_SIZE, replacement=True, generator=self.gan.random)
        return draws.view(-1, BATCH_SIZE)[:n_batches]

    def _padded(self, x: Tensor) -> Tensor:
        return pad(x, (0, max(self.widths) - x.shape[1]))
