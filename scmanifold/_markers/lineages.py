"""The markers that tell lineages apart."""

from .lookup import Features, target_of

# Each is plainly on or off in a cell, whatever its state of activation.
LINEAGE_MARKERS = frozenset(
    {"CD3", "CD3e", "CD4", "CD8", "CD8a", "CD8b"}  # T cells
    | {"CD19", "CD20", "CD79a", "B220"}  # B cells
    | {"CD16", "CD56", "CD94", "NK1.1"}  # NK cells
    | {"CD11c", "CD14", "CD33", "CD66b", "CD123", "CD303", "F4/80", "HLA-DR", "Ly6G"}  # myeloid and dendritic cells
    | {"CD34", "CD117", "CD235a", "Ter119", "EpCAM"}  # progenitors, red cells and epithelium
)


def lineage_features(side: Features) -> set[int]:
    """The positions of those markers' antibodies or genes."""
    found = (side.genes_of(x) if side.are_genes else side.by_key.get(target_of(x), ()) for x in LINEAGE_MARKERS)
    return {position for positions in found for position in positions}
