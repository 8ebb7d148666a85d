"""Filling rare populations with generated cells."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import asdict
from typing import Literal

import numpy as np
from anndata import AnnData

from .._adata.annotations import require_choice, require_count, require_key, require_unique_cells
from .._adata.cells import read_cells
from .._adata.filled.result import describe_real_cells, load_source, with_generated_cells
from .._adata.filled.strata import MIN_CELLS, read_strata
from .._adata.units import SCALES, Scale
from .._adata.write import write_results
from .._sugar.plan import plan_generation
from .._sugar.recipe import choose_recipe
from .._training.device import pick_device

logger = logging.getLogger("scmanifold")


def sugar(
    adata: AnnData,
    *,
    groupby: str | None = None,
    groups: str | int | Sequence[str | int] | None = None,
    n_cells: int | None = None,
    batch_key: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    scale: Scale = "auto",
    recipe: Literal["default", "paper"] = "default",
    n_neighbors: int | None = None,
    bandwidth: str | float | None = None,
    diffusion_bandwidth: str | float | None = None,
    decay: float | None = None,
    n_steps: int | None = None,
    rescale: Literal["quantiles", "percentile", "none"] | None = None,
    screen: bool | None = None,
    key_added: str = "sugar",
    rng: int | np.random.Generator | None = 0,
    device: str | None = None,
) -> AnnData:
    """Generate cells where the manifold is sparsely sampled, with SUGAR (Lindenbaum et al. 2018).

    Generated cells are not evidence. Use them for pictures, clustering and training classifiers, and leave them out
    of every statistical test: `filled[~filled.obs["sugar_generated"]]`.

    Parameters
    ----------
    adata
        Counts, log-normalised values or cytometry. Its cells and values are not changed.
    groupby
        A column of `obs`. Each group is filled to the size of the largest, from its own cells alone. Cells without
        a label are not multiplied. Without `groupby`, rare populations are found from the density.
    groups
        Fill only these groups of `groupby`, evenly along each.
    n_cells
        Exactly how many cells to add; with `groupby`, the smallest groups are filled first. By default as many as
        there are real cells, or as many as balance the groups.
    batch_key
        A column of `obs`, such as the donor. Each new cell is made from one batch, and batches keep their shares.
    layer, use_rep
        The layer or the `obsm` entry to measure distances in, instead of `X`. Every matrix is filled either way.
    scale
        What kind of values `X` or `layer` holds. New values are in the same units.
    recipe
        `"paper"` runs the published algorithm. The options below override single settings of either recipe.
    n_neighbors
        How many real cells, the parent included, give a new cell its noise: 8 to 30 by the number of features, or 5 in
        the paper.
    bandwidth, diffusion_bandwidth
        Of the degree kernel and of the diffusion kernel: a distance, or one of the rules `"population"`, `"std"`,
        `"knn"`, `"median"` and `"minmax"`. The degree uses `"population"`, or `"std"` in the paper; diffusion `"knn"`.
    decay
        The exponent of both kernels. The default of 2 is Gaussian.
    n_steps
        Steps of diffusion towards the manifold; 1 by default.
    rescale
        After diffusion, give each non-negative marker its parents' `"quantiles"` (the default), or each feature its
        earlier 95th `"percentile"` (the paper), or `"none"`.
    screen
        Whether to look for isolated cells, doublets, beads and dead cells, and not multiply them. The paper does not.
    key_added
        Replaces `"sugar"` in every key.
    rng
        A seed or a generator.
    device
        Where neighbours and kernel sums are computed; a GPU when there is one.

    Returns
    -------
    A new object in memory, with the cells of `adata` first and unchanged. New cells have values in `X`, every layer,
    `.raw` and the `X_*` embeddings, and their parent's labels. Graphs in `obsp` are dropped. It has these fields:

    `obs["sugar_generated"]`
        True for generated cells, including those of an earlier call.
    `obs["sugar_parent"]`
        The real cell that a new one was drawn around.
    `obsm["X_sugar"]`
        The principal components in which the cells were generated.

    Both `adata` and the result gain:

    `obs["sugar_density"]`
        The degree of each real cell: how many cells lie within reach of the kernel.
    `obs["sugar_level"]`
        How many cells were generated from it in this call.
    `obs["sugar_outlier"]`
        True for a real cell that the screen kept from being multiplied.
    `uns["sugar"]`
        The settings used.

    Examples
    --------
    >>> import scmanifold as scm
    >>> _, rna = scm.datasets.simulate(1000)
    >>> filled = scm.tl.sugar(rna)
    >>> balanced = scm.tl.sugar(rna, groupby="cell_type", groups=["pDC"], n_cells=100)
    >>> int(balanced.obs["sugar_generated"].sum())
    100
    """
    require_count(n_cells, "n_cells")
    require_count(n_neighbors, "n_neighbors", 2)
    require_count(n_steps, "n_steps", 0)
    require_choice(scale, "scale", SCALES)
    require_choice(screen, "screen", [None, True, False])
    require_key(key_added)
    rng, target, use_rep = np.random.default_rng(rng), pick_device(device), None if use_rep == "X" else use_rep
    cells = read_cells(adata, layer=layer, use_rep=use_rep, scale="auto" if use_rep else scale, min_cells=MIN_CELLS)
    settings = choose_recipe(
        recipe,
        len(cells.var),
        n_neighbors=n_neighbors,
        bandwidth=bandwidth,
        diffusion_bandwidth=diffusion_bandwidth,
        decay=decay,
        n_steps=n_steps,
        rescale=rescale,
        screen=screen,
    )
    require_unique_cells(adata)
    strata = read_strata(
        adata, cells.real, groupby=groupby, groups=groups, batch_key=batch_key, n_cells=n_cells, rng=rng
    )
    n_new = sum(int(stratum.n_new) for stratum in strata)
    source = load_source(adata, cells, n_new, layer, use_rep, scale, rng)
    evidence = source.evidence(adata, rng) if settings.screen else None
    generation = plan_generation(source.space.points, source.space.weights, strata, evidence, settings, rng, target)
    filled = with_generated_cells(
        adata, source, generation, labels={groupby, batch_key}, use_rep=use_rep, key=key_added, rng=rng
    )

    options = {"recipe": recipe, "groupby": groupby, "batch_key": batch_key, "layer": layer, "use_rep": use_rep}
    record: dict[str, object] = {name: value for name, value in options.items() if value is not None}
    record |= {
        "scale": cells.units.scale,
        "n_cells": n_new,
        "component_weights": source.space.weights,
        **asdict(settings),
    }
    filled.uns[key_added] = deepcopy(record)
    described = describe_real_cells(adata, cells.real, generation, key_added)
    write_results((adata, {"obs": described, "uns": {key_added: record}}))
    logger.info("Generated %d cells. They are in the returned object; the input keeps its own cells.", n_new)
    return filled
