"""Using a fitted manifold: points drawn from it, paths along it and its tangents."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.annotations import find_cells, read_groups, real_cells, require_count, some
from .._adata.cells import match_features
from .._adata.memory import require_memory
from .._adata.store import read_array
from .._geometry.neighbors import nearest
from .._geometry.sketch import uniform_rows
from .._mfcgan.walking import draw, tangent_loadings, walk
from ._fitted import FittedManifold, load_manifold
from ._like import like_cells

MAX_PARENTS = 20_000


def sample(
    adata: AnnData, n_cells: int, *, fit_key: str = "mfcgan", rng: int | np.random.Generator | None = 0
) -> AnnData:
    """Draw noise-free points from the fitted manifold, with the density of the fitted cells.

    Parameters
    ----------
    adata
        An object that holds a result of :func:`~scmanifold.tl.denoise`.
    n_cells
        How many points to draw.
    fit_key
        The `key_added` of the fit.
    rng
        A seed or a generator.

    Returns
    -------
    The points in the input's units (counts as expected at the median depth), with `obsm["X_mfcgan"]`. Each has the
    `obs` and other embeddings of a nearby cell, which `obs["mfcgan_parent"]` names. `obs["mfcgan_generated"]` keeps
    them out of later fits.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, _ = scm.datasets.simulate(1000)
    >>> scm.tl.denoise(panel)
    >>> scm.tl.sample(panel, 50).shape
    (50, 12)
    """
    fitted = load_manifold(adata, fit_key)
    _require_points(fitted, n_cells, "n_cells", 1)
    return _generated(adata, fitted, draw(fitted.manifold, n_cells, np.random.default_rng(rng)), fit_key, "sample")


def interpolate(
    adata: AnnData,
    start: object,
    end: object,
    *,
    groupby: str | None = None,
    n_points: int = 100,
    fit_key: str = "mfcgan",
) -> AnnData:
    """Walk along the manifold from one cell to another. Ends that no path joins are an error.

    Parameters
    ----------
    adata
        An object that holds a result of :func:`~scmanifold.tl.denoise`.
    start, end
        Cell names, or with `groupby` groups, for each of which its most central cell stands.
    groupby
        An `obs` column.
    n_points
        How many evenly spaced points to give, the ends included.
    fit_key
        The `key_added` of the fit.

    Returns
    -------
    The points in order, annotated as by :func:`~scmanifold.tl.sample`, with `obs["mfcgan_position"]` from 0 to 1.

    Examples
    --------
    >>> import scmanifold as scm
    >>> _, rna = scm.datasets.simulate(1000)
    >>> scm.tl.denoise(rna)
    >>> path = scm.tl.interpolate(rna, "progenitor", "T cell", groupby="cell_type")
    """
    fitted = load_manifold(adata, fit_key)
    _require_points(fitted, n_points, "n_points", 2)
    points = _points(adata, fit_key)
    first, last = (_cell(adata, points, name, groupby, option) for name, option in ((start, "start"), (end, "end")))
    path = walk(fitted.manifold, points[first], points[last], n_points)
    if path is None:
        raise ValueError(
            f"start={start!r} and end={end!r} lie on separate pieces of the manifold: no cells lie between them. "
            "Choose ends that a continuum of cells joins."
        )
    result = _generated(adata, fitted, path, fit_key, "step")
    result.obs[f"{fit_key}_position"] = np.linspace(0, 1, n_points)
    return result


def tangents(adata: AnnData, cells: str | Iterable[str], *, fit_key: str = "mfcgan") -> AnnData:
    """The directions in which the manifold runs at some cells, as loadings of the features.

    Parameters
    ----------
    adata
        An object that holds a result of :func:`~scmanifold.tl.denoise`.
    cells
        Cell names.
    fit_key
        The `key_added` of the fit.

    Returns
    -------
    One row for each cell and direction, widest direction first. A cell's rows are orthonormal in transformed units
    (log-normalised, for counts), and each has its largest loading positive. `obs["mfcgan_cell"]` and
    `obs["mfcgan_direction"]` (from 1) identify a row, and `obsm["mfcgan_tangent"]` gives it in the space of
    `obsm["X_mfcgan"]`.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, _ = scm.datasets.simulate(1000)
    >>> scm.tl.denoise(panel)
    >>> loadings = scm.tl.tangents(panel, ["cell0"]).to_df()
    """
    fitted = load_manifold(adata, fit_key)
    rows = pd.unique(find_cells(adata, [cells] if isinstance(cells, str) else list(cells), "cells"))
    if not len(rows):
        raise ValueError("cells is empty. Name at least one.")
    require_memory(
        8 * len(rows) * fitted.manifold.atlas.n_dims * len(fitted.features), "The tangents", "Name fewer `cells`."
    )
    owners, directions, loadings = tangent_loadings(fitted.manifold, _points(adata, fit_key)[rows])
    result = _new_object(adata, fitted, rows[owners], loadings)
    names, numbers = adata.obs_names[rows[owners]], pd.Series(owners).groupby(owners).cumcount().to_numpy() + 1
    result.obs_names = [f"{name}:{number}" for name, number in zip(names, numbers, strict=True)]
    result.obs[f"{fit_key}_cell"], result.obs[f"{fit_key}_direction"] = names.to_numpy(), numbers
    result.obsm[f"{fit_key}_tangent"] = directions
    return result


def _points(adata: AnnData, fit_key: str) -> np.ndarray:
    return read_array(adata, f"X_{fit_key}", "scm.tl.denoise")


def _require_points(fitted: FittedManifold, number: int, option: str, minimum: int) -> None:
    require_count(number if number is not None else "None", option, minimum)
    width = len(fitted.features) + 4 * fitted.manifold.anchors.shape[1]
    require_memory(8.0 * number * width, f"{option}={number} points", "Ask for fewer.")


def _cell(adata: AnnData, points: np.ndarray, name: object, groupby: str | None, option: str) -> int:
    """The row of the named cell, or of the named group's most central cell."""
    if groupby is None:
        return int(find_cells(adata, [str(name)], option)[0])
    groups = read_groups(adata, groupby, "groupby")
    members = np.flatnonzero(np.isin(groups.codes, np.flatnonzero(groups.categories.astype(str) == str(name))))
    if not len(members):
        raise KeyError(
            f"{option}={name!r} is not a group of obs[{groupby!r}], which has {some(groups.categories, 20)}."
        )
    return int(members[np.square(points[members] - np.median(points[members], 0)).sum(1).argmin()])


def _generated(adata: AnnData, fitted: FittedManifold, points: np.ndarray, fit_key: str, prefix: str) -> AnnData:
    candidates = real_cells(adata)
    candidates = candidates if len(candidates) else np.arange(adata.n_obs)
    candidates = candidates[uniform_rows(len(candidates), MAX_PARENTS, np.random.default_rng(0))]
    parents = candidates[nearest(points, _points(adata, fit_key)[candidates], 1).indices[:, 0]]
    result = _new_object(adata, fitted, parents, fitted.expected(points))
    result.obs_names = [f"{prefix}{number}" for number in range(len(points))]
    result.obs[f"{fit_key}_generated"], result.obs[f"{fit_key}_parent"] = True, adata.obs_names[parents].to_numpy()
    result.obs[f"{fit_key}_distance"], result.obsm[f"X_{fit_key}"] = np.float32(0), points
    return result


def _new_object(adata: AnnData, fitted: FittedManifold, rows: np.ndarray, values: np.ndarray) -> AnnData:
    """The model's features that `adata` still has, in the order that it has them."""
    places = np.flatnonzero(pd.Index(fitted.features).isin(adata.var_names))
    positions = match_features(adata.var_names, fitted.features[places], "adata")
    order = np.argsort(positions)
    return like_cells(adata, rows, np.ascontiguousarray(values[:, places[order]]), adata.var.iloc[positions[order]])
