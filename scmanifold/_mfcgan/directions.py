"""Directions in which a few genes of one region move together, and which denoising would shorten."""

import numpy as np
from scipy.linalg import eigh

N_MISSED, N_SHORTENED = 8, 2
CLIP = 6.0  # standard deviations, so that a few outliers make no programme
CHANCE = 1.5  # standard errors, taken off each correlation
NOISE_LEFT = 0.214  # of a standard normal's spread, after that
EDGE = 1.4  # of the largest eigenvalue that noise alone would give
MEMBER, UNEXPECTED_MEMBER = 2.0, 5.0  # standard errors; the second for a gene without signal
SHORTENED = (0.35, 0.8)  # the share of a direction that the manifold holds: with less, the residuals show it


def find_directions(residuals: np.ndarray, held: np.ndarray, has_signal: np.ndarray) -> np.ndarray:
    """Genes by directions. `held` is the variation that the manifold predicts; both are in units of the noise.

    A direction that the manifold holds in part leaves less than noise in the residuals, so it is sought in the sum.
    """
    values = residuals + held
    values = np.clip(values - values.mean(0), -CLIP, CLIP)
    common = sparse_directions(values, has_signal)
    along = values @ common
    shares = (along * (held @ common)).sum(0) / np.square(along).sum(0)
    shortened = common[:, (shares > SHORTENED[0]) & (shares < SHORTENED[1])]
    return np.hstack([sparse_directions(np.clip(residuals, -CLIP, CLIP), has_signal), shortened[:, :N_SHORTENED]])


def sparse_directions(scores: np.ndarray, has_signal: np.ndarray) -> np.ndarray:
    """The leading directions, each cut down to the genes that clearly follow it.

    Small correlations are dropped first: among hundreds of genes, their noise would hide a programme of twenty.
    """
    n_cells, n_genes = scores.shape
    widths, error = np.sqrt(np.square(scores).mean(0)) + 1e-3, n_cells**-0.5
    moments = scores.T @ scores / (n_cells * np.outer(widths, widths))
    np.fill_diagonal(moments, 0)  # a gene is compared with the programme's other genes, since it always follows itself
    clear = moments - np.clip(moments, -CHANCE * error, CHANCE * error)
    strengths, axes = (x[..., ::-1] for x in eigh(clear, subset_by_index=(max(n_genes - N_MISSED, 0), n_genes - 1)))
    axes = axes[:, strengths > EDGE * 2 * NOISE_LEFT * error * n_genes**0.5]  # the edge of Wigner's semicircle
    loadings = moments @ axes
    errors = error * np.sqrt(np.maximum(1 + (axes * loadings).sum(0), 0.1))
    loadings *= np.abs(loadings) > np.where(has_signal, MEMBER, UNEXPECTED_MEMBER)[:, None] * errors
    return loadings[:, np.count_nonzero(loadings, axis=0) > 1] * widths[:, None]
