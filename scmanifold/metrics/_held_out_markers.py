"""Scoring an alignment on shared markers that it did not see."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from scipy.cluster.hierarchy import leaves_list, linkage

from .._adata.annotations import require_choice, require_count, some
from .._adata.cells import read_cells
from .._geometry.arrays import column_correlations, dense, moments
from .._geometry.blocks import map_blocks
from .._geometry.reduction import most_variable
from .._geometry.sketch import uniform_rows
from .._markers import Link, find_links
from .._markers.links import Shared
from .._markers.lookup import Features
from .._training.device import pick_device
from ..tl._align_fit import Evidence, read_recipe, run_alignment
from ..tl._align_inputs import Input, PerSide, read_inputs, read_labels, read_pairs
from ..tl._align_sketch import averaging

MAX_CELLS = 10_000
MAX_MARKERS = 300
N_GENES = 50


def held_out_markers(
    adata_a: AnnData,
    adata_b: AnnData,
    shared: Shared = None,
    *,
    markers: str | Iterable[str] | None = None,
    hide_from: Literal["a", "b"] | None = None,
    n_folds: int = 6,
    pairs: Iterable[tuple[str, str]] | None = None,
    labels_key: PerSide = None,
    layer: PerSide = None,
    scale: str | tuple[str, str] = "auto",
    batch_key: PerSide = None,
    fit_on: PerSide = None,
    recipe: Literal["default", "paper"] = "default",
    loss_weights: Mapping[str, float] | None = None,
    max_steps: int | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device | None = None,
) -> pd.DataFrame:
    """Remove a shared marker from one side, align without it, and predict it from the other side.

    This is the cross-validation of Amodio and Krishnaswamy (2018), on at most 10,000 cells a side. It needs no labels
    and no earlier alignment, and changes neither object.

    Parameters
    ----------
    adata_a, adata_b, shared
        As in :func:`~scmanifold.tl.align`.
    markers
        The links to test. By default all, or for two RNA data sets the 50 most variable genes.
    hide_from
        The side that loses the marker. By default A, or B if only A is RNA, since single transcripts are noisy.
    n_folds
        The largest number of fits. With more markers than this, each fit hides several unlike ones.
    pairs, labels_key, layer, scale, batch_key, fit_on, recipe, loss_weights, max_steps, rng, device
        As in :func:`~scmanifold.tl.align`. There is no `use_rep`, which would still hold the hidden values.

    Returns
    -------
    One row for each marker. `r` is the Pearson correlation between its hidden values and the prediction of its linked
    features, both transformed, and `fold` numbers the fit. A protein that its gene does not track scores low however
    good the alignment is.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> scores = scm.metrics.held_out_markers(panel[::2], rna[1::2], markers=["CD3", "CD19"])
    >>> bool(scores.loc["CD3", "r"] > 0.8)
    True
    """
    require_choice(hide_from, "hide_from", (None, "a", "b"))
    require_count("None" if n_folds is None else n_folds, "n_folds")
    settings, target, rng = (
        read_recipe(recipe, loss_weights, max_steps),
        pick_device(device),
        np.random.default_rng(rng),
    )
    inputs = read_inputs((adata_a, adata_b), layer=layer, use_rep=None, scale=scale, batch_key=batch_key, fit_on=fit_on)
    links = find_links(inputs[0].cells.var, inputs[1].cells.var, shared)
    evidence = Evidence(links, read_pairs(inputs, pairs), read_labels(inputs, labels_key))
    side = int(inputs[0].is_rna and not inputs[1].is_rna) if hide_from is None else "ab".index(hide_from)
    inputs, evidence = _sampled(inputs, evidence, rng)
    tested, truth = _tested(inputs, links, side, markers)
    folds = _folds(truth, n_folds)

    r, seed = np.empty(len(tested)), int(rng.integers(2**63))

    def score(fold: int) -> None:
        hidden = [link for link, own in zip(tested, folds, strict=True) if own == fold]
        own_rng = np.random.default_rng([seed, fold])
        result = run_alignment(*_without(inputs, evidence, hidden, side), settings, own_rng, target)
        other, images = (result.alignment.b, result.alignment.a)[side], result.mapped[side].images
        predicted = [link.sign * other.transformed(images, np.array(_ends(link)[1 - side])).mean(1) for link in hidden]
        r[folds == fold] = column_correlations(truth[:, folds == fold], np.column_stack(predicted))

    map_blocks(score, range(folds.max() + 1), "Held-out markers")
    r[np.ptp(truth, axis=0) == 0] = np.nan
    return pd.DataFrame({"r": r, "fold": folds}, index=pd.Index([link.name for link in tested], name="marker"))


def _ends(link: Link) -> tuple[tuple[int, ...], tuple[int, ...]]:
    return link.a, link.b


def _part(source: Input, rows: np.ndarray, columns: np.ndarray | slice) -> Input:
    """Those cells and features, read afresh so that not even a cell's depth remembers the other features."""
    adata = AnnData(source.cells.raw(rows)[:, columns])
    adata.var = source.cells.var.iloc[columns]
    names = adata.var_names.to_numpy(dtype=object)
    cells = read_cells(adata, scale=source.cells.units.scale, features=names)
    batches = source.batches[rows].remove_unused_categories()
    cells = replace(cells, label=source.cells.label)
    return replace(source, adata=adata, cells=cells, rows=np.arange(len(rows)), batches=batches)


def _sampled(inputs: Sequence[Input], evidence: Evidence, rng: np.random.Generator) -> tuple[list[Input], Evidence]:
    pairs = evidence.pairs[uniform_rows(len(evidence.pairs), MAX_CELLS, rng)]
    rows = [np.union1d(x.rows[uniform_rows(len(x.rows), MAX_CELLS, rng)], pairs[:, s]) for s, x in enumerate(inputs)]
    pairs = np.column_stack([rows[s].searchsorted(pairs[:, s]) for s in (0, 1)])
    evidence = replace(evidence, pairs=pairs, labels=[evidence.labels[s][rows[s]] for s in (0, 1)])
    return [_part(inputs[s], rows[s], slice(None)) for s in (0, 1)], evidence


def _tested(
    inputs: Sequence[Input], links: list[Link], side: int, markers: str | Iterable[str] | None
) -> tuple[list[Link], np.ndarray]:
    """The links to hide, and their transformed values on `side`."""
    if markers is not None:
        features = [Features(source.cells.var) for source in inputs]
        names = [markers] if isinstance(markers, str) else map(str, markers)
        links = list(dict.fromkeys(link for name in names for link in _named(links, features, name)))
    if not links:
        raise ValueError("There is no linked marker to hold out. Name some in `shared`, and in `markers`.")
    values = inputs[side].cells.values(slice(None))
    values = values @ averaging([_ends(link)[side] for link in links], values.shape[1], np.ones(len(links)))
    if markers is not None or len(links) <= MAX_MARKERS:
        return links, dense(values)
    chosen = np.sort(most_variable(*moments(values), N_GENES))
    return [links[i] for i in chosen], dense(values[:, chosen])


def _named(links: list[Link], features: Sequence[Features], name: str) -> list[Link]:
    in_a, in_b = (set(side.find(name)) for side in features)
    found = [link for link in links if link.name == name]
    found = found or [link for link in links if in_a.intersection(link.a) or in_b.intersection(link.b)]
    if not found:
        raise ValueError(
            f"markers names {name!r}, which is not linked. The links are {some((x.name for x in links), 60)}."
        )
    return found


def _folds(values: np.ndarray, n_folds: int) -> np.ndarray:
    """Markers that are alike go to different folds, so that one stays to stand in for the other."""
    if values.shape[1] <= n_folds:
        return np.arange(values.shape[1])
    scores = (values - values.mean(0)) / (values.std(0) + 1e-12)
    return np.argsort(leaves_list(linkage(scores.T, "average"))) % n_folds


def _without(
    inputs: Sequence[Input], evidence: Evidence, hidden: list[Link], side: int
) -> tuple[list[Input], Evidence]:
    """The inputs less the hidden features of `side`, and the evidence less every link that uses them."""
    source, end = inputs[side], "ab"[side]
    kept = np.ones(len(source.cells.names), bool)
    kept[[position for link in hidden for position in _ends(link)[side]]] = False
    positions = np.cumsum(kept) - 1
    links = []
    for link in evidence.links:
        if kept[own := list(_ends(link)[side])].all():
            moved = tuple(positions[own].tolist())
            links.append(replace(link, b=moved) if side else replace(link, a=moved))
    if not kept.any() or (not links and evidence.only_links):
        raise ValueError(
            f"With {some(link.name for link in hidden)} hidden from adata_{end}, nothing is left to align on. "
            "Link more markers in `shared`, raise `n_folds`, or give `pairs` or `labels_key`."
        )
    reduced = _part(source, source.rows, np.flatnonzero(kept))
    return [inputs[0], reduced] if side else [reduced, inputs[1]], replace(evidence, links=links)
