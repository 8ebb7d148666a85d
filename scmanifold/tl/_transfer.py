"""Carrying labels across an alignment."""

from functools import partial

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from .._adata.annotations import read_groups, real_cells
from .._adata.matrix import map_rows
from .._adata.store import read_field
from .._adata.write import write_results
from .._magan.voting import choose_voters
from .._training.device import pick_device
from ._aligned import CALL, Stored, load_same_fit, read_joint


def transfer_labels(
    source: AnnData, target: AnnData, key: str, *, fit_key: str = "magan", device: str | torch.device | None = None
) -> None:
    """Label the target's cells by the vote of their neighbours among the source's.

    Parameters
    ----------
    source, target
        Objects in the same embedding.
    key
        The column of `source.obs` to transfer. Cells may have no label.
    fit_key
        The `key_added` of the alignment.
    device
        A torch device; by default a GPU when there is one.

    Returns
    -------
    Nothing. `target` gains these fields:

    - `obs[key + "_transferred"]`: the label, or NaN where the cell has no counterpart among the labelled cells.
    - `obs[key + "_probability"]`: the chance that the leading label is right.
    - `uns[key + "_transferred_colors"]`: the source's colours, if it has them.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate()
    >>> cytof, rna = panel[::2].copy(), rna[1::2].copy()
    >>> scm.tl.align(cytof, rna)
    >>> scm.tl.transfer_labels(rna, cytof, "cell_type")
    >>> sure = cytof[cytof.obs["cell_type_probability"] > 0.9]
    """
    labels, probability = vote(source, target, key, fit_key, device)
    fields = {f"{key}_transferred": labels, f"{key}_probability": probability}
    write_results((target, {"obs": fields, "uns": {f"{key}_transferred_colors": _colors(source, key, labels)}}))


def vote(
    source: AnnData, target: AnnData, key: str, fit_key: str, device: str | torch.device | None
) -> tuple[pd.Categorical, np.ndarray]:
    """Each target cell's label and its probability."""
    known, points = read_joint(fit_key, source=source, target=target)
    labels, rows = read_groups(source, key, "key", "source"), real_cells(source)
    codes = labels.codes[rows].astype(np.int64)
    if not (codes >= 0).any():
        raise ValueError(f"source.obs[{key!r}] has no label on any measured cell.")
    device, (giver, taker) = pick_device(device), load_same_fit(fit_key, source=source, target=target)
    giving = _support_towards(taker, giver, known, _support(source, fit_key, "source"), device)
    taking = _support_towards(giver, taker, points, _support(target, fit_key, "target"), device)
    voters = choose_voters(known[rows], codes, giving[rows], np.random.default_rng(0))
    voted, probability = map_rows(points, partial(voters, device=device), 2, taking[:, None]).T
    return pd.Categorical.from_codes(voted.astype(np.int64), dtype=labels.dtype), probability.copy()


def _support_towards(
    other: Stored, own: Stored, points: np.ndarray, support: np.ndarray, device: torch.device
) -> np.ndarray:
    """A cell's `support` is towards the object that it was aligned with, which after `keep_space` may not be `other`.

    `other`'s own fit then says which parts of the embedding it reaches.
    """
    if other.identity in (own.partner, own.identity) or other.other.coverage is None:
        return support
    reached = other.other.coverage(points, device)
    return reached * (support > 0) if other.partner == own.identity else np.minimum(support, reached)


def _support(adata: AnnData, key: str, name: str) -> np.ndarray:
    return np.nan_to_num(read_field(adata, "obs", f"{key}_support", CALL, name).to_numpy(np.float32))


def _colors(source: AnnData, key: str, labels: pd.Categorical) -> np.ndarray | None:
    categories, colors = pd.Categorical(source.obs[key]).categories, source.uns.get(f"{key}_colors", [])
    return np.asarray(colors)[categories.get_indexer(labels.categories)] if len(colors) >= len(categories) else None
