"""Finding the features of one object by the names that people type."""

from collections.abc import Iterable
from difflib import get_close_matches
from functools import cached_property

import numpy as np
import pandas as pd

from .channels import technical_mask
from .features import gene_symbols, index_list, is_anonymous, is_genes, is_mouse, name_list
from .parse import marker_of, read_marker, stem_of

Positions = tuple[int, ...]

# Antibodies that panels use interchangeably.
_SAME_TARGET = {
    "CD3e": "CD3",
    "CD8a": "CD8",
    "CD16a": "CD16",
    "CD235ab": "CD235a",
    "CD90.2": "CD90",
    "MHC-II": "HLA-DR",
}
# Shorter names that the table lacks, such as TF or CAT, too often spell an unrelated gene.
_SHORTEST_SYMBOL = 4


def positions_by_key(keys: list[str]) -> dict[str, Positions]:
    """The positions of each distinct key, in order of first appearance."""
    positions: dict[str, Positions] = dict(zip(keys, zip(range(len(keys))), strict=True))
    if len(positions) < len(keys):
        earlier: dict[str, list[int]] = {}
        for position, key in enumerate(keys):
            if positions[key][0] != position:
                earlier.setdefault(key, []).append(position)
        positions.update({key: (*found, *positions[key]) for key, found in earlier.items()})
    return positions


def target_of(name: str) -> str:
    """A key that two panels' names for one antibody share."""
    marker = marker_of(name)
    return _SAME_TARGET.get(marker, marker) if marker else stem_of(name) or name


def _gene_key(symbol: str) -> str:
    return symbol.upper().replace(".", "-")


class Features:
    """The features of one object, searchable by `var_name`, symbol or marker."""

    def __init__(self, var: pd.DataFrame) -> None:
        self.index = index_list(var)
        self.names = self.index if var.columns.empty else name_list(var)
        self.are_genes = is_genes(self.names)
        self.are_anonymous = is_anonymous(self.names)

    @cached_property
    def symbols(self) -> list[str]:
        return gene_symbols(self.names)

    @cached_property
    def by_index(self) -> dict[str, Positions]:
        return positions_by_key(self.index)

    @cached_property
    def by_key(self) -> dict[str, Positions]:
        """Genes by symbol, antibodies by target, and anonymous features by name."""
        if self.are_genes:
            return positions_by_key(list(map(_gene_key, self.symbols)))
        return positions_by_key(self.names if self.are_anonymous else list(map(target_of, self.names)))

    @cached_property
    def technical(self) -> set[int]:
        if self.are_genes or self.are_anonymous:
            return set()
        return set(np.flatnonzero(technical_mask(self.names)).tolist())

    @cached_property
    def _are_mouse(self) -> bool:
        return is_mouse(self.symbols)

    def find(self, name: str) -> Positions:
        """The features that a typed name means: a `var_name`, or else a symbol or marker in any case."""
        if exact := self.by_index.get(name):
            return exact
        if self.are_genes:
            return self.by_key.get(_gene_key(gene_symbols([name])[0])) or self.genes_of(name)
        spelled = tuple(i for i, own in enumerate(self.names) if own.casefold() == name.casefold())
        return spelled or (() if self.are_anonymous else self.by_key.get(target_of(name), ()))

    def genes_of(self, antibody: str) -> Positions:
        """The genes that track an antibody's target."""
        if marker := read_marker(antibody):
            genes = marker.mouse if self._are_mouse else marker.human
        else:
            stem = stem_of(antibody)
            genes = (stem, antibody) if len(stem) >= _SHORTEST_SYMBOL else ()
        return tuple(sorted({position for gene in genes for position in self.by_key.get(_gene_key(gene), ())}))

    def nearest(self, name: str) -> str:
        """The names most like `name`, as a list for an error message."""
        shown = self.symbols if self.are_genes else [marker_of(own) or own for own in self.names]
        own_names = {key.upper(): own for key, own in zip(shown, self.names, strict=True)}
        close = get_close_matches(name.upper(), own_names, n=4, cutoff=0.5) or list(own_names)[:4]
        return ", ".join(repr(own_names[key]) for key in close)


def find_features(var: pd.DataFrame, names: str | Iterable[str]) -> np.ndarray:
    """One position for each name: its `var_name` (the first, if repeated), or else its symbol or marker in any case."""
    features, positions = Features(var), []
    for name in [names] if isinstance(names, str) else map(str, names):
        found = features.find(name)
        if not found:
            raise ValueError(f"No feature is called {name!r}. The nearest names are {features.nearest(name)}.")
        if len({features.names[position] for position in found}) > 1:
            options = ", ".join(repr(features.index[position]) for position in found)
            raise ValueError(f"{name!r} could mean any of the features {options}. Name the ones that you want.")
        positions.append(found[0])
    return np.array(positions, dtype=np.intp)
