"""The linear maps between a side's features and the coordinates that the networks work in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy.sparse as sp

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


def link_matrices(
    values: Sequence[Block], averages: Sequence[sp.csc_matrix], rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """The links in use, and for each side its linked features and the matrix that takes them to link columns.

    `averages` are features by links. Thousands of links, as between two RNA data sets, are pooled into components.
    """
    linked = [x @ average for x, average in zip(values, averages, strict=True)]
    (mean_a, variance_a), (mean_b, variance_b) = map(moments, linked)
    kept = np.flatnonzero((variance_a > 1e-12 * mean_a**2) & (variance_b > 1e-12 * mean_b**2))
    matrices = [average[:, kept] for average in averages]
    pooling = [np.eye(len(kept), dtype=np.float32)] * 2 if len(kept) <= MAX_LINKS else None
    if pooling is None:
        variance = np.sqrt(variance_a * variance_b)
        kept = kept[np.sort(most_variable((mean_a + mean_b)[kept], variance[kept], N_POOLED_LINKS))]
        scales = [(v[kept] ** -0.5).astype(np.float32) for v in (variance_a, variance_b)]
        scores = [dense(x[:2000][:, kept]) * scale for x, scale in zip(linked, scales, strict=True)]
        joint = fit_reduction(
            np.vstack([x - x.mean(0) for x in scores]).clip(-10, 10), N_LINK_COMPONENTS, rng, standardize=False
        )
        kept = kept[joint.features]
        matrices = [average[:, kept] for average in averages]
        pooling = [scale[joint.features, None] * joint.components for scale in scales]
    features = [np.unique(matrix.indices).astype(np.int64) for matrix in matrices]
    return kept, [(f, matrix[f] @ pool) for f, matrix, pool in zip(features, matrices, pooling, strict=True)]


def fit_decoder(inputs: np.ndarray, values: Block, weights: np.ndarray) -> Affine:
    """Weighted least squares from the inputs to every feature. Sparse values stay sparse."""
    mass = (weights / weights.sum()).astype(np.float32)
    centre = mass @ inputs
    weighted = (inputs - centre) * mass[:, None]
    covariance = weighted.T.astype(np.float64) @ (inputs - centre)
    ridge = 1e-4 * (covariance.diagonal().mean() or 1) * np.eye(len(covariance))  # the inputs may all be constant
    slopes = np.ascontiguousarray((values.T @ (weighted @ np.linalg.inv(covariance + ridge)).astype(np.float32)).T)
    return Affine(slopes, values.T @ mass - centre @ slopes)
