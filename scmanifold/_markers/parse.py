"""From a channel or antibody name, however it is written, to its marker."""

import re
from functools import lru_cache

from .labels import is_technical, without_labels
from .table import Marker, key_of, markers_by_key, words_of

_LONGEST_NAME = 7  # words
_CD = re.compile(r"CD\d+[A-Z]{0,2}\d?")
# CD3/19/56 and CD16_56, but not the mass in CD45_89 or CD3_170, nor the clone in CD45_30-F11.
_CD_SHORTHAND = re.compile(
    r"CD\d+[a-z]?(?:(?:\s*[/+&,]\s*\d+[a-z]?(?![^\W_]))+|(?:[-_.][1-7]\d)+(?=\s|$))", re.IGNORECASE
)
_PHOSPHO_WORD = re.compile(r"PHOSPHO\w*|P[STY]\d{2,4}|P?(?:SER|THR|TYR)\d+")
_OTHER_FORM = {"CLEAVED", "ACTIVE", "ACTIVATED", "TETRAMER", "TET", "PBS57", "DEXTRAMER", "CAR", "NON", "NOT"}
_OTHER_PROTEIN = re.compile(r"L\d?|R[A-GO]?\d?|BP")  # its ligand, receptor, isoform or binding protein


def marker_of(name: str) -> str | None:
    """The usual name of the marker that `name` refers to, or None if the table does not settle it."""
    marker = read_marker(str(name))
    return marker.name if marker else None


@lru_cache(maxsize=4096)
def read_marker(name: str) -> Marker | None:
    """The marker in a name. Phosphorylated forms and mixtures of antibodies are markers without genes."""
    if is_technical(name):
        return None
    words = _bare_words(name)
    unmodified = [word for word in words if not _PHOSPHO_WORD.fullmatch(word)]
    marker = _search(unmodified)
    if marker is None and (target := _search(_without_p(unmodified))):
        written_as_phospho = unmodified[0] == "P" or re.search(r"(?<![^\W_])p[A-Z]", name)
        return Marker(f"p{target.name}", signalling=True) if target.signalling or written_as_phospho else None
    if marker and (marker.made_from or marker.signalling) and len(unmodified) < len(words):
        return Marker(f"p{marker.name}", signalling=True)
    return marker


@lru_cache(maxsize=4096)
def stem_of(name: str) -> str:
    """The key of a name less its labels; empty for a bare detector such as Dy161Di."""
    return key_of(_bare_words(name))


def _bare_words(name: str) -> list[str]:
    return words_of(_CD_SHORTHAND.sub(lambda found: re.sub(r"[-_./+&,]\s*", "/CD", found[0]), without_labels(name)))


def _without_p(words: list[str]) -> list[str]:
    return [word for word in (words[0][1:], *words[1:]) if word] if words and words[0][0] == "P" else []


def _search(words: list[str]) -> Marker | None:
    """The one marker that the words name. Unknown words are taken for clones, unless they could change the meaning."""
    found = _matches(words)
    if not found or _OTHER_FORM.intersection(words):
        return None
    start, stop, first = found[0]
    if start and not _CD.fullmatch(words[start]) and not all(map(str.isdigit, words[:start])):
        return None
    after = words[stop : found[1][0] if len(found) > 1 else None]
    subtype = len(after) == 1 and len(after[0]) == 1 and after[0].isalpha() and after[0] not in "AHW"
    if subtype or (after and _OTHER_PROTEIN.fullmatch(after[0])) or words[:start] == ["P"]:
        return None
    markers = list(dict.fromkeys(marker for *_, marker in found))
    if all(marker.made_from & first.made_from for marker in markers[1:]):
        # In "CD45 (B220)" the isoform is meant.
        return next((marker for marker in markers if not (marker.human or marker.mouse)), first)
    return Marker("+".join(sorted(marker.name for marker in markers)))


def _matches(words: list[str]) -> list[tuple[int, int, Marker]]:
    """Runs of whole words that name a marker, longest first, from left to right."""
    found: list[tuple[int, int, Marker]] = []
    table, start = markers_by_key(), 0
    while start < len(words):
        for stop in range(min(len(words), start + _LONGEST_NAME), start, -1):
            key = key_of(words[start:stop])
            # A CD number that the table lacks still makes a mixture of "CD3/CD999".
            if marker := table.get(key) or (Marker(key) if found and _CD.fullmatch(key) else None):
                found.append((start, stop, marker))
                break
        start = stop
    return found
