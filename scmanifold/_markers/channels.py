"""Channels that describe the instrument or the experiment rather than the cell."""

import numpy as np
import pandas as pd

from .features import is_anonymous, is_genes, name_list
from .labels import ALSO_GENES, DETECTOR, GAUSSIAN, is_technical
from .parse import read_marker, stem_of

_ENOUGH_NAMED = 3


def technical_channels(var: pd.DataFrame) -> np.ndarray:
    """Mask of time, DNA, viability, bead, barcode, pulse-shape, empty, isotype and hashtag channels.

    Scatter, genes and anonymous features are never technical, and neither are all of an object's features.
    """
    names = name_list(var)
    if is_anonymous(names) or is_genes(names):
        return np.zeros(len(names), dtype=bool)
    return technical_mask(names)


def technical_mask(names: list[str]) -> np.ndarray:
    """`technical_channels` for the names of a panel."""
    technical = np.array([is_technical(name) for name in names], dtype=bool)
    bare = np.array([bool(DETECTOR.search(name)) and not stem_of(name) for name in names], dtype=bool)
    markers = [marker.name for marker in map(read_marker, names) if marker]
    n_stained = sum(not marker.startswith(("FSC", "SSC")) for marker in markers)
    also_genes = np.array([bool(ALSO_GENES.fullmatch(name)) for name in names], dtype=bool)
    if markers or bare.any() or (technical & ~also_genes).sum() > 1:
        technical |= np.array([bool(GAUSSIAN.fullmatch(name)) for name in names])
    else:
        technical &= ~also_genes
    # A detector without a marker is empty only in a file whose other detectors were given names.
    if n_stained >= min(_ENOUGH_NAMED, bare.sum()):
        technical |= bare
    return np.zeros_like(technical) if technical.all() else technical
