"""Which names describe the features of an object, and whether they are genes."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .labels import ALSO_GENES, is_technical
from .parse import read_marker, stem_of
from .table import known_genes

_ENSEMBL = r"ENS[A-Z]{0,4}G\d{6,}(?:\.\d+)?"
_GENOME = r"(?:GRC[hm]\d+|hg\d\d|mm\d\d?|human|mouse|rna|gex|mod\d)[-_:.]+"
_IS_ENSEMBL = re.compile(_ENSEMBL)
_AROUND_SYMBOL = re.compile(rf"^(?:{_GENOME}|{_ENSEMBL}[-_:| ]+)|[-_:.( ]+{_ENSEMBL}[).]?$|\|.*", re.IGNORECASE)
_SYMBOL = re.compile(r"(?:[A-Z][A-Z\d]+|[A-Z][a-z\d]+|[a-z][a-z\d]+|C\d+orf\d+|\d\w+Rik)(?:[-.][A-Za-z\d]+)*")
_SYMBOL_COLUMN = re.compile(r"symbol|^(?:external.?)?(?:gene|feature)s?(?:.?(?:short.?)?names?)?$|^names?$", re.I)
_MARKER_COLUMN = re.compile(r"(?:marker|antigen|antibody|target)s?(?:.?names?)?|\$?PnS|desc(?:ription)?", re.I)
_SAMPLE_SIZE = 64
_LARGEST_PANEL = 400
_GENES_PER_ANTIBODY = 8  # a few real genes are spelled like markers
_NUMBERING = "0123456789_-. "
_MEANINGFUL_PREFIX = re.compile(r".*(?:CD|ENS[A-Z]{0,4}G)|CX?CR|IL", re.IGNORECASE)


def feature_names(var: pd.DataFrame) -> np.ndarray:
    """The most meaningful name of each feature: symbols for Ensembl ids, markers for channels, or else `var_names`."""
    return np.array(name_list(var), dtype=str)


def name_list(var: pd.DataFrame) -> list[str]:
    """`feature_names` as a list, which is quicker to search."""
    index = index_list(var)
    if var.columns.empty:
        return index
    are_ids = is_ensembl(index) or is_anonymous(index)
    for column in var.columns:
        symbols = are_ids and _SYMBOL_COLUMN.search(str(column))
        if not (symbols or _MARKER_COLUMN.fullmatch(str(column))):
            continue
        values = var[column].tolist()
        names = [new if isinstance(new, str) and new.strip() else old for new, old in zip(values, index, strict=True)]
        if names != index and (not is_ensembl(names) if symbols else _says_more(names, index)):
            return names
    return index


def index_list(var: pd.DataFrame) -> list[str]:
    """`var_names` as a list of text."""
    return list(map(str, var.index.tolist()))


def is_ensembl(names: Sequence[str]) -> bool:
    """Whether most names are Ensembl gene ids."""
    sample = _sample(names)
    return 2 * sum(bool(_IS_ENSEMBL.fullmatch(name)) for name in sample) > len(sample)


def is_anonymous(names: Sequence[str] | np.ndarray) -> bool:
    """Whether the names only number the features, as in 0, 1, 2 or gene_1, gene_2."""
    return _filler(names) is not None and len({str(name).rstrip(_NUMBERING) for name in names}) == 1


def is_genes(names: Sequence[str] | np.ndarray) -> bool:
    """Whether the names are those of genes, rather than of an antibody panel or of anonymous features."""
    many = len(names) > _LARGEST_PANEL
    filler = _filler(names)
    if filler is not None:
        named = [name for name in map(str, names) if name.rstrip(_NUMBERING) != filler]
        return bool(named) and _vote_for_genes(_sample(named), head_start=many or filler.lower() == "gene")
    sample = gene_symbols(_sample(names))
    if is_ensembl(sample):
        return True
    if many:
        return 4 * len({name.rstrip(_NUMBERING) for name in sample if _SYMBOL.fullmatch(name)}) > len(sample)
    return _vote_for_genes(sample, head_start=False)


def _filler(names: Sequence[str] | np.ndarray) -> str | None:
    """The prefix that most names share, if they differ only in a number."""
    sample = _sample(names)
    stems = Counter(name.rstrip(_NUMBERING) for name in sample if name[-1:].isdigit())
    for stem, count in stems.most_common(1):
        if 2 * count > len(sample) and not _MEANINGFUL_PREFIX.fullmatch(stem):
            return stem
    return None


def _vote_for_genes(names: list[str], *, head_start: bool) -> bool:
    """Names such as CD4 fit both sides, so the others decide: MS4A1 is a gene, CD20 and CD4_PE are antibodies."""
    genes, antibodies, known = int(head_start), 0, 0
    for name in names:
        marker = read_marker(name)
        if _SYMBOL.fullmatch(name) and name.upper().replace(".", "-") in known_genes():
            known += 1
            genes += marker is None or stem_of(marker.name) != stem_of(name)
        elif marker:
            antibodies += not marker.signalling
        elif (is_technical(name) or not stem_of(name)) and not ALSO_GENES.fullmatch(name):
            antibodies += 1
        else:
            genes += bool(_SYMBOL.fullmatch(name))
    return genes > _GENES_PER_ANTIBODY * antibodies and (known > 0 or genes > _SAMPLE_SIZE // 2)


def gene_symbols(names: list[str]) -> list[str]:
    """The names less any genome prefix or attached Ensembl id."""
    if any(map(_AROUND_SYMBOL.search, _sample(names))):
        return [_AROUND_SYMBOL.sub("", name) for name in names]
    return names


def is_mouse(symbols: list[str]) -> bool:
    """Whether the symbols are in title case, or include the mouse's MHC in capitals."""
    sample = _sample(symbols)
    return 2 * sum(name[:1].isupper() and not name.isupper() for name in sample) > len(sample) or "H2-K1" in symbols


def _sample(names: Sequence[str] | np.ndarray) -> list[str]:
    return [str(name) for name in names[:: len(names) // _SAMPLE_SIZE or 1]]


def _says_more(names: list[str], index: list[str]) -> bool:
    """Whether a column names more markers than the index does, or fills in its bare detectors."""

    def score(candidates: list[str]) -> int:
        return sum((read_marker(name) is not None) + bool(stem_of(name)) for name in _sample(candidates))

    return score(names) > score(index) and not is_genes(index)
