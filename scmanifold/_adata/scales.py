"""Telling what kind of values a matrix holds."""

import re
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._geometry.arrays import Block, dense, moments, row_sums
from .._markers import feature_names, is_genes, marker_of

MAX_PANEL = 350  # features
MIN_COUNTED = 10  # fewer unknown features do not give a cell a depth
MAX_TRANSFORMED = 30  # no logarithm or arcsinh of a measurement reaches this
METAL_CHANNEL = re.compile(r"(?<![A-Za-z\d])([A-Z][a-z]?\d{2,3}D[id]|1\d\d[A-Z][a-z])(?![A-Za-z\d])|\)D[id]$")
MASS_CYTOMETER = re.compile(r"^DNA.?[12]$|(event|cell).?length|cisplatin|iridium|intercalator", re.IGNORECASE)
OLIGO_TAG = re.compile(
    r"total.?seq|abseq|pAbO|(?<![a-z])(ADT|CITE|[ACGT]{8,})(?![a-z])|antibody capture", re.IGNORECASE
)


def detect_scale(sample: Block, var: pd.DataFrame, left_out: np.ndarray, label: str) -> str:
    """The scale of `sample`, whose columns `var` describes. Warns where another reading is plausible."""
    data = sample.data if sp.issparse(sample) else sample
    if not data.size:
        return "transformed"
    names, low, high = feature_names(var), data.min(), data.max()
    whole = bool(np.all(np.abs(data - np.rint(data)) < 1e-4))
    if len(names) > MAX_PANEL or is_genes(names):
        return "counts" if low >= 0 and (whole or _normalised(sample) or high > MAX_TRANSFORMED) else "transformed"
    values, from_fcs = dense(sample), "PnE" in var
    if (whole and _logarithmic_channels(var)) or _centred(values):
        return "transformed"
    metals = _mostly(METAL_CHANNEL, var) or any(MASS_CYTOMETER.search(str(name)) for name in left_out)
    markers = bool(np.mean([marker_of(name) is not None for name in names]) >= 0.5)
    if low >= 0 and not from_fcs and not metals and len(names) > 2:
        if markers and whole:
            return "antibody_counts" if _mostly(OLIGO_TAG, var) else _whole_marker_scale(values, label)
        if whole and (_on_channel_scale(values) or (high > 3 and np.mean(values[values > 0] == high) > 0.02)):
            return "transformed"  # channel numbers, pixels or ratings
        if (whole or (high > MAX_TRANSFORMED and _normalised(values))) and (markers or len(names) >= MIN_COUNTED):
            return "antibody_counts" if markers else "counts"
    if max(high, -low) <= MAX_TRANSFORMED:
        return "transformed"
    return "ion_counts" if metals else _intensity_scale(values, from_fcs, markers, label)


def _whole_marker_scale(values: np.ndarray, label: str) -> str:
    """Antibody counts have a background in every cell, which rises with its depth. Rounded ion counts have neither."""
    if _on_channel_scale(values):
        return _doubt("transformed", "are whole numbers on an instrument's channel scale", "fluorescence", label)
    if np.median(values) > 1000:
        return _doubt("fluorescence", "are whole numbers, but large for antibody counts", "antibody_counts", label)
    varying = np.log1p(values[:, np.ptp(values, axis=0) > 0])
    if np.mean(values == 0) < 0.15 or varying.shape[1] < 2:
        return "antibody_counts"
    correlations = np.corrcoef(varying.T)[np.triu_indices(varying.shape[1], 1)]
    if np.median(correlations) > 0.25:
        return "antibody_counts"
    scale, other = ("ion_counts", "antibody_counts")[:: 1 if np.mean(correlations < 0) > 0.18 else -1]
    return _doubt(scale, "are whole numbers with many zeros, as from CyTOF or from shallow CITE-seq", other, label)


def _intensity_scale(values: np.ndarray, from_fcs: bool, markers: bool, label: str) -> str:
    """Raw intensities have long right tails and vary by more than half their mean. Ion counts also pile up near 0."""
    mean, variance = moments(values)
    skew = _skew(values)
    if not from_fcs and (skew < 0.5 or (not markers and np.mean(variance < (0.6 * mean) ** 2) > 0.5)):
        return "transformed"
    near_zero = values.min() > -5 and np.mean(values < 1) > 0.05 and np.median(values[values >= 1]) < 100
    scale = "ion_counts" if near_zero else "fluorescence"
    if skew < 1 and not from_fcs:
        return _doubt(scale, "are large, but less skewed than raw intensities usually are", "transformed", label)
    return scale


def _doubt(scale: str, reason: str, other: str, label: str) -> str:
    warnings.warn(
        f"The scale of {label} is ambiguous: its values {reason}. Reading them as scale={scale!r}; "
        f"pass that, or scale={other!r}, to settle it.",
        stacklevel=6,
    )
    return scale


def _mostly(pattern: re.Pattern[str], var: pd.DataFrame) -> bool:
    """Whether the names, or a column that readers of such files add, match for at least half the features."""
    columns = [var.index, *(var[key] for key in ("channel", "marker", "feature_types") if key in var)]
    return any(np.mean([bool(pattern.search(str(name))) for name in names]) >= 0.5 for names in columns)


def _logarithmic_channels(var: pd.DataFrame) -> bool:
    """An FCS channel's $PnE starts with its number of decades, or 0 if it is linear."""
    return "PnE" in var and bool(var["PnE"].astype(str).str.match(r"\s*[1-9]").any())


def _on_channel_scale(values: np.ndarray) -> bool:
    """Counts can end at such a number by chance, but then in one cell at the end of a long tail."""
    high = values.max()
    return high in (255, 1023, 4095) and bool(np.sum(values == high) > 1 or _skew(values) < 2)


def _normalised(sample: Block) -> bool:
    totals = row_sums(sample)
    return bool(totals.any() and np.ptp(totals[totals != 0]) < 1e-3 * totals.max())


def _centred(values: np.ndarray) -> bool:
    """Z-scores, or residuals and coordinates in any unit."""
    mean, variance = moments(values)
    standardised = np.abs(mean).max() < 0.5 and np.median(variance) < 2
    return bool(values.min() < 0 and (standardised or np.all(mean**2 <= 0.1**2 * variance)))


def _skew(values: np.ndarray) -> float:
    mean, variance = moments(values)
    return float(np.median(((values - mean) ** 3).mean(0) / (variance**1.5 + 1e-12)))
