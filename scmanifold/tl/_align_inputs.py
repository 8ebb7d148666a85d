"""Reading and checking what `align` is given."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch
from anndata import AnnData

from .._adata.annotations import find_cells, read_batches, read_fit_rows, read_groups, some
from .._adata.cells import Cells, read_cells, read_representation, require_anndata
from .._adata.events import suspect_events
from .._adata.scales import MAX_PANEL
from .._markers import Link, feature_names, find_features, find_links, is_genes
from .._markers.links import Shared

type PerSide = str | tuple[str | None, str | None] | None

MIN_CELLS = 20
NAMES = ("adata_a", "adata_b")


@dataclass(frozen=True)
class Input:
    adata: AnnData
    cells: Cells
    representation: Cells | None
    rows: np.ndarray  # the cells to fit on
    batches: pd.Categorical
    is_rna: bool
    options: dict[str, Any]

    @property
    def only_rep(self) -> bool:
        """Whether the representation stands in for a missing X."""
        return self.cells is self.representation


def read_inputs(objects: Sequence[AnnData], **options: Any) -> list[Input]:
    """`options` hold one value for both sides, or a pair."""
    for adata, name in zip(objects, NAMES, strict=True):
        require_anndata(adata, name)
    if objects[0] is objects[1]:
        raise ValueError("adata_a and adata_b are the same object. Pass two objects, one for each experiment.")
    both = {option: for_each_side(value, option) for option, value in options.items()}
    try:
        return [_read_input(objects[s], NAMES[s], {option: pair[s] for option, pair in both.items()}) for s in (0, 1)]
    except KeyError as error:
        raise KeyError(f"{error.args[0]} For one side alone, give a pair such as (None, 'name').") from error


def require_inputs_kept(inputs: Sequence[Input], key: str) -> None:
    for side, name in zip(inputs, NAMES, strict=True):
        if side.options["layer"] == key or side.options["use_rep"] in (f"X_{key}", f"{key}_translated"):
            raise ValueError(f"The results would replace the values of {name} that are read. Set another `key_added`.")


def for_each_side(value: Any, option: str) -> tuple[Any, Any]:
    if not isinstance(value, tuple | list):
        return value, value
    if len(value) != 2:
        raise ValueError(f"{option} must be one value for both objects, or a pair (a, b), not {value!r}.")
    return value[0], value[1]


def _read_input(adata: AnnData, name: str, options: dict[str, Any]) -> Input:
    representation = read_representation(adata, options["use_rep"], name)
    if representation is not None and adata.X is None and options["layer"] is None:
        cells = representation = read_cells(adata, use_rep=options["use_rep"], name=name, min_cells=MIN_CELLS)
    else:
        cells = read_cells(adata, layer=options["layer"], scale=options["scale"], name=name, min_cells=MIN_CELLS)
    rows = read_fit_rows(adata, options["fit_on"], MIN_CELLS, name)
    live = rows[~suspect_events(adata, cells)[rows]]
    is_rna = cells.units.scale == "counts" or len(cells.names) > MAX_PANEL or is_genes(feature_names(cells.var))
    batches = read_batches(adata, options["batch_key"], name)
    return Input(adata, cells, representation, live if len(live) >= MIN_CELLS else rows, batches, is_rna, options)


def find_pairs(objects: Sequence[AnnData], pairs: Iterable[tuple[str, str]] | None) -> np.ndarray:
    """Pairs by sides, as rows. A mapping or a table of two columns will do for a list."""
    if isinstance(pairs, pd.DataFrame):
        pairs = pairs.to_numpy().tolist()
    listed = [] if pairs is None else list(pairs.items() if isinstance(pairs, Mapping | pd.Series) else pairs)
    if not listed:
        return np.empty((0, 2), np.int64)
    if any(isinstance(pair, str) or np.size(pair) != 2 for pair in listed):
        raise ValueError("pairs must be a list of (cell in adata_a, cell in adata_b), even for one pair.")
    columns = []
    for adata, cells, name in zip(objects, zip(*listed, strict=True), NAMES, strict=True):
        rows = find_cells(adata, cells, "pairs", name)
        if (repeated := pd.Index(rows).duplicated()).any():
            raise ValueError(f"pairs names a cell of {name} twice: {some(np.array(cells)[repeated])}. Give each once.")
        columns.append(rows)
    return np.column_stack(columns)


def read_pairs(inputs: Sequence[Input], pairs: Iterable[tuple[str, str]] | None) -> np.ndarray:
    """As `find_pairs`, for pairs that are to guide a fit."""
    found = find_pairs([side.adata for side in inputs], pairs)
    for side, rows, name in zip(inputs, found.T, NAMES, strict=True):
        if len(unused := rows[~np.isin(rows, side.rows)]):
            raise ValueError(
                f"pairs names cells of {name} that take no part in the fit, being generated, not live or outside "
                f"`fit_on`: {some(side.adata.obs_names[unused])}. Leave them out."
            )
    return found


def read_labels(inputs: Sequence[Input], labels_key: PerSide) -> list[np.ndarray]:
    if labels_key is None:
        return [np.full(side.adata.n_obs, -1) for side in inputs]
    keys = for_each_side(labels_key, "labels_key")
    groups = [read_groups(inputs[s].adata, keys[s], "labels_key", NAMES[s]) for s in (0, 1)]
    return shared_label_codes(groups, "labels_key", NAMES)


def shared_label_codes(groups: Sequence[pd.Categorical], option: str, names: Sequence[str]) -> list[np.ndarray]:
    """Codes of the labels that both sides use; -1 for other labels and for none."""
    texts = [pd.Index([_label_text(label) for label in group.categories]) for group in groups]
    common = texts[0].unique().intersection(texts[1].unique())
    if common.empty:
        raise ValueError(
            f"{option}: no label is on both sides. {names[0]} has {some(groups[0].categories)} and {names[1]} has "
            f"{some(groups[1].categories)}. Give the same populations the same names."
        )
    return [np.append(common.get_indexer(text), -1)[group.codes] for text, group in zip(texts, groups, strict=True)]


def _label_text(label: object) -> str:
    """A column of whole numbers becomes floats when it has a missing value."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label).strip().casefold()


def warn_of_few_links(inputs: Sequence[Input], links: list[Link], n_pairs: int, shared: Shared) -> None:
    used = {position for link in links for position in link.a}
    possible = [] if shared is None else find_links(inputs[0].cells.var, inputs[1].cells.var, None)
    others = [link.name for link in possible if not used.intersection(link.a)]
    advice = f"These could be linked too: {some(others, 40)}." if others else "Add `pairs` or `labels_key` if you can."
    given = [f"{len(links)} link{'s' * (len(links) > 1)} ({some(link.name for link in links)})"] * bool(links)
    given += [f"{n_pairs} pair{'s' * (n_pairs > 1)}"] * bool(n_pairs)
    warnings.warn(
        f"Only {' and '.join(given)} can say little about which cells correspond: populations that they do not tell "
        f"apart are matched by structure alone. {advice}",
        stacklevel=3,
    )


class Features(dict):
    """What a user's loss is given for one side: `features[name]` is a tensor of that feature's transformed values."""

    def __init__(self, positions: dict[str, int], columns: torch.Tensor | None) -> None:
        self.positions, self.columns = positions, columns

    def __missing__(self, name: str) -> torch.Tensor:
        if self.columns is None:  # a trial call, to learn which features the loss reads
            self.positions.setdefault(name, len(self.positions))
            return torch.ones(2)
        return self.columns[..., self.positions[name]]


def read_loss(inputs: Sequence[Input], loss: Callable | None) -> tuple[Callable | None, list[np.ndarray]]:
    """The loss as a function of two blocks of columns, and those columns' positions on each side."""
    if loss is None:
        return None, [np.empty(0, np.int64)] * 2
    asked: list[dict[str, int]] = [{}, {}]
    trial = loss(Features(asked[0], None), Features(asked[1], None)) if callable(loss) else None
    if not isinstance(trial, torch.Tensor) or trial.shape != (2,) or not all(asked):
        raise TypeError(
            "correspondence must be a function of (a, b) that reads features of both by name and returns one loss for "
            "each pairing, without summing, such as `lambda a, b: (a['CD8'] - b['CD8A']) ** 2`."
        )

    def on_columns(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        values = loss(Features(asked[0], a), Features(asked[1], b))
        if not values.isfinite().all():
            raise FloatingPointError(
                "The `correspondence` function gave a loss that is not finite. Nothing was written."
            )
        return values

    return on_columns, [find_features(side.cells.var, list(names)) for side, names in zip(inputs, asked, strict=True)]
