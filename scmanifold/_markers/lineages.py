"""The markers that tell lineages apart."""

from .links import Link
from .parse import marker_of

# Each is plainly on or off in a cell, whatever its state of activation.
LINEAGE_MARKERS = frozenset(
    {"CD3", "CD3e", "CD4", "CD8", "CD8a", "CD8b"}  # T cells
    | {"CD19", "CD20", "CD79a"}  # B cells
    | {"CD16", "CD56", "CD94", "NK1.1"}  # NK cells
    | {"CD11c", "CD14", "CD33", "CD123", "CD303", "F4/80", "HLA-DR"}  # myeloid and dendritic cells
    | {"CD34", "CD117", "CD235a", "CD235ab", "EpCAM"}  # progenitors, red cells and epithelium
)


def marks_lineage(link: Link) -> bool:
    return link.sign > 0 and marker_of(link.name) in LINEAGE_MARKERS
