"""What instruments and kits add to a name, and the names of channels that measure no biology."""

import re


def _words(*patterns: str) -> re.Pattern[str]:
    """Match any of the patterns as whole words; an underscore separates words."""
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(patterns)})(?![^\W_])", re.IGNORECASE)


_GAP = "[-_ ./]?"
_ELEMENT = "(?:Y|Rh|Pd|Ag|In|Sn|Te|I|Xe|Cs|Ba|La|Ce|Pr|Nd|Sm|Eu|Gd|Tb|Dy|Ho|Er|Tm|Yb|Lu|Ta|Os|Ir|Pt|Au|Pb|Bi)"
_MASS = r"(?:89|1\d\d|20\d)"
_DYES = (
    rf"(?:PE|APC|PerCP)?Cy[357](?:\.?5)?|(?:PE|APC){_GAP}(?:TR|H7|TxRed)|FITC|PE|APC|PerCP|ECD|PC[57](?:\.?5)?",
    rf"AmCyan|Biotin|Texas{_GAP}Red|(?:Pac(?:ific)?|Krome){_GAP}(?:Blue?|Orange)|Vio(?:Blue|Green)",
    rf"(?:BU?V|BB|R[BY]|A[FX]|Alexa(?:{_GAP}Fluor)?|eF(?:luor)?|Q(?:dot|D)|CF|SB|Vio|Fire|Dazzle){_GAP}[3-8]\d\d",
    rf"Spark{_GAP}[A-Z]+{_GAP}\d{{3}}|(?:UV|YG|[ABGRVY])[4-8]\d\d|FL\d\d?|(?:UV|YG|[BRV])\d\d?(?=[-.][AHW]$)",
)

DETECTOR = _words(
    rf"X?{_MASS}(?:{_ELEMENT}|Cd)(?:D[id])?",
    rf"{_ELEMENT}{_MASS}(?:D[id])?",
    rf"Cd{_MASS}D[id]|{_MASS}:{_MASS}|BCKG\d+(?:Di)?|\d+BCKG|(?<=\))D[id]",
    rf"(?:{'|'.join(_DYES)})(?:[-._][AHW])?",
)
# Up to a missing separator, as in 142NdCD19, CD3CD19 and CD4FITC.
_GLUED = re.compile(
    rf"^(?:X?{_MASS}{_ELEMENT}|{_ELEMENT}{_MASS})(?=CD\d)|CD\d+[A-Z]{{0,2}}?(?=CD\d|FITC|PE|APC|BU?V\d)", re.IGNORECASE
)
# Spelled like the markers CD106 to CD116, so it is a metal only beside a marker in capitals.
_CADMIUM = re.compile(r"(?<![^\W_])Cd1(?:06|1[0-46])(?![^\W_])(?=.*[A-Z]{2})|(?<=[A-Z\d][-_ (])Cd1(?:06|1[0-46])\b")
_KIT = _words(
    rf"Total{_GAP}Seq(?:{_GAP}[A-D])?|[ACGT]{{8,}}|[ABC]0\d{{3}}|AHS\d+|pAbO|AbSeq|CITE|ADT|FACS|PROT|protein|mod\d",
    r"anti|human|mouse|rat|Hu|Ms|Rt|HuMs|HuMsRt|MsRt|recombinant|(?:FJ)?Comp|Log|(?<!TCR.)(?<!\bI.)Ab",
)

_TECHNICAL = _words(
    rf"(?:HDR{_GAP})?Time|(?:Event|Cell){_GAP}(?:length|id|number|num|index)|File{_GAP}(?:number|num|id)",
    rf"DNA{_GAP}\d?|Iridium|Intercalator|DAPI|Hoechst\d*|DRAQ\d|7{_GAP}AAD|Propidium|Sytox",
    rf"Live|Dead|LiveDead\w*|Viab\w*|Vivid|Zombie\w*|Cisplatin\d?|cisPt\d?|FV[DS]\d*|Ghost{_GAP}Dye",
    rf"(?:EQ\d?)?Beads?\d?|beadDist|EQ\d?|(?:CD45|CD298|B2M)?BC(?:{_GAP}\d{{1,3}})?|Barcod[a-z]*\d*|MCB\d+",
    rf"bc{_GAP}separation{_GAP}dist|mahalanobis{_GAP}dist|Blank\d*|Empty\d*|Unused|Background|unmapped",
    r"\w*isotype\w*|Iso(?:IgG\w*)?|Ctrl|Control|[mr]IgG(?:[1-3][abc]?)?",
    r"(?<!anti.)(?:Mouse|Ra[tg]|Hamster|Rabbit|Goat)[-_ .]?IgG\w*|IgG\w*[-_ .](?:Mouse|Rat|Hamster)",
    rf"HTO[A-Z]?\d*|Hash(?:tag)?\d*|CMO\d+|Sample{_GAP}Tag\d*",
)
_TECHNICAL_ALONE = re.compile(r"\W*(?:PI|L\W?D|Aqua|Event\W*)\W*", re.IGNORECASE)
# Outside cytometry, these are ordinary columns and genes.
GAUSSIAN = re.compile("Center|Offset|Width|Residual|Amplitude", re.IGNORECASE)
ALSO_GENES = re.compile("DNA2|CTRL|BC1|APC", re.IGNORECASE)


def is_technical(name: str) -> bool:
    """Whether the name says by itself that the channel measures no biology."""
    return bool(_TECHNICAL.search(name) or _TECHNICAL_ALONE.fullmatch(DETECTOR.sub(" ", name).replace("_", " ")))


def without_labels(name: str) -> str:
    """The name less its metal, dye, oligo barcode and kit."""
    name = _GLUED.sub(r"\g<0> ", name.split("|")[0])
    return _KIT.sub(" ", _CADMIUM.sub(" ", DETECTOR.sub(" ", name)))
