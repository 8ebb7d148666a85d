"""Events that a cytometer's own channels show not to be live cells."""

import re

import numpy as np
from anndata import AnnData

from .._geometry.arrays import dense
from .._markers import feature_names
from .cells import Cells
from .matrix import map_rows
from .scales import MAX_TRANSFORMED

HIGH_IS_BAD = re.compile(
    r"bead(?!.?dist)|(?<![a-z])EQ|Ce140|140Ce|live|dead|viab|vivid|zombie|cisp|7.?AAD|propidium|sytox|ghost|FV[DS]"
    r"|Pt19[458]|19[458]Pt|(?<![a-z])L[-/_.]D(?![a-z])",
    re.IGNORECASE,
)
BARCODE = re.compile(r"BC.?\d|barcod", re.IGNORECASE)
LOW_IS_BAD = re.compile(r"DNA|iridium|intercalator|Ir19[13]|19[13]Ir", re.IGNORECASE)
MIN_SHIFT = 1.5  # in arcsinh units: about four times the usual signal
N_DEVIATIONS = 3


def suspect_events(adata: AnnData, cells: Cells) -> np.ndarray:
    """Mask of beads and dead cells, which are bright in their channel, and of debris, which has no DNA."""
    signs = np.zeros(adata.n_vars)
    if len(cells.left_out):
        names = feature_names(adata.var)
        for position in np.setdiff1d(np.arange(adata.n_vars), cells.features):
            if not BARCODE.search(name := str(names[position])):
                signs[position] = -1 if LOW_IS_BAD.search(name) else bool(HIGH_IS_BAD.search(name))
    channels = np.flatnonzero(signs)
    if not len(channels):
        return np.zeros(adata.n_obs, bool)
    values = np.nan_to_num(map_rows(cells.matrix, lambda block: dense(block[:, channels]), len(channels)))
    cofactor = 150 if cells.units.scale == "fluorescence" else 5
    raw = (values.max(0) > MAX_TRANSFORMED) | (cells.units.scale != "transformed")
    values = np.where(raw, np.arcsinh(values / cofactor), values) * signs[channels]
    lower, middle = np.quantile(values[cells.real], [0.16, 0.5], axis=0)  # the side that bad events leave alone
    return (values > middle + np.maximum(N_DEVIATIONS * (middle - lower), MIN_SHIFT)).any(1)
