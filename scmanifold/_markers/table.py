"""The marker table in `markers.txt`, and the spelling-blind key that it is searched by."""

import re
import unicodedata
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

_GREEK = str.maketrans(
    {
        unicodedata.lookup(f"GREEK SMALL LETTER {letter}"): letter[0]
        for letter in ("ALPHA", "BETA", "GAMMA", "DELTA", "EPSILON", "ZETA", "KAPPA", "LAMDA")
    }
)
_SPELLED_OUT = re.compile("ALPHA|BETA|GAMMA|DELTA|EPSILON|ZETA|LIGAND|RECEPTOR")
_WORD = re.compile(r"[^\W_]+")
_BETWEEN_DIGITS = re.compile(r"(?<=\d) (?=\d)")


@dataclass(frozen=True)
class Marker:
    """What an antibody binds. `human` and `mouse` are the genes that track it, in upper case."""

    name: str
    human: tuple[str, ...] = ()
    mouse: tuple[str, ...] = ()
    made_from: frozenset[str] = frozenset()
    signalling: bool = False


def words_of(text: str) -> list[str]:
    """Upper-case words, with Greek letters, 'ligand' and 'receptor' cut to their initials."""
    plain = unicodedata.normalize("NFKC", text).lower().translate(_GREEK).upper()
    return _WORD.findall(_SPELLED_OUT.sub(lambda word: word[0][0], plain))


def key_of(words: list[str]) -> str:
    """Join words, but keep digits apart: CD3.1 is a second CD3 antibody, not CD31."""
    return _BETWEEN_DIGITS.sub(".", " ".join(words)).replace(" ", "")


def _read_row(line: str) -> tuple[list[str], Marker]:
    names, *columns = (column.split() for column in line.split("|"))
    genes = [[gene.upper() for gene in column if gene not in "-~"] for column in columns or [names]]
    human, mouse = (tuple(gene for gene in column if gene[0] != "!") for column in (genes[0], genes[-1]))
    made_from = frozenset(gene.lstrip("!") for column in genes for gene in column)
    return names, Marker(names[0], human, mouse, made_from, signalling=columns == [["~"]])


@cache
def rows() -> list[tuple[list[str], Marker]]:
    """Each marker of the table, with all its names."""
    lines = files(__package__).joinpath("markers.txt").read_text(encoding="utf-8").splitlines()
    return [_read_row(line) for line in lines if line and not line.startswith("#")]


@cache
def markers_by_key() -> dict[str, Marker]:
    """Markers by their names and, where one marker is plainly meant, by their genes."""
    by_key = {key_of(words_of(name)): marker for names, marker in rows() for name in names}
    for _, marker in sorted(rows(), key=lambda row: len(row[1].human or row[1].mouse)):
        genes = marker.human or marker.mouse
        for gene in (*genes, *marker.mouse) if len(genes) == 1 else genes[:1]:
            by_key.setdefault(key_of(words_of(gene)), marker)
    return by_key


@cache
def known_genes() -> frozenset[str]:
    """Every gene symbol in the table, in upper case."""
    return frozenset().union(*(marker.made_from for _, marker in rows()))
