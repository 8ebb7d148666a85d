"""Telling what kind of values a matrix holds."""

import re
import warnings

import numpy as np
import pandas as pd
import scipy.sparse as sp

from .._geometry.arrays import Block, dense, moments, row_sums
from .._markers import is_genes, marker_of

MAX_PANEL = 350  # features
MAX_TRANSFORMED = 30  # no logarithm or arcsinh of a measurement reaches this
METAL_CHANNEL = re.compile(r"(?<![A-Za-z\d])([A-Z][a-z]?\d{2,3}D[id]|1\d\d[A-Z][a-z])(?![A-Za-z\d])|\)D[id]$")


def detect_scale(sample: Block, var: pd.DataFrame, names: np.ndarray, label: str) -> str:
    """The scale of `sample`, whose columns `var` and `names` describe. Warns where another reading is plausible."""
    data = sample.data if sp.issparse(sample) else sample
    if not data.size:
        return "transformed"
    low, high = data.min(), data.max()
    whole = bool(np.all(np.abs(data - np.rint(data)) < 1e-4))
    if len(names) > MAX_PANEL or is_genes(names):
        totals = row_sums(sample)
        normalised = np.ptp(totals[totals != 0]) < 1e-3 * totals.max() if totals.any() else False
        return "counts" if low >= 0 and (whole or normalised or high > MAX_TRANSFORMED) else "transformed"
    values = dense(sample)
    if _logarithmic_channels(var) or _standardised(values):
        return "transformed"
    if whole and low >= 0 and "PnE" not in var and not _metal_channels(var):
        if np.mean([marker_of(name) is not None for name in names]) >= 0.5 and len(names) > 2:
            return _whole_marker_scale(values, label)
        saturated = high > 3 and np.mean(values[values > 0] == high) > 0.02  # pixels or ratings
        return "counts" if len(names) >= 10 and not saturated else "transformed"
    if max(high, -low) <= MAX_TRANSFORMED:
        return "transformed"
    return _intensity_scale(values, var, label)


def _whole_marker_scale(values: np.ndarray, label: str) -> str:
    if values.max() in (255, 1023, 4095):
        return _doubt("transformed", "are whole numbers on an instrument's channel scale", "fluorescence", label)
    if np.median(values) > 1000:
        return _doubt("fluorescence", "are whole numbers, but large for antibody counts", "antibody_counts", label)
    return "antibody_counts"


def _intensity_scale(values: np.ndarray, var: pd.DataFrame, label: str) -> str:
    """Raw intensities have long right tails, and ion counts also pile up at zero."""
    if _metal_channels(var):
        return "ion_counts"
    mean, variance = moments(values)
    skew = np.median(((values - mean) ** 3).mean(0) / (variance**1.5 + 1e-12))
    if skew < 0.5 and "PnE" not in var:
        return "transformed"
    scale = "ion_counts" if values.min() > -5 and np.mean(values < 1) > 0.05 else "fluorescence"
    if skew < 1 and "PnE" not in var:
        return _doubt(scale, "are large, but less skewed than raw intensities usually are", "transformed", label)
    return scale


def _doubt(scale: str, reason: str, other: str, label: str) -> str:
    warnings.warn(
        f"The scale of {label} is ambiguous: its values {reason}. Reading them as scale={scale!r}; "
        f"pass that, or scale={other!r}, to settle it.",
        stacklevel=6,
    )
    return scale


def _metal_channels(var: pd.DataFrame) -> bool:
    columns = [var.index, *(var[key] for key in ("channel", "marker") if key in var)]
    return any(np.mean([bool(METAL_CHANNEL.search(str(name))) for name in names]) >= 0.5 for names in columns)


def _logarithmic_channels(var: pd.DataFrame) -> bool:
    """An FCS channel's $PnE starts with its number of decades, or 0 if it is linear."""
    return "PnE" in var and bool(var["PnE"].astype(str).str.match(r"\s*[1-9]").any())


def _standardised(values: np.ndarray) -> bool:
    mean, variance = moments(values)
    return bool(np.abs(mean).max() < 0.5 and np.median(variance) < 2 and values.min() < 0)
