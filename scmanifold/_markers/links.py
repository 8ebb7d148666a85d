"""Links: features of two objects that measure the same thing."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from .features import is_ensembl
from .lineages import lineage_features
from .lookup import Features, Positions, positions_by_key, target_of
from .parse import marker_of, read_marker

type Names = str | Iterable[str]
type Shared = Names | Mapping[str, Names] | pd.DataFrame | None


@dataclass(frozen=True, slots=True)
class Link:
    """Columns of A and of B that rise together, or with a `sign` of -1 move oppositely."""

    name: str
    a: tuple[int, ...]
    b: tuple[int, ...]
    sign: float = 1.0
    lineage: bool = field(default=False, compare=False)  # both ends are markers that tell lineages apart


def find_links(var_a: pd.DataFrame, var_b: pd.DataFrame, shared: Shared) -> list[Link]:
    """The links that `shared` asks for: all (None), some by name, or those that a mapping or a table spells out."""
    a, b = Features(var_a), Features(var_b)
    links, in_a, in_b = _asked_links(a, b, shared), lineage_features(a), lineage_features(b)
    return [
        replace(x, lineage=True) if x.sign > 0 and in_a.intersection(x.a) and in_b.intersection(x.b) else x
        for x in links
    ]


def _asked_links(a: Features, b: Features, shared: Shared) -> list[Link]:
    if shared is None:
        return _all_links(a, b)
    if isinstance(shared, pd.DataFrame):
        return _table_links(a, b, shared)
    if isinstance(shared, Mapping):
        return [_given_link(a, b, str(name), _as_list(others)) for name, others in shared.items()]
    links = [_named_link(a, b, name) for name in _as_list(shared)]
    return list({(link.a, link.b): link for link in links}.values())


def _as_list(names: object) -> list[str]:
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in listed:
        if not isinstance(name, str):
            raise TypeError(
                f"`shared` holds {name!r}, which is not a name. Give a list of names, such as ['CD3', 'CD4'], "
                "or a mapping from features of A to features of B, such as {'CD20': 'MS4A1'}."
            )
    return list(map(str, listed))


def _all_links(a: Features, b: Features) -> list[Link]:
    if a.are_genes and b.are_genes:
        by_id = is_ensembl(a.index) and is_ensembl(b.index)
        in_a, in_b = (_by_id(side) if by_id else side.by_key for side in (a, b))
        return [Link(a.symbols[own[0]], own, in_b[key]) for key, own in in_a.items() if key in in_b]
    if a.are_genes:
        return [Link(link.name, link.b, link.a) for link in _all_links(b, a)]
    if b.are_genes:
        links = [_to_genes(a, own, b) for own in a.by_key.values() if own[0] not in a.technical]
        return [link for link in links if link.b]
    if a.are_anonymous and a.names[0].isdigit() and set(a.names) != set(b.names):
        return []  # Column numbers of two different tables say nothing.
    if a.are_anonymous != b.are_anonymous:
        in_a, in_b = positions_by_key(a.names), positions_by_key(b.names)
    else:
        in_a, in_b = a.by_key, b.by_key
    return [
        link
        for key, own in in_a.items()
        if key in in_b and own[0] not in a.technical and in_b[key][0] not in b.technical
        for link in _panel_links(a, own, b, in_b[key])
    ]


def _by_id(side: Features) -> dict[str, Positions]:
    return positions_by_key([name.partition(".")[0] for name in side.index])


def _link_name(side: Features, own: Positions) -> str:
    name = side.names[own[0]]
    return name if side.are_anonymous else marker_of(name) or name


def _to_genes(panel: Features, own: Positions, rna: Features) -> Link:
    genes = {gene for position in own for gene in rna.genes_of(panel.names[position])}
    return Link(_link_name(panel, own), own, tuple(sorted(genes)))


def _panel_links(a: Features, in_a: Positions, b: Features, in_b: Positions) -> list[Link]:
    """One link for a target, or one for each of its antibodies when both panels have the same ones."""
    names_a, names_b = {a.names[i]: i for i in in_a}, {b.names[i]: i for i in in_b}
    if 1 < len(in_a) == len(names_a) == len(in_b) and names_a.keys() == names_b.keys():
        return [Link(name, (i,), (names_b[name],)) for name, i in names_a.items()]
    return [Link(_link_name(a, in_a), in_a, in_b)]


def _named_link(a: Features, b: Features, name: str) -> Link:
    # A var_name such as Er170Di or an Ensembl id means something to the other side only as a marker or symbol.
    meaning = next((side.names[side.by_index[name][0]] for side in (a, b) if name in side.by_index), name)
    in_a, in_b = (_named(side, name) or _named(side, meaning) for side in (a, b))
    # The antibody decides on the genes: a gene that is merely spelled like it is not taken.
    if in_a and b.are_genes and not a.are_genes:
        in_b = _to_genes(a, in_a, b).b
    if in_b and a.are_genes and not b.are_genes:
        in_a = _to_genes(b, in_b, a).b
    if not (in_a and in_b):
        raise _unresolved(a, b, name, in_a=bool(in_a), in_b=bool(in_b))
    panel, own = (b, in_b) if a.are_genes else (a, in_a)
    return Link(meaning if panel.are_genes else _link_name(panel, own), in_a, in_b)


def _named(side: Features, name: str) -> Positions:
    """As `Features.find`, but a marker's usual name takes in every antibody for it."""
    if not side.are_genes and marker_of(name) == name:
        return side.by_key.get(target_of(name)) or side.find(name)
    return side.find(name)


def _given_link(a: Features, b: Features, name: str, others: list[str], sign: float = 1.0) -> Link:
    if not others:
        raise ValueError(f"`shared` maps {name!r} to nothing. Name a feature of B, or leave the entry out.")
    in_a = a.find(name)
    if not in_a:
        raise _unresolved(a, b, name, in_a=False, in_b=True)
    in_b: set[int] = set()
    for other in others:
        if not (found := b.find(other)):
            raise _unresolved(a, b, other, in_a=True, in_b=False)
        in_b.update(found)
    return Link(name, in_a, tuple(sorted(in_b)), sign)


def _table_links(a: Features, b: Features, table: pd.DataFrame) -> list[Link]:
    if not {"a", "b"} <= set(table.columns):
        raise ValueError(
            f"A `shared` table needs the columns 'a' and 'b', and may have 'sign'; this one has {list(table.columns)}."
        )
    signs = table["sign"].tolist() if "sign" in table else [1] * len(table)
    if wrong := [sign for sign in signs if pd.isna(sign) or sign not in (1, -1)]:
        raise ValueError(f"The column 'sign' of `shared` holds {wrong[0]!r}. Use 1, or -1 for opposite features.")
    return [
        _given_link(a, b, str(name), _as_list(others), float(sign))
        for name, others, sign in zip(table["a"], table["b"], signs, strict=True)
    ]


def _unresolved(a: Features, b: Features, name: str, *, in_a: bool, in_b: bool) -> ValueError:
    missing = [(label, side) for label, side, found in (("A", a, in_a), ("B", b, in_b)) if not found]
    marker = read_marker(name)
    advice = "Correct the name, leave it out, or map features of A to features of B, as in shared={'CD20': 'MS4A1'}."
    if any(is_ensembl(side.names) for _, side in missing):
        advice = "The genes have only Ensembl ids: put their symbols in var['symbol']."
    elif marker and any(side.are_genes for _, side in missing):
        genes = ", ".join(marker.human or marker.mouse)
        why = f"{marker.name} is linked through {genes}" if genes else f"No one transcript tracks {marker.name}"
        advice = f"{why}. {advice}"
    return ValueError(
        f"`shared` names {name!r}, which matches no feature of {' or '.join(label for label, _ in missing)}. "
        f"The nearest names are {a.nearest(name)} in A, and {b.nearest(name)} in B. {advice}"
    )
