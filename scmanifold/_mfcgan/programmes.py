"""Variation in one region that the manifold is too smooth to hold, such as one population's response to a treatment.

Noise is independent between features. So where residuals rise and fall together, or one feature's are far too wide,
they are real, and denoising gives them back.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._geometry.arrays import dense
from .._geometry.neighbors import nearest
from .measured import Measured
from .noise import Prior
from .readout import Readout
from .regions import find_regions

GENE_REGION_SIZE, MARKER_REGION_SIZE = 400, 100  # cells
MIN_CELLS = 50
N_GENES = 200  # in each region
MAX_PROGRAMMES = 6
MIN_COUNT = 0.3  # per cell of the region
CLIP = 6.0  # standard deviations, so that a few outliers make no programme
EDGE = 1.1  # of the largest eigenvalue that noise alone would give
MEMBER, UNEXPECTED_MEMBER = 2.5, 5.0  # standard errors; the second for a gene without signal
WIDE = 2.0  # standard errors
MARKER_WIDTH = 1.5  # times its usual residual variance, which a chart's tilt alone moves a little


class Region(NamedTuple):
    features: np.ndarray
    scales: np.ndarray  # each feature's standard deviation, up to a factor for each cell
    kept: np.ndarray  # the share of its own residual that each feature keeps
    directions: np.ndarray  # features by programmes; orthonormal, then zero


@dataclass(frozen=True)
class Programmes:
    """The fields of all regions, end to end."""

    centres: np.ndarray
    starts: np.ndarray
    features: np.ndarray
    scales: np.ndarray
    kept: np.ndarray
    directions: np.ndarray

    def give_back(self, denoised: np.ndarray, cells: Measured, points: np.ndarray, features: np.ndarray) -> None:
        """Change `denoised` in place. Its columns and those of `cells` are `features`, which are sorted."""
        labels = nearest(points, self.centres, 1).indices[:, 0]
        for label in np.flatnonzero(np.diff(self.starts)):
            own, rows = slice(*self.starts[label : label + 2]), np.flatnonzero(labels == label)
            columns, directions = np.searchsorted(features, self.features[own]), self.directions[own]
            smooth = denoised[np.ix_(rows, columns)]
            removed = dense(cells.values[rows][:, columns]) - smooth
            alone = removed * self.kept[own]
            together = ((removed - alone) / self.scales[own]) @ directions @ directions.T * self.scales[own]
            floor = -np.inf if cells.depths is None else smooth / 4
            denoised[np.ix_(rows, columns)] = np.maximum(smooth + alone + together, floor)


def fit_programmes(
    readout: Readout,
    dispersions: np.ndarray,
    has_signal: np.ndarray,
    cells: Measured,
    points: np.ndarray,
    rng: np.random.Generator,
) -> Programmes | None:
    size = MARKER_REGION_SIZE if cells.depths is None else GENE_REGION_SIZE
    centres, labels = find_regions(points, max(len(points) // size, 1), rng, min_size=size // 8)
    members = [np.flatnonzero(labels == label) for label in range(len(centres))]
    if cells.depths is None:
        squares = np.square(dense(cells.values) - readout.offsets - points @ readout.coefficients)
        usual = np.median([squares[rows].mean(0) for rows in members if len(rows)], axis=0)
        usual = np.maximum(usual, 0.1 * squares.mean(0) + 1e-12)
        regions = [_wide_markers(squares[rows] / usual) for rows in members]
    else:
        regions = [_fit_genes(readout, dispersions, has_signal, cells[rows], points[rows]) for rows in members]
    starts = np.cumsum([0, *(len(region.features) for region in regions)])
    return Programmes(centres, starts, *map(np.concatenate, zip(*regions, strict=True))) if starts[-1] else None


def _wide_markers(squares: np.ndarray) -> Region:
    """Markers that vary together are already a direction of their chart, so only wide ones are looked for."""
    kept = _own_shares(squares, MARKER_WIDTH)
    markers = np.flatnonzero(kept)
    return Region(markers, np.ones(len(markers), np.float32), kept[markers], np.zeros((len(markers), 1), np.float32))


def _fit_genes(
    readout: Readout, dispersions: np.ndarray, has_signal: np.ndarray, cells: Measured, points: np.ndarray
) -> Region:
    genes = np.flatnonzero(np.asarray(cells.values.sum(0)).ravel() > MIN_COUNT * len(points))
    if len(points) < MIN_CELLS or not len(genes):
        return Region(genes[:0], *(np.zeros(shape, np.float32) for shape in (0, 0, (0, MAX_PROGRAMMES))))
    blocks = Prior(readout, genes, "cpu").beside(Measured(cells.values[:, genes], cells.depths), points)
    counts, expected, levels = map(np.concatenate, zip(*(block[1:] for block in blocks), strict=True))
    variances = expected * (1 + dispersions[genes] / np.sqrt(levels) * expected) + MIN_COUNT / 3
    scores = np.clip((counts - expected) / np.sqrt(variances), -CLIP, CLIP)
    widths = np.sqrt(np.square(scores).mean(0)) + 1e-3
    chosen = np.sort(np.argsort(-widths, kind="stable")[:N_GENES])
    genes, scores, widths = genes[chosen], scores[:, chosen], widths[chosen]
    scales = np.sqrt(variances[:, chosen].sum(0) / cells.sizes.sum())
    kept = _own_shares(np.square(scores), 1)
    directions = _sparse_directions(scores / widths, has_signal[genes]) * widths[:, None]
    used = directions.any(1) | (kept > 0)
    directions = np.linalg.qr(directions[used])[0].astype(np.float32)
    directions = np.pad(directions, ((0, 0), (0, MAX_PROGRAMMES - directions.shape[1])))
    return Region(genes[used], scales[used], kept[used], directions)


def _own_shares(squares: np.ndarray, least: float) -> np.ndarray:
    """From squared residuals in noise variances: the share kept by features whose mean is clearly above `least`."""
    if len(squares) < 2:
        return np.zeros(squares.shape[1], np.float32)
    widths, errors = squares.mean(0), np.sqrt(np.maximum(squares.var(0), 2) / len(squares))
    wide = (widths > 1 + WIDE * errors) & (widths > least)
    return (wide * (1 - np.maximum(widths, 1) ** -2)).astype(np.float32)


def _sparse_directions(scores: np.ndarray, has_signal: np.ndarray) -> np.ndarray:
    """Principal directions beyond the Marchenko-Pastur edge, each cut down to the genes that clearly follow it."""
    n_cells, n_genes = scores.shape
    moments = scores.T @ scores / n_cells
    variances, axes = (x[..., ::-1][..., :MAX_PROGRAMMES] for x in np.linalg.eigh(moments))
    axes = axes[:, variances > EDGE * (1 + np.sqrt(n_genes / n_cells)) ** 2]
    least = np.where(has_signal, MEMBER, UNEXPECTED_MEMBER)[:, None] / np.sqrt(n_cells)
    # A gene is compared with the programme's other genes, since it always follows itself.
    loadings = moments @ axes
    others = (loadings - axes) / np.sqrt((axes * loadings).sum(0))
    axes = axes * (np.abs(others) > least)
    return axes[:, np.count_nonzero(axes, axis=0) > 1]
