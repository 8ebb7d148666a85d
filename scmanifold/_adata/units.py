"""The usual transform for each kind of measurement, and its inverse."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from .._geometry.arrays import Block, dense, log_scaled, row_sums

Scale = Literal["auto", "counts", "antibody_counts", "ion_counts", "fluorescence", "transformed"]
SCALES = get_args(Scale)
COFACTORS = {"ion_counts": 5.0, "fluorescence": 150.0}


@dataclass(frozen=True)
class Units:
    """Counts are normalised and logged, antibody counts become centred log ratios, and cytometry takes an arcsinh."""

    scale: str
    median_size: float
    cofactors: np.ndarray
    nonnegative: bool

    def sizes(self, raw: Block) -> np.ndarray:
        """What the transform removes from each cell: its depth, or its mean log count."""
        return _sizes(raw, self.scale)

    def forward(self, raw: Block) -> Block:
        """Transformed values. Sparse counts stay sparse; the result may share memory with `raw`."""
        if self.scale == "transformed":
            return raw
        if self.scale in COFACTORS:
            return np.arcsinh(dense(raw) / self.cofactors)
        sizes = self.sizes(raw)
        if self.scale == "antibody_counts":
            return np.log1p(dense(raw)) - sizes[:, None]
        return log_scaled(raw, self.median_size / np.where(sizes > 0, sizes, 1))

    def inverse(
        self, values: np.ndarray, sizes: np.ndarray | None = None, features: np.ndarray | slice = slice(None)
    ) -> np.ndarray:
        """Dense values of `features` in the input's units, for cells of these `sizes` or else of the median size."""
        size = self.median_size if sizes is None else sizes[:, None]
        if self.scale in COFACTORS:
            values = np.sinh(values) * self.cofactors[features]
        elif self.scale == "antibody_counts":
            values = np.expm1(values + size)
        elif self.scale == "counts":
            values = np.expm1(values) * (size / self.median_size)
        return np.maximum(values, 0) if self.nonnegative else values


def fit_units(sample: Block, scale: str, *, nonnegative: bool) -> Units:
    sizes = _sizes(sample, scale)
    cofactors = np.full(sample.shape[1] if scale in COFACTORS else 0, COFACTORS.get(scale, 1), np.float32)
    if scale == "fluorescence":  # negative values show the width of a channel's noise, which must stay linear
        cofactors = np.maximum(cofactors, -np.quantile(dense(sample), 0.02, axis=0)).astype(np.float32)
    return Units(scale, float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0, cofactors, nonnegative)


def _sizes(raw: Block, scale: str) -> np.ndarray:
    if scale == "antibody_counts":
        return np.log1p(dense(raw)).mean(1)
    return row_sums(raw) if scale == "counts" else np.zeros(raw.shape[0], np.float32)
