"""Two aligned objects as one."""

from collections import Counter
from collections.abc import Iterable, Sequence

import anndata as ad
import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.annotations import require_text_names
from .._adata.cells import Cells
from .._adata.memory import require_memory
from .._geometry.arrays import dense
from .._markers import find_features, find_links
from .._markers.lookup import Features
from ._align_apply import read_unchanged
from ._aligned import SideModel, Stored, load_same_fit, read_joint
from ._translate import predict


def combine(
    adata_a: AnnData, adata_b: AnnData, *, genes: str | Iterable[str] | None = None, fit_key: str = "magan"
) -> AnnData:
    """Give every cell of both objects the features of both.

    A marker or gene that both sides measured on the same scale is one column. A protein and its gene stay apart; where
    their names are equal, they end in `_a` and `_b`.

    Parameters
    ----------
    adata_a, adata_b
        Two objects that were aligned with each other, with the values that they had then.
    genes
        The genes to take from an RNA side; by default those that `tl.translate` gives.
    fit_key
        The `key_added` of the alignment.

    Returns
    -------
    A new object with A's cells, then B's. Measured values are as they were, and the rest are predictions.

    - `obs["magan_side"]`: `"a"` or `"b"`, beside the `obs` columns of both. If any cell name is on both sides, all
      names end in `-a` or `-b`.
    - `var["measured_a"]`, `var["measured_b"]`: whether that side's cells hold measurements of the feature.
    - `obsm["X_magan"]`: the joint embedding.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, _ = scm.datasets.simulate()
    >>> first, second = panel[::2, :9].copy(), panel[1::2, 2:].copy()
    >>> scm.tl.align(first, second)
    >>> scm.tl.combine(first, second).shape
    (2000, 12)
    """
    objects = {"adata_a": adata_a, "adata_b": adata_b}
    stored = load_same_fit(fit_key, **objects)
    partners = _partners(*stored)
    models = [one.own for one in partners]
    columns = _columns(models, genes)
    require_memory(4 * (adata_a.n_obs + adata_b.n_obs) * len(columns), "The combined object", "Name fewer `genes`.")

    measured, blocks = columns >= 0, []
    for side, (name, adata) in enumerate(objects.items()):
        require_text_names(adata, name)
        own, cells = measured[:, side], read_unchanged(adata, stored[side].own, fit_key, name)
        if not np.array_equal(cells.names, models[side].names):
            raise ValueError(f"The features of {name} changed between its two alignments. Align the two objects again.")
        values = _measured(cells, columns[own, side])
        blocks.append(np.empty((adata.n_obs, len(columns)), values.dtype))
        blocks[side][:, own] = values
        blocks[side][:, ~own] = predict(adata, cells, partners[side], columns[~own, 1 - side], name)

    combined = AnnData(np.vstack(blocks))
    combined.var = pd.DataFrame(measured, _feature_names(models, columns), ["measured_a", "measured_b"])
    combined.obs = _stacked_obs(adata_a, adata_b, f"{fit_key}_side")
    combined.obsm[f"X_{fit_key}"] = np.vstack(read_joint(fit_key, **objects))
    return combined


def _partners(a: Stored, b: Stored) -> list[Stored]:
    """Each object's side of the model that joins them. After `keep_space`, only the later object holds that model."""
    if b.partner == a.identity:
        return [b.opposite(), b]
    if a.partner == b.identity:
        return [a, a.opposite()]
    raise ValueError("adata_a and adata_b share an embedding, but were not aligned with each other. Align them first.")


def _columns(models: Sequence[SideModel], genes: str | Iterable[str] | None) -> np.ndarray:
    """One row for each column of the result: its position on each side, or -1 where it was not measured."""
    same = _same_measurements(*models)
    in_b, in_a = dict(same), {b: a for a, b in same}
    own_a, own_b = _chosen(models, genes)
    rows = [(a, in_b.get(a, -1)) for a in own_a] + [(in_a.get(b, -1), b) for b in own_b]
    return np.array(list(dict.fromkeys(rows)), np.int64).reshape(-1, 2)


def _chosen(models: Sequence[SideModel], genes: str | Iterable[str] | None) -> list[np.ndarray]:
    """Each side's features to show. Of two RNA sides, one is enough to have a gene."""
    if genes is None:
        return [model.shown for model in models]
    if not any(model.is_rna for model in models):
        raise ValueError("`genes` is for an RNA side, and both of these are panels. Leave it out.")
    wanted = [[genes] if isinstance(genes, str) else list(map(str, genes))] * 2
    if all(model.is_rna for model in models):
        a, b = (Features(model.var) for model in models)
        wanted = [[gene for gene in wanted[0] if x.find(gene) or not y.find(gene)] for x, y in ((a, b), (b, a))]
    return [find_features(x.var, names) if x.is_rna else x.shown for x, names in zip(models, wanted, strict=True)]


def _same_measurements(a: SideModel, b: SideModel) -> list[tuple[int, int]]:
    """Positions of the features that both sides measured. Of several antibodies for a target, the names must agree."""
    if a.is_rna != b.is_rna or a.units.scale != b.units.scale:
        return []
    if np.array_equal(a.names, b.names):
        return [(i, i) for i in range(len(a.names))]
    same = []
    for link in find_links(a.var, b.var, None):
        if len(link.a) == len(link.b) == 1:
            same.append((link.a[0], link.b[0]))
        else:
            in_a, in_b = {a.names[i]: i for i in link.a[::-1]}, {b.names[i]: i for i in link.b[::-1]}
            same += [(i, in_b[name]) for name, i in in_a.items() if name in in_b]
    return same


def _measured(cells: Cells, columns: np.ndarray) -> np.ndarray:
    if isinstance(cells.matrix, np.ndarray):  # float64 keeps its precision
        return cells.matrix[:, cells.features[columns]].astype(np.result_type(cells.matrix.dtype, np.float32))
    return cells.map(lambda raw: dense(raw[:, columns]), len(columns))


def _feature_names(models: Sequence[SideModel], columns: np.ndarray) -> pd.Index:
    """A's name if it has the feature, and otherwise B's."""
    named = [(str(models[0].names[a]), "a") if a >= 0 else (str(models[1].names[b]), "b") for a, b in columns]
    n_sides = Counter(name for name, _ in set(named))
    return pd.Index([f"{name}_{side}" if n_sides[name] > 1 else name for name, side in named], dtype=str)


def _stacked_obs(adata_a: AnnData, adata_b: AnnData, side_key: str) -> pd.DataFrame:
    """The columns of both, in types that can be saved."""
    tables = {}
    obs: pd.DataFrame
    for side, obs, start in (("a", adata_a.obs, 0), ("b", adata_b.obs, adata_a.n_obs)):
        tables[side] = AnnData(obs=obs.set_axis(pd.RangeIndex(start, start + len(obs)).astype(str)))
    obs = ad.concat(tables, join="outer", label=side_key).obs
    for key in obs.columns[obs.dtypes == np.dtype(object)]:
        obs[key] = obs[key].map(str, na_action="ignore").astype("category")
    names = adata_a.obs_names, adata_b.obs_names
    clash = bool(names[0].isin(names[1]).any())
    return obs.set_axis((names[0] + "-a" * clash).append(names[1] + "-b" * clash).rename(None))
