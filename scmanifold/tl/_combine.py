"""Two aligned objects as one."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from .._adata.memory import require_memory
from .._adata.store import read_field
from .._geometry.arrays import dense
from .._markers import find_features, find_links
from ._aligned import CALL, SideModel, Stored, load_same_fit, read_as_fitted
from ._translate import translated_values


def combine(
    adata_a: AnnData, adata_b: AnnData, *, genes: str | Iterable[str] | None = None, fit_key: str = "magan"
) -> AnnData:
    """Give every cell of both objects the features of both.

    A marker that two panels measured in the same units is one column. A protein and its gene stay apart; where their
    names are equal, they end in `_a` and `_b`.

    Parameters
    ----------
    adata_a, adata_b
        Two objects that were aligned with each other.
    genes
        The genes to take from an RNA side; by default the linked ones.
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
    stored, keys = _partners(objects, fit_key)
    models = [one.own for one in stored]
    columns = [_columns(model, genes) for model in models]
    in_a, in_b = _same_measurements(models, columns)
    only_b = np.setdiff1d(np.arange(len(columns[1])), in_b)
    n_a, width = len(columns[0]), len(columns[0]) + len(only_b)
    require_memory(4 * (adata_a.n_obs + adata_b.n_obs) * width, "The combined object", "Name fewer `genes`.")

    measured = [
        _measured(adata, model, own, name)
        for (name, adata), model, own in zip(objects.items(), models, columns, strict=True)
    ]
    b_as_a = np.array(translated_values(adata_b, stored[1], columns[0], keys[1], "adata_b"), np.result_type(*measured))
    b_as_a[:, in_a] = measured[1][:, in_b]
    a_as_b = np.asarray(translated_values(adata_a, stored[0], columns[1][only_b], keys[0], "adata_a"))
    combined = AnnData(np.block([[measured[0], a_as_b], [b_as_a, measured[1][:, only_b]]]))

    positions = np.arange(width)
    combined.var = pd.DataFrame(
        {"measured_a": positions < n_a, "measured_b": (positions >= n_a) | np.isin(positions, in_a)},
        index=_distinct(models[0].names[columns[0]], models[1].names[columns[1][only_b]], "_", each=True),
    )
    combined.obs = _stacked(adata_a.obs, adata_b.obs).set_axis(
        _distinct(adata_a.obs_names, adata_b.obs_names, "-", each=False)
    )
    combined.obs[f"{fit_key}_side"] = pd.Categorical.from_codes(
        np.repeat([0, 1], [adata_a.n_obs, adata_b.n_obs]), ["a", "b"]
    )
    combined.obsm[f"X_{fit_key}"] = np.vstack(
        [read_field(x, "obsm", f"X_{fit_key}", CALL, name) for name, x in objects.items()]
    )
    return combined


def _partners(objects: dict[str, AnnData], key: str) -> tuple[list[Stored], list[str | None]]:
    """Each object's side of one model, and the key of its stored translation if that is the model's.

    After `keep_space`, the model that joins the two is stored on the later object alone.
    """
    stored = load_same_fit(key, **objects)
    checksums = [adata.uns[key]["checksum"] for adata in objects.values()]
    if checksums[0] == checksums[1] and stored[0].side != stored[1].side:
        return stored, [key, key]
    for holder in (1, 0):
        model, guest = stored[holder], stored[1 - holder]
        if checksums[0] != checksums[1] and model.side == "b" and np.array_equal(model.other.names, guest.own.names):
            partner = Stored(model.alignment, "a", model.fit_id)
            return ([partner, model], [None, key]) if holder else ([model, partner], [key, None])
    raise ValueError("adata_a and adata_b share an embedding, but were not aligned with each other. Align them first.")


def _columns(model: SideModel, genes: str | Iterable[str] | None) -> np.ndarray:
    if genes is None or not model.is_rna:
        return model.shown
    return find_features(model.var, [genes] if isinstance(genes, str) else list(genes))


def _same_measurements(models: list[SideModel], columns: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Positions within `columns` of the features that both sides measured, in the same units."""
    a, b = models
    comparable = a.is_rna == b.is_rna and a.units.scale == b.units.scale
    links = find_links(a.var.iloc[columns[0]], b.var.iloc[columns[1]], None) if comparable else []
    return tuple(np.array([(link.a[0], link.b[0]) for link in links], np.int64).reshape(-1, 2).T)


def _measured(adata: AnnData, model: SideModel, columns: np.ndarray, name: str) -> np.ndarray:
    cells = read_as_fitted(adata, model, name)
    positions = cells.features[columns]
    if isinstance(cells.matrix, np.ndarray):  # float64 keeps its precision
        return cells.matrix[:, positions].astype(np.result_type(cells.matrix.dtype, np.float32))
    return cells.map(lambda raw: dense(raw[:, columns]), len(columns))


def _distinct(a: Iterable[str], b: Iterable[str], joiner: str, *, each: bool) -> pd.Index:
    """Both lists of names. The side is added to `each` name that is in both, or else to all if any is."""
    sides = pd.Index(a, dtype=object), pd.Index(b, dtype=object)
    names = []
    for own, other, letter in zip(sides, sides[::-1], "ab", strict=True):
        clash = own.isin(other)
        names.append(
            own.where(~clash if each else np.full(len(own), not clash.any()), own + joiner + letter)
            if clash.any()
            else own
        )
    return names[0].append(names[1])


def _stacked(a: pd.DataFrame, b: pd.DataFrame) -> pd.DataFrame:
    """Columns that one side lacks get missing values, in types that can be saved."""
    columns = {}
    for key in a.columns.union(b.columns, sort=False):
        parts = [frame[key].reset_index(drop=True) if key in frame else None for frame in (a, b)]
        present = [part for part in parts if part is not None]
        if len(present) == 1:
            own = (
                present[0].convert_dtypes(convert_floating=False, convert_string=False)
                if present[0].dtype.kind in "biu"
                else present[0]
            )
            column = own.set_axis(own.index + (0 if key in a else len(a))).reindex(range(len(a) + len(b)))
        else:
            column = pd.concat(
                [part.astype(object) if present[0].dtype != present[1].dtype else part for part in present],
                ignore_index=True,
            ).infer_objects()
        if column.dtype == object or isinstance(present[0].dtype, pd.CategoricalDtype):
            column = (column.map(str, na_action="ignore") if column.dtype == object else column).astype("category")
        columns[key] = column
    return pd.DataFrame(columns, index=range(len(a) + len(b)))
