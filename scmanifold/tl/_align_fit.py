"""The steps of an alignment, from checked inputs to a model and each cell's results. Nothing is written here."""

import logging
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from .._adata.annotations import require_choice, require_count, some
from .._geometry.sketch import uniform_rows
from .._magan.coverage import sample_coverage
from .._magan.domain import Knowledge
from .._magan.fit import Fitted, fit_alignment
from .._magan.guide import FEW_LINKS
from .._magan.model import Mapped
from .._magan.recipes import RECIPES, UNGUIDED_WEIGHTS, Recipe
from .._markers import Link
from .._training.loop import merge_loss_weights
from ._align_apply import map_cells
from ._align_inputs import Input, read_loss
from ._align_replicates import fit_replicates
from ._align_sketch import MAX_PAIRS, fit_encoders, side_model, sketch_side, with_unbiased_counts
from ._aligned import Alignment

logger = logging.getLogger("scmanifold")


@dataclass(frozen=True)
class Evidence:
    """Everything that the user says about which cells correspond."""

    links: list[Link]
    pairs: np.ndarray
    labels: list[np.ndarray]
    loss: Callable | None = None

    @property
    def only_links(self) -> bool:
        return not len(self.pairs) and self.loss is None and self.labels[0].max() < 0


@dataclass(frozen=True)
class Result:
    alignment: Alignment
    mapped: list[Mapped]
    links: list[Link]
    fitted: Fitted


def read_recipe(name: str, loss_weights: Mapping[str, float] | None, max_steps: int | None) -> Recipe:
    require_choice(name, "recipe", RECIPES)
    require_count(max_steps, "max_steps")
    recipe = RECIPES[name]
    weights = merge_loss_weights(recipe.loss_weights, loss_weights)
    if not weights["correspondence"]:
        weights = merge_loss_weights(UNGUIDED_WEIGHTS, loss_weights)
    if not any(weights.values()):
        raise ValueError("Every one of `loss_weights` is 0, so there is nothing to train on.")
    return replace(recipe, loss_weights=weights, n_steps=max_steps or recipe.n_steps)


def run_alignment(
    inputs: Sequence[Input],
    evidence: Evidence,
    recipe: Recipe,
    rng: np.random.Generator,
    device: torch.device,
    *,
    b_order: np.ndarray | None = None,
    space: np.ndarray | None = None,
) -> Result:
    """With `b_order` the model also corrects B's values. `space` is an embedding of A to map B into."""
    loss, custom = read_loss(inputs, evidence.loss)
    encoders, links, lineage = fit_encoders(inputs, evidence.links, rng)
    if not links and evidence.only_links and recipe.loss_weights["correspondence"]:
        raise ValueError(_nothing_to_go_on(inputs, evidence))
    pairs = evidence.pairs[uniform_rows(len(evidence.pairs), MAX_PAIRS, rng)]
    a, b = (sketch_side(inputs[s], encoders[s], pairs[:, s], evidence.labels[s], custom[s], rng) for s in (0, 1))
    paired = np.column_stack([a.rows.searchsorted(pairs[:, 0]), b.rows.searchsorted(pairs[:, 1])])
    knowledge = Knowledge(paired, loss, lineage)
    fitted = fit_alignment((a.side, b.side), knowledge, recipe, rng, device, None if space is None else space[a.rows])

    sketches = a, b
    mapped = [
        map_cells(one.source.adata, one.source.cells, mapper, one.features, device)
        for one, mapper in zip(sketches, fitted.mappers, strict=True)
    ]
    images = [mapped[s].images[sketches[s].rows] for s in (0, 1)]
    models = [side_model(sketches[s], fitted.mappers[s]) for s in (0, 1)]
    correction = None
    if b_order is not None:
        correction = fit_replicates(sketches, models, images, fitted.assessment.mixtures, b_order, rng)
    models = [with_unbiased_counts(models[s], sketches[s], images[1 - s], sketches[1 - s].side.weights) for s in (0, 1)]
    joint = mapped[0].embedding if space is None else space, mapped[1].embedding
    for s in (0, 1):
        models[s] = replace(models[s], coverage=sample_coverage(joint[s], mapped[s].support, sketches[s].rows))
    order = np.empty(0, np.int64) if b_order is None else b_order
    return Result(Alignment(models[0], models[1], correction, order), mapped, links, fitted)


def _nothing_to_go_on(inputs: Sequence[Input], evidence: Evidence) -> str:
    cause = "No features are linked"
    if evidence.links:
        cause = f"Every link ({some(link.name for link in evidence.links)}) is constant on one side"
    return (
        f"{cause}, so nothing says which cells correspond. adata_a has {some(inputs[0].cells.names)} and adata_b has "
        f"{some(inputs[1].cells.names)}. Give `shared`, `pairs`, `labels_key` or `correspondence`."
    )


def has_few_links(result: Result, evidence: Evidence) -> bool:
    """Counting a pair as a link. Labels and the user's loss may say any amount."""
    countable = evidence.loss is None and evidence.labels[0].max() < 0
    return countable and 0 < len(result.links) + len(evidence.pairs) <= FEW_LINKS


def warn_if_no_better_than_shuffled(result: Result) -> None:
    shuffling = result.fitted.assessment.shuffling
    if shuffling.doubtful:
        warnings.warn(
            f"This alignment is no better than one with shuffled links: {shuffling.shuffled_as_good:.0%} of shuffles "
            "agree with the data as well as yours. Do not trust it, however well the embedding mixes. Check the links "
            "and pairs, and that both objects come from the same tissue.",
            stacklevel=3,
        )


def describe(result: Result, inputs: Sequence[Input], recipe: Recipe) -> dict[str, Any]:
    """What `uns` records for the user to read."""
    links, (a, b) = result.links, (side.cells.names for side in inputs)
    logger.info("Aligned on %d links: %s.", len(links), some((link.name for link in links), 100))
    logger.info("The populations' shares: %s.", result.fitted.shares)
    shuffling = result.fitted.assessment.shuffling
    return {
        "links": {
            "name": np.array([link.name for link in links], object),
            "a": np.array([", ".join(map(str, a[list(link.a)])) for link in links], object),
            "b": np.array([", ".join(map(str, b[list(link.b)])) for link in links], object),
            "sign": np.array([link.sign for link in links]),
        },
        "shares": result.fitted.shares,
        "loss_weights": recipe.loss_weights,
        "history": result.fitted.history,
        "link_fit": shuffling.fit,
        "shuffled_as_good": shuffling.shuffled_as_good,
    }
