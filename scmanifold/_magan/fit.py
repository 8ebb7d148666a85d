"""Fitting an alignment of two sketches."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .._geometry.blocks import map_blocks
from .._geometry.neighbors import nearest_tensors
from .._training.device import to_array, to_tensor, with_gradients
from .._training.networks import Weights
from .domain import Domain, Knowledge, Side
from .guide import Guide
from .matching import match
from .model import Affine, Landmarks, Mapper
from .recipes import Recipe
from .shares import unequal_shares
from .training import Trained, Trainer
from .transport import Projection, regress
from .trust import Assessment, assess

INPUT_SCALE = 4.0
LINKED_GENE_SCALE = 1.5  # times the spread of the last component


@dataclass(frozen=True)
class Fitted:
    mappers: tuple[Mapper, Mapper]
    history: dict[str, np.ndarray]
    assessment: Assessment
    shares: str  # what was found of the populations' shares


@with_gradients()
def fit_alignment(
    sides: tuple[Side, Side],
    knowledge: Knowledge,
    recipe: Recipe,
    rng: np.random.Generator,
    device: torch.device,
    space: np.ndarray | None = None,
) -> Fitted:
    """`space` is an embedding of A's sketch that B is to be mapped into."""
    domain_a, domain_b = map_blocks(lambda side: Domain(side, device), sides, "Neighbours")
    domains = domain_a, domain_b
    if shares := unequal_shares(domains, knowledge):
        for domain, regions, factors in zip(domains, shares.regions, shares.factors, strict=True):
            domain.reweigh(factors[regions.labels])
    guide = Guide(domains, knowledge, shares)
    to_inputs = [_input_map(domain) for domain in domains]
    a, b = (
        to_tensor(mapping(np.hstack([side.coordinates, side.markers])), device)
        for mapping, side in zip(to_inputs, sides, strict=True)
    )
    # Input noise mimics the data's own, of which a thin shape has little. It would blur two panels' exact values.
    roughness = max(float((x - d.smooth(x)).norm() / x.norm()) for d, x in zip(domains, (a, b), strict=True))
    recipe = replace(recipe, input_noise=min(recipe.input_noise, 1.5 * roughness) / (3 if guide.same_kind else 1))
    first = None
    if recipe.matched and recipe.loss_weights["correspondence"]:
        first = match(guide, (domains[0].smooth(a, 0.5), domains[1].smooth(b, 0.5)), rng)
        trained = Trainer(first.guide, (a, b), recipe, rng).towards_plans(first)
    else:
        trained = Trainer(guide, (a, b), replace(recipe, matched=False), rng).directly()
    embedded = trained.heads[0](trained.joined[0]), trained.heads[1](trained.joined[1])
    assessment = assess(guide, embedded, first, recipe.loss_weights["correspondence"] > 0, rng)
    if space is not None:
        trained = replace(trained, heads=(trained.heads[0], _head_into(to_tensor(space, device), trained, embedded)))
    widths = a.shape[1], b.shape[1]
    mapper_a, mapper_b = (_mapper(trained, s, widths, to_inputs[s], assessment.landmarks[s]) for s in (0, 1))
    found = ("b is part of a", "a is part of b")[guide.part.whole] if guide.part else "uneven" if shares else "similar"
    return Fitted((mapper_a, mapper_b), trained.gan.history.arrays(), assessment, found)


def _input_map(domain: Domain) -> Affine:
    """The networks read the components and, for RNA, the linked genes, which the components mostly miss."""
    n_components = domain.coordinates.shape[1]
    features = torch.cat([domain.coordinates, domain.markers], 1)
    scales = torch.ones(
        features.shape[1] if domain.side.is_rna else n_components, dtype=torch.float32, device=features.device
    )
    if len(scales) > n_components:
        spread = domain.markers.std(0)
        size = LINKED_GENE_SCALE * domain.coordinates[:, -1].std() * domain.reliability(domain.markers)
        scales[n_components:] = torch.where(spread > 1e-6, size / spread, 0)
    slopes = (
        INPUT_SCALE * torch.eye(features.shape[1], len(scales), dtype=torch.float32, device=features.device) * scales
    )
    return Affine(to_array(slopes), to_array(-domain.mass @ features @ slopes))


def _head_into(space: Tensor, trained: Trained, embedded: tuple[Tensor, Tensor]) -> Projection:
    """B's head that lands each cell where its counterparts in A already are."""
    targets = space[nearest_tensors(embedded[1], embedded[0], 5)[0]].mean(1)
    slopes, intercept = regress(trained.joined[1], targets, torch.ones_like(targets[:, 0]), 0.01)
    return Projection((-intercept @ torch.linalg.pinv(slopes))[None], slopes)


def _mapper(trained: Trained, side: int, widths: tuple[int, int], to_inputs: Affine, landmarks: Landmarks) -> Mapper:
    """One generator, cut from the common width to its own."""
    n_in, n_out = widths[side], widths[1 - side]
    weights = trained.gan.generators.weights()[side]
    matrices, biases = list(weights.matrices), list(weights.biases)
    matrices[0] = matrices[0][:, :n_in]
    matrices[-1], biases[-1] = matrices[-1][..., :n_out], biases[-1][..., :n_out]
    linear, head = to_array(trained.gan.linear[side, :n_in, :n_out]), trained.heads[side]
    return Mapper(to_inputs, Weights(matrices, biases), linear, to_array(head.mean), to_array(head.axes), landmarks)
