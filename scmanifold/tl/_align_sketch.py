"""From an object to the sketch that MAGAN is fitted on, and from the fit to a side's stored model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from .._adata.annotations import some
from .._adata.reduce import PILOT_SIZE, sketch_rows
from .._geometry.arrays import Block, dense, moments
from .._geometry.reduction import most_variable
from .._geometry.sketch import rows_of_each, uniform_rows
from .._magan.batches import BatchShifts, fit_batch_shifts
from .._magan.domain import Side
from .._magan.model import Mapper
from .._magan.reading import MAX_LINKS, fit_components, fit_decoder, link_columns
from .._markers import Link, feature_names
from ._align_apply import encode, form_of, remove_batches
from ._align_inputs import Input
from ._aligned import Encoder, SideModel

logger = logging.getLogger("scmanifold")

SKETCH_SIZE = 5000
MAX_PAIRS = 1000
N_SHOWN_GENES = 50


@dataclass(frozen=True)
class Sketched:
    source: Input
    encoder: Encoder
    batch_shifts: BatchShifts | None
    features: np.ndarray  # of all cells
    rows: np.ndarray
    raw: Block  # of `rows`
    side: Side


def fit_encoders(
    inputs: Sequence[Input], links: list[Link], rng: np.random.Generator
) -> tuple[list[Encoder], list[Link], tuple[int, ...]]:
    """Each side's encoder, the links that they use, and their columns that are lineage markers."""
    pilots = [side.rows[uniform_rows(len(side.rows), PILOT_SIZE, rng)] for side in inputs]
    values = [side.cells.values(rows) for side, rows in zip(inputs, pilots, strict=True)]
    averages = [
        averaging([link.a for link in links], values[0].shape[1], np.ones(len(links))),
        averaging([link.b for link in links], values[1].shape[1], np.array([link.sign for link in links])),
    ]
    kept, lineage, matrices = link_columns(values, averages, np.array([link.lineage for link in links], bool), rng)
    if len(kept) < len(links) <= MAX_LINKS:
        dropped = np.setdiff1d(np.arange(len(links)), kept)
        logger.info("Leaving out links that are constant on one side: %s.", some((links[i].name for i in dropped), 20))
    encoders = []
    for side, rows, own, (linked, matrix) in zip(inputs, pilots, values, matrices, strict=True):
        reduced = own if side.representation is None else side.representation.values(rows)
        reduction = fit_components(reduced, rng, is_rna=side.is_rna, standardize=side.representation is None)
        if not reduction.variances.any():
            raise ValueError(f"{side.cells.label} has the same values in every cell, so there is nothing to align.")
        encoders.append(Encoder(reduction, linked, matrix))
    return encoders, [links[i] for i in kept], lineage


def averaging(groups: list[tuple[int, ...]], n_features: int, signs: np.ndarray) -> sp.csc_matrix:
    """Features by links."""
    sizes = np.array([len(group) for group in groups], np.int64)
    positions = np.array([position for group in groups for position in group], np.int64)
    shares = np.repeat(signs / sizes, sizes).astype(np.float32)
    return sp.csc_matrix((shares, positions, np.r_[0, np.cumsum(sizes)]), shape=(n_features, len(groups)))


def sketch_side(
    source: Input,
    encoder: Encoder,
    paired: np.ndarray,
    labels: np.ndarray,
    custom: np.ndarray,
    rng: np.random.Generator,
) -> Sketched:
    """The sketch holds every paired cell, and cells of every label."""
    cells, n_components = source.cells, len(encoder.reduction.variances)
    features = encode(encoder, cells, source.representation)
    shifts = _fit_batches(source, features, n_components, rng)
    features = remove_batches(features, shifts, source.batches.codes)
    chosen = sketch_rows(features[:, : min(n_components, 30)], source.rows, SKETCH_SIZE, rng)
    weights = np.zeros(cells.n_cells, np.float32)
    labelled = rows_of_each(source.rows[labels[source.rows] >= 0], labels, max(500, 5 * (labels.max() + 1)), rng)
    weights[np.r_[paired, labelled]] = 1
    weights[chosen.rows] = chosen.weights
    rows = np.flatnonzero(weights)
    raw = cells.raw(rows)
    named = dense(cells.units.forward(raw)[:, custom]) if len(custom) else np.empty((len(rows), 0), np.float32)
    coordinates, markers = np.split(features[rows], [n_components], axis=1)
    side = Side(coordinates, markers, weights[rows], source.is_rna, labels[rows], named)
    return Sketched(source, encoder, shifts, features, rows, raw, side)


def _fit_batches(
    source: Input, features: np.ndarray, n_components: int, rng: np.random.Generator
) -> BatchShifts | None:
    batches = source.batches
    if len(batches.categories) == 1:
        return None
    if len(absent := np.setdiff1d(np.arange(len(batches.categories)), batches.codes[source.rows])):
        raise ValueError(
            f"The batches {some(batches.categories[absent])} have no cells to fit on, so their effect is unknown. "
            "Include cells of each batch in `fit_on`, or leave out `batch_key`."
        )
    rows = rows_of_each(source.rows, batches.codes, max(20_000, 500 * len(batches.categories)), rng)
    return fit_batch_shifts(features[rows], np.ones(len(rows)), batches.codes[rows], n_components, rng)


def side_model(sketched: Sketched, mapper: Mapper) -> SideModel:
    source, raw, units = sketched.source, sketched.raw, sketched.source.cells.units
    values, linked = units.forward(raw), sketched.encoder.linked
    if not source.is_rna:
        shown = np.arange(values.shape[1])
    else:
        shown = linked if 0 < len(linked) <= 2 * MAX_LINKS else np.sort(most_variable(*moments(values), N_SHOWN_GENES))
    if units.scale == "counts":
        values = values.expm1() if sp.issparse(values) else np.expm1(values)
    inputs = mapper.to_inputs(sketched.features[sketched.rows])
    return SideModel(
        names=source.cells.names,
        symbols=feature_names(source.cells.var).astype(object),
        is_rna=source.is_rna,
        layer=source.options["layer"],
        use_rep=None if source.representation is None else source.options["use_rep"],
        only_rep=source.only_rep,
        units=units,
        largest=float(abs(raw).max()),
        form=form_of(raw),
        encoder=sketched.encoder,
        batch_key=source.options["batch_key"],
        batches=np.array([str(batch) for batch in source.batches.categories], object),
        batch_shifts=sketched.batch_shifts,
        mapper=mapper,
        decoder=fit_decoder(inputs, values, sketched.side.weights),
        shown=shown,
    )


def with_unbiased_counts(model: SideModel, sketched: Sketched, images: np.ndarray, weights: np.ndarray) -> SideModel:
    """The exponential of a mean log count is too low. Shift each antibody so that its translations have its mean."""
    if model.units.scale != "antibody_counts":
        return model
    measured = np.average(np.exp(model.units.forward(sketched.raw)), 0, sketched.side.weights)
    own = model.decoder(images)
    centre = np.average(model.units.forward(sketched.raw), 0, sketched.side.weights)
    translated = np.average(np.exp(own - np.average(own, 0, weights) + centre), 0, weights)
    intercept = model.decoder.intercept + np.log(measured / translated).clip(0, 1).astype(np.float32)
    return replace(model, decoder=replace(model.decoder, intercept=intercept))
