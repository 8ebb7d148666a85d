"""Variation in one region that the manifold is too smooth to hold, such as one population's response to a treatment.

Noise is independent between features. So where residuals rise and fall together, or one feature's are far too wide,
they are real, and denoising gives them back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from .._geometry.arrays import dense
from .._geometry.blocks import map_blocks
from .._geometry.neighbors import nearest
from .._geometry.regions import find_regions
from .directions import CLIP, find_directions
from .measured import Measured
from .noise import Prior
from .readout import Readout
from .wide_markers import clearly_wide, marker_shares

GENE_REGION_SIZE, MARKER_REGION_SIZE = 400, 100  # cells
MIN_CELLS = 50
N_GENES = 200  # in each region
MIN_COUNT = 0.3  # per cell of the region
STRAYS = 0.005  # the share of cells whose huge counts may be artefacts
LEAST_SHARE = 0.05  # below which a gene is not worth the time of giving back


class Region(NamedTuple):
    features: np.ndarray
    scales: np.ndarray  # each feature's standard deviation, up to a factor for each cell
    kept: np.ndarray  # the share of its own residual that each feature keeps
    directions: np.ndarray  # features by programmes; orthonormal


@dataclass(frozen=True)
class Programmes:
    """The fields of all regions, end to end."""

    centres: np.ndarray
    starts: np.ndarray
    features: np.ndarray
    scales: np.ndarray
    kept: np.ndarray
    directions: np.ndarray

    def bearing_on(self, features: np.ndarray) -> Programmes:
        """The part that these features' values depend on."""
        regions = np.repeat(np.arange(len(self.centres)), np.diff(self.starts))
        asked, joined = np.isin(self.features, features), self.directions.any(1)
        kept = np.flatnonzero(asked | (joined & np.isin(regions, regions[asked & joined])))
        fields = (x[kept] for x in (self.features, self.scales, self.kept, self.directions))
        return Programmes(self.centres, kept.searchsorted(self.starts), *fields)

    def give_back(self, denoised: np.ndarray, cells: Measured, points: np.ndarray, features: np.ndarray) -> None:
        """Change `denoised` in place. Its columns and those of `cells` are `features`, which are sorted."""
        labels = nearest(points, self.centres, 1).indices[:, 0]
        for label in np.flatnonzero(np.diff(self.starts)):
            own, rows = slice(*self.starts[label : label + 2]), np.flatnonzero(labels == label)
            columns, directions = np.searchsorted(features, self.features[own]), self.directions[own]
            entries = rows[:, None] * denoised.shape[1] + columns  # flat indices are faster than pairs
            smooth = denoised.take(entries)
            removed = dense(cells.values[rows][:, columns]) - smooth
            returned = removed * self.kept[own]
            if directions.any():
                scales = self.scales[own, None]
                returned += (removed - returned) @ (directions / scales) @ (directions * scales).T
            returned += smooth
            denoised.put(entries, returned if cells.depths is None else np.maximum(returned, smooth / 4))


def fit_programmes(
    readout: Readout,
    dispersions: np.ndarray,
    has_signal: np.ndarray,
    cells: Measured,
    points: np.ndarray,
    rng: np.random.Generator,
) -> Programmes | None:
    centres, members = cut_regions(points, MARKER_REGION_SIZE if cells.depths is None else GENE_REGION_SIZE, rng)
    if cells.depths is None:
        values = dense(cells.values)
        residuals = values - readout.offsets - points @ readout.coefficients
        regions = [_marker_region(kept) for kept in marker_shares(values, residuals, members)]
    else:
        regions = map_blocks(
            lambda rows: _fit_genes(readout, dispersions, has_signal, cells[rows], points[rows]), members, "Programmes"
        )
    return join_regions(centres, regions)


def cut_regions(points: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, list[np.ndarray]]:
    """The centres of regions of about `size` points, and their rows."""
    centres, labels = find_regions(points, max(len(points) // size, 1), rng, min_size=size // 8)
    present = np.unique(labels)
    return centres[present], [np.flatnonzero(labels == label) for label in present]


def join_regions(centres: np.ndarray, regions: Sequence[Region]) -> Programmes | None:
    """None if they give nothing back."""
    starts = np.cumsum([0, *(len(region.features) for region in regions)])
    width = max(1, *(region.directions.shape[1] for region in regions))
    padded = (
        x._replace(directions=np.pad(x.directions, ((0, 0), (0, width - x.directions.shape[1])))) for x in regions
    )
    return Programmes(centres, starts, *map(np.concatenate, zip(*padded, strict=True))) if starts[-1] else None


def _marker_region(kept: np.ndarray) -> Region:
    markers = np.flatnonzero(kept)
    return Region(markers, np.ones(len(markers), np.float32), kept[markers], np.zeros((len(markers), 0), np.float32))


def _fit_genes(
    readout: Readout, dispersions: np.ndarray, has_signal: np.ndarray, cells: Measured, points: np.ndarray
) -> Region:
    genes = np.flatnonzero(np.asarray(cells.values.sum(0)).ravel() > MIN_COUNT * len(points))
    if len(points) < MIN_CELLS or not len(genes):
        return Region(genes[:0], *(np.zeros(shape, np.float32) for shape in (0, 0, (0, 0))))
    blocks = Prior(readout, genes, "cpu").beside(Measured(cells.values[:, genes], cells.depths), points)
    counts, expected, levels = map(np.concatenate, zip(*(block[1:] for block in blocks), strict=True))
    variances = expected * (1 + dispersions[genes] / np.sqrt(levels) * expected) + MIN_COUNT / 3
    scores = (counts - expected) / np.sqrt(variances)
    widths = np.sqrt(np.minimum(np.square(scores), CLIP**2).mean(0)) + 1e-3
    information = np.square(expected) / variances  # about a fold change, which hardly shows in a faint gene
    chosen = np.sort(np.argsort(-widths * information.mean(0) ** 0.1, kind="stable")[:N_GENES])
    genes = genes[chosen]
    scores, information, expected, variances = (x[:, chosen] for x in (scores, information, expected, variances))
    scales = np.sqrt(variances.sum(0) / cells.sizes.sum())
    kept = _gene_shares(np.square(scores), information, has_signal[genes])
    held = (expected - np.outer(cells.sizes, expected.sum(0) / cells.sizes.sum())) / np.sqrt(variances)
    directions = find_directions(scores, held, has_signal[genes])
    used = directions.any(1) | (kept > 0)
    return Region(genes[used], scales[used], kept[used], orth(directions[used], 1e-5).astype(np.float32))


def _gene_shares(squares: np.ndarray, information: np.ndarray, has_signal: np.ndarray) -> np.ndarray:
    """The share that each gene keeps, from its squared residuals in noise variances.

    A response in a bursty gene lies in a few large counts. Clipping would hide it, and it would fail a test by raising
    its own standard error, so a gene with signal has neither: only its strays are cut, to the next largest.
    `information` weights the cells that express a gene, so that the region's other populations do not dilute it.
    """
    rank = 2 + int(STRAYS * len(squares))
    capped = np.minimum(squares, np.partition(squares, -rank, axis=0)[-rank])
    clipped = np.minimum(squares, CLIP**2)
    widths = np.maximum(clipped.mean(0), np.average(capped, axis=0, weights=information))
    shares = 1 - np.maximum(widths, 1) ** -2  # the least-squares 1 - 1 / width would shrink an effect like noise
    return (shares * (shares > LEAST_SHARE) * (has_signal | clearly_wide(clipped))).astype(np.float32)
