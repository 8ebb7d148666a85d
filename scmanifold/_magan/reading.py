"""The linear maps between a side's features and the coordinates that the networks work in."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.linalg import block_diag

from .._geometry.arrays import Block, dense, moments
from .._geometry.reduction import Reduction, fit_reduction, most_variable
from .model import Affine

N_COMPONENTS, N_RNA_COMPONENTS = 50, 40
MAX_LINKS = 200
N_POOLED_LINKS, N_LINK_COMPONENTS = 1000, 30


def fit_components(values: Block, rng: np.random.Generator, *, is_rna: bool, standardize: bool) -> Reduction:
    """Principal components with a total variance of 1."""
    reduction = fit_reduction(values, N_RNA_COMPONENTS if is_rna else N_COMPONENTS, rng, standardize=standardize)
    return replace(reduction, components=reduction.components / np.sqrt(reduction.variances.sum() + 1e-20))


class LinkColumns(NamedTuple):
    used: np.ndarray  # which links
    lineage: tuple[int, ...]  # the columns that are lineage markers
    matrices: list[tuple[np.ndarray, np.ndarray]]  # for each side: its linked features, and from those to the columns


def link_columns(
    values: Sequence[Block], averages: Sequence[sp.csc_matrix], lineage: np.ndarray, rng: np.random.Generator
) -> LinkColumns:
    """One column for each link that varies on both sides. `averages` are features by links; `lineage` is a mask.

    Thousands of links, as between two RNA data sets, are pooled into components, beside the lineage markers.
    """
    linked = [x @ average for x, average in zip(values, averages, strict=True)]
    (mean_a, variance_a), (mean_b, variance_b) = map(moments, linked)
    single = np.flatnonzero((variance_a > 1e-12 * mean_a**2) & (variance_b > 1e-12 * mean_b**2))
    pooled, poolings = single[:0], [np.empty((0, 0), np.float32)] * 2
    if len(single) > MAX_LINKS:
        variance = np.sqrt(variance_a * variance_b)
        pooled = single[np.sort(most_variable((mean_a + mean_b)[single], variance[single], N_POOLED_LINKS))]
        scales = [(v[pooled] ** -0.5).astype(np.float32) for v in (variance_a, variance_b)]
        scores = [dense(x[:2000][:, pooled]) * scale for x, scale in zip(linked, scales, strict=True)]
        scores = [np.clip(x - x.mean(0), -10, 10) for x in scores]
        joint = fit_reduction(np.vstack(scores), N_LINK_COMPONENTS, rng, standardize=False)
        single, pooled = single[lineage[single]], pooled[joint.features]
        poolings = [scale[joint.features, None] * joint.components for scale in scales]
    matrices = []
    for average, pooling in zip(averages, poolings, strict=True):
        matrix = average[:, np.r_[single, pooled]]
        features = np.unique(matrix.indices).astype(np.int64)
        matrices.append((features, matrix[features] @ block_diag(np.eye(len(single), dtype=np.float32), pooling)))
    return LinkColumns(np.union1d(single, pooled), tuple(np.flatnonzero(lineage[single]).tolist()), matrices)


def fit_decoder(inputs: np.ndarray, values: Block, weights: np.ndarray) -> Affine:
    """Weighted least squares from the inputs to every feature. Sparse values stay sparse."""
    mass = (weights / weights.sum()).astype(np.float32)
    centre = mass @ inputs
    weighted = (inputs - centre) * mass[:, None]
    covariance = weighted.T.astype(np.float64) @ (inputs - centre)
    ridge = 1e-4 * (covariance.diagonal().mean() or 1) * np.eye(len(covariance))  # the inputs may all be constant
    slopes = np.ascontiguousarray((values.T @ (weighted @ np.linalg.inv(covariance + ridge)).astype(np.float32)).T)
    return Affine(slopes, values.T @ mass - centre @ slopes)
