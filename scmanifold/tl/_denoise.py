"""Fitting a manifold to cells, and moving them onto it."""

import logging
import math
import numbers
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from anndata import AnnData

from .._adata.annotations import read_batches, read_fit_rows, require_choice, require_count, require_key
from .._adata.cells import Cells, read_cells
from .._adata.groups import Column, groups_of, read_contrasts
from .._adata.reduce import reduce_cells, sketch_rows
from .._adata.store import pack
from .._adata.units import Scale
from .._adata.write import Fields, write_results
from .._geometry.arrays import dense
from .._geometry.sketch import Sketch
from .._geometry.threads import own_threads
from .._mfcgan.contrasts import fit_contrasts
from .._mfcgan.fit import Settings, fit_manifold, sketch_size
from .._mfcgan.measured import Measured
from .._mfcgan.model import Manifold
from .._mfcgan.recipes import RECIPES
from .._mfcgan.signal import held_out_signal
from .._training.device import pick_device
from .._training.loop import merge_loss_weights
from ._fitted import FittedManifold, Reading, read_guide, require_room_for_layer

logger = logging.getLogger("scmanifold")

MIN_CELLS = 20


def denoise(
    adata: AnnData,
    *,
    n_dims: int | None = None,
    sigma: float | None = None,
    write_layer: bool = True,
    layer: str | None = None,
    use_rep: str | None = None,
    scale: Scale = "auto",
    batch_key: str | None = None,
    fit_on: str | None = None,
    contrasts: str | Sequence[str] | None = None,
    key_added: str = "mfcgan",
    recipe: Literal["default", "paper"] = "default",
    loss_weights: Mapping[str, float] | None = None,
    max_steps: int | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device | None = None,
) -> None:
    """Fit a manifold to the cells, and remove the noise around it (MFCGAN; Yao, Su and Yau 2024).

    Each value moves to what the manifold expects, and keeps the part of the difference that noise cannot explain.
    A feature that the manifold does not predict on held-out cells gets no structure from it.

    Parameters
    ----------
    adata
        Raw counts, log-normalised values, cytometry or any other table. At least 20 cells and 2 features.
    n_dims
        The manifold's dimension. By default it is estimated, and may differ between charts.
    sigma
        The standard deviation of the noise in each coordinate, in transformed units. By default it is estimated.
    write_layer
        Whether to write the dense denoised layer. Without it, :func:`~scmanifold.tl.denoised` gives single features.
    layer
        The layer to denoise in place of `X`.
    use_rep
        An `obsm` entry in which to fit the manifold, in place of the features' own principal components.
    scale
        What the values are. By default this is detected.
    batch_key
        An `obs` column. Each batch keeps its own mean in each region of the manifold.
    fit_on
        A boolean `obs` column: fit on these cells and apply to all. It is also the default `batch_key`.
    contrasts
        The `obs` columns whose groups' differences must survive, such as the condition. By default every column of
        labels but clusters and cell types; with `[]`, none. They only show where to look: no cell's values depend on
        its own label.
    key_added
        Replaces `"mfcgan"` in every key.
    recipe
        `"paper"` trains the published single chart on the published schedule, which takes hours.
    loss_weights
        Weights of the `"cycle"` and `"adversarial"` losses.
    max_steps
        Train the networks for exactly this many generator steps. By default held-out cells decide.
    rng
        A seed or a generator.
    device
        A torch device; by default a GPU if there is one.

    Returns
    -------
    Nothing. Writes these fields:

    `layers["mfcgan"]`
        Denoised values in the input's units; lazy if the input is a Dask array. Technical channels are copied.
    `obsm["X_mfcgan"]`
        Each cell's point on the manifold, usable as `use_rep`.
    `obs["mfcgan_distance"]`
        The cell's distance from that point.
    `var["mfcgan_signal"]`
        The share of the feature's variance that is predicted on held-out cells; 0 if it could be chance.
    `uns["mfcgan"]`
        The model, the choices made (`n_dims`, `sigma`, `n_charts`, `degree`, `n_steps`, `noise`), the losses,
        and in `contrasts` the columns whose differences would have shrunk.

    Examples
    --------
    >>> import scmanifold as scm
    >>> _, rna = scm.datasets.simulate(1000)
    >>> scm.tl.denoise(rna)
    >>> rna.layers["mfcgan"].shape
    (1000, 500)
    """
    require_key(key_added)
    require_other_key(layer, use_rep, key_added)
    settings = _settings(n_dims, sigma, recipe, loss_weights, max_steps, device)
    cells, guide = read_cells(adata, layer=layer, scale=scale, min_cells=MIN_CELLS), read_guide(adata, use_rep)
    _require_features(cells, guide)
    rows = read_fit_rows(adata, fit_on, MIN_CELLS)
    batch_key = fit_on if batch_key is None else batch_key
    batches = read_batches(adata, batch_key)
    columns = read_contrasts(adata, contrasts)
    if write_layer:
        require_room_for_layer(cells)
    rng = np.random.default_rng(rng)

    reading = Reading.of(cells)
    with nullcontext() if settings.recipe.one_chart else own_threads():  # the paper's steps gain from torch's
        chosen, sample = _sketch(cells, guide, reading, rows, rng)
        guiding = None if guide is None else Measured(dense(guide.raw(chosen.rows)))
        manifold, trained = fit_manifold(sample, chosen.weights, settings, rng, guiding)
    if reading.counting is None and reading.units.scale == "antibody_counts":
        # A log ratio follows its denominator even for an antibody that binds nothing.
        logged = Measured(np.log1p(dense(cells.raw(chosen.rows))))
        manifold = replace(manifold, signal=np.minimum(manifold.signal, held_out_signal(logged, rng)))
    fitted = FittedManifold(manifold, reading, cells.names, layer, use_rep)
    located = fitted.locate(cells, guide, settings.device)
    if fit_on is not None and columns:  # the groups to contrast are seldom all among those cells
        chosen, sample = _sketch(cells, guide, reading, cells.real, rng)
    manifold, contrasted = _with_contrasts(manifold, columns, chosen.rows, sample, located[chosen.rows, :-1], rng)
    fitted = replace(fitted, manifold=manifold)
    if batch_key is not None:
        fitted = fitted.with_batches(batch_key, batches, cells, located[:, :-1], rng)

    atlas = manifold.atlas
    record: dict[str, Any] = {
        "n_dims": atlas.n_dims,
        "sigma": atlas.sigma,
        "n_charts": len(atlas.centres),
        "degree": atlas.degree,
        "n_steps": trained.n_steps,
        "noise": "gaussian" if reading.counting is None else "poisson",
        "scale": cells.units.scale,
        "recipe": recipe,
        "contrasts": contrasted,
    }
    logger.info("Fitted a manifold: %s. %d features have signal.", record, np.count_nonzero(manifold.signal))
    if not manifold.signal.any():
        kept = manifold.noise.kept is not None and manifold.noise.kept.all() and not manifold.only_projects
        outcome = (
            "nothing is removed. Give `sigma` or `n_dims` if you know them" if kept else "it is all taken as noise"
        )
        logger.warning("No feature of %s can be predicted from the others, so %s.", cells.label, outcome)
    entry = pack(
        fitted, **record, loss_weights=settings.recipe.loss_weights, left_out=cells.left_out, history=trained.history
    )
    codes = fitted.batch_codes(batches) if write_layer else None
    write_results((adata, result_fields(fitted, entry, cells, located, codes, key_added, settings.device)))


def result_fields(
    fitted: FittedManifold,
    entry: dict[str, Any],
    cells: Cells,
    located: np.ndarray,
    codes: np.ndarray | None,
    key: str,
    device: torch.device,
) -> Fields:
    """Without batch `codes` no layer is written, and that of an earlier fit is removed."""
    points = np.ascontiguousarray(located[:, :-1])
    signal = np.full(cells.matrix.shape[1], np.nan, np.float32)
    signal[cells.features] = fitted.manifold.signal
    return {
        "layers": {key: None if codes is None else fitted.denoise(cells, points, codes, None, device)},
        "obsm": {f"X_{key}": points},
        "obs": {f"{key}_distance": located[:, -1].copy()},
        "var": {f"{key}_signal": signal},
        "uns": {key: entry},
    }


def require_other_key(layer: str | None, use_rep: str | None, key: str) -> None:
    if layer == key or use_rep == f"X_{key}":
        raise ValueError(
            f"The result would overwrite its own input, under the key {key!r}. Choose another `key_added`."
        )


def _settings(
    n_dims: int | None,
    sigma: float | None,
    recipe: str,
    loss_weights: Mapping[str, float] | None,
    max_steps: int | None,
    device: str | torch.device | None,
) -> Settings:
    require_count(n_dims, "n_dims")
    require_count(max_steps, "max_steps", 0)
    require_choice(recipe, "recipe", RECIPES)
    if sigma is not None and not (isinstance(sigma, numbers.Real) and 0 < sigma < math.inf):
        raise ValueError(f"sigma must be a positive number, not {sigma!r}. Leave it out to have it estimated.")
    weights = merge_loss_weights(RECIPES[recipe].loss_weights, loss_weights)
    sigma = None if sigma is None else float(sigma)
    return Settings(n_dims, sigma, replace(RECIPES[recipe], loss_weights=weights), max_steps, pick_device(device))


def _require_features(cells: Cells, guide: Cells | None) -> None:
    for source in filter(None, (cells, guide)):
        if len(source.names) < 2:
            raise ValueError(f"{source.label} has {len(source.names)} usable feature, and at least 2 are needed.")


def _with_contrasts(
    manifold: Manifold,
    columns: list[Column],
    rows: np.ndarray,
    sample: Measured,
    points: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Manifold, np.ndarray]:
    """The manifold that keeps the differences between these rows' groups, and the columns in which it found some."""
    groups = groups_of([] if manifold.atlas.is_published else columns, rows, points)
    if not len(groups.keys):
        return manifold, groups.keys
    families = np.unique(groups.keys, return_inverse=True)[1]
    contrasts, clear = fit_contrasts(manifold.denoise, manifold.signal > 0, sample, points, groups.masks, families, rng)
    return replace(manifold, contrasts=contrasts), np.unique(groups.keys[clear])


def _sketch(
    cells: Cells, guide: Cells | None, reading: Reading, rows: np.ndarray, rng: np.random.Generator
) -> tuple[Sketch, Measured]:
    """A bounded sample of `rows` that keeps rare cells, less those without a count."""
    size = sketch_size(len(cells.names))
    chosen = Sketch(rows, np.ones(len(rows), np.float32))
    if len(rows) > size:
        chosen = sketch_rows(reduce_cells(guide or cells, 20, rng)[1], rows, size, rng)
    sample = reading(cells.raw(chosen.rows))
    filled = sample.sizes > 0
    if filled.sum() < MIN_CELLS:
        raise ValueError(f"{cells.label} has counts in {filled.sum()} cells, and at least {MIN_CELLS} are needed.")
    return Sketch(chosen.rows[filled], chosen.weights[filled]), sample if filled.all() else sample[filled]
