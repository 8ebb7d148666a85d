"""Aligning two objects with MAGAN."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from typing import Any, Literal

import numpy as np
import torch
from anndata import AnnData

from .._adata.annotations import require_key
from .._adata.store import pack
from .._adata.write import Fields, write_results
from .._geometry.threads import own_threads
from .._magan.model import Mapped
from .._markers import find_links
from .._markers.links import Shared
from .._training.device import pick_device
from ._align_apply import result_fields
from ._align_fit import (
    Evidence,
    describe,
    has_few_links,
    read_recipe,
    run_alignment,
    warn_if_no_better_than_shuffled,
)
from ._align_inputs import Input, PerSide, read_inputs, read_labels, read_pairs, require_inputs_kept, warn_of_few_links
from ._align_replicates import corrected_layer, same_features
from ._aligned import Stored, load_alignment, read_joint


def align(
    adata_a: AnnData,
    adata_b: AnnData,
    shared: Shared = None,
    *,
    pairs: Iterable[tuple[str, str]] | None = None,
    labels_key: PerSide = None,
    correspondence: Callable[[Any, Any], torch.Tensor] | None = None,
    layer: PerSide = None,
    use_rep: PerSide = None,
    scale: str | tuple[str, str] = "auto",
    batch_key: PerSide = None,
    fit_on: PerSide = None,
    keep_space: bool = False,
    write_layer: bool = True,
    key_added: str = "magan",
    recipe: Literal["default", "paper"] = "default",
    loss_weights: Mapping[str, float] | None = None,
    max_steps: int | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device | None = None,
) -> None:
    """Put the cells of two experiments in one space, and translate each into the other's features.

    Either object may be cytometry, antibody counts or RNA, raw or transformed. `labels_key`, `layer`, `use_rep`,
    `scale`, `batch_key` and `fit_on` take one value for both objects, or a pair `(a, b)`.

    Parameters
    ----------
    adata_a, adata_b
        The two experiments, with at least 20 cells each. They need have no cell in common.
    shared
        The features that measure the same thing. `None` links every marker that can be linked, and `[]` none. A list
        restricts the links to these markers, named as people say them. A mapping links a feature of A to one or
        several of B. A table with the columns `a`, `b` and `sign` also allows opposite features.
    pairs
        `(cell in A, cell in B)` names of cells that are known to correspond. One pair is enough to run.
    labels_key
        An `obs` column of labels. Labels that both sides use are matched; cells may have none.
    correspondence
        Your own loss, low for cells that correspond: `lambda a, b: (a["CD8"] - b["CD8A"]) ** 2`. Each name gives a
        torch tensor of transformed values. Return one loss for each pairing, without summing.
    layer
        The layer to read in place of `X`.
    use_rep
        An `obsm` entry to use in place of principal components. Links and translations still use the features.
    scale
        `"auto"`, `"counts"`, `"antibody_counts"`, `"ion_counts"`, `"fluorescence"` or `"transformed"`.
    batch_key
        An `obs` column of donors or runs within a side, which then mix in the embedding.
    fit_on
        A boolean `obs` column. Fit on these cells, such as the controls, and apply to all.
    keep_space
        Leave A and its earlier alignment as they are, and map B into that embedding.
    write_layer
        Whether to write the corrected layer when the two have the same features. B's is dense.
    key_added
        Replaces `magan` in every key.
    recipe
        `"paper"` is the published training, which takes hours unless `max_steps` is given.
    loss_weights
        Weights of `"correspondence"`, `"reconstruction"` and `"adversarial"`.
    max_steps
        The number of training steps.
    rng
        A seed or a generator.
    device
        A torch device; by default a GPU when there is one.

    Returns
    -------
    Nothing. Both objects gain these fields:

    - `obsm["X_magan"]`: the joint embedding.
    - `obsm["magan_translated"]`: the other side's markers or linked genes, named in `uns["magan"]["translated"]`.
    - `obs["magan_confidence"]`: the chance that the cell is matched with the right major population.
    - `obs["magan_support"]`: the part of that which says whether it has a counterpart at all.
    - `layers["magan"]`: if the features are the same, the values in A's units.
    - `uns["magan"]`: the links, the scale, the channels left out, the losses and the model.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> cytof, rna = panel[::2].copy(), rna[1::2].copy()
    >>> scm.tl.align(cytof, rna)
    >>> cytof.obsm["X_magan"].shape[1] == rna.obsm["X_magan"].shape[1]
    True
    """
    require_key(key_added)
    settings, target = read_recipe(recipe, loss_weights, max_steps), pick_device(device)
    inputs = read_inputs(
        (adata_a, adata_b), layer=layer, use_rep=use_rep, scale=scale, batch_key=batch_key, fit_on=fit_on
    )
    require_inputs_kept(inputs, key_added)
    links = find_links(inputs[0].cells.var, inputs[1].cells.var, shared)
    evidence = Evidence(links, read_pairs(inputs, pairs), read_labels(inputs, labels_key), correspondence)
    kept = load_alignment(adata_a, key_added, "adata_a") if keep_space and key_added in adata_a.uns else None
    space = None if kept is None else read_joint(key_added, adata_a=adata_a)[0]
    b_order = same_features(inputs, linked=bool(links)) if write_layer else None

    rng = np.random.default_rng(rng)
    with own_threads() if settings.matched else nullcontext():  # the paper's steps gain from torch's
        result = run_alignment(inputs, evidence, settings, rng, target, b_order=b_order, space=space)
    if has_few_links(result, evidence):
        warn_of_few_links(inputs, result.links, len(evidence.pairs), shared)
    warn_if_no_better_than_shuffled(result)

    entry = pack(
        result.alignment, fit_id=kept.fit_id if kept else None, recipe=recipe, **describe(result, inputs, settings)
    )
    identity_a = kept.identity if kept else f"{entry['checksum']}-a"
    b = Stored(result.alignment, "b", entry["fit_id"], f"{entry['checksum']}-b", identity_a)
    sides = [(1, b)] if kept else [(0, b.opposite()), (1, b)]
    write_results(*[(inputs[s].adata, _fields(key_added, inputs[s], result.mapped[s], x, entry)) for s, x in sides])


def _fields(key: str, source: Input, mapped: Mapped, stored: Stored, entry: dict[str, Any]) -> Fields:
    """Without a correction, the layer of an earlier fit is removed."""
    layer = None if stored.alignment.correction is None else corrected_layer(stored, source.cells, mapped.images)
    return result_fields(key, mapped, stored.other, entry | stored.record(source.cells)) | {"layers": {key: layer}}
