"""Differences between known groups of cells, such as treated and control, that denoising would shrink.

The labels only point to directions. Every cell then gets back its own residual along those, so no value depends on its
cell's label, and new cells need none.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtrc, chdtri, ndtri

from .._geometry.arrays import columns_of, dense
from .._geometry.blocks import map_blocks
from .measured import Measured
from .programmes import Programmes, Region, cut_regions, join_regions

REGION_SIZE = 200  # cells
POOLS = (1, 2, 4, 10, 1000)  # neighbouring regions that are judged together, since a population may fill any number
MIN_CELLS = 8  # about the smaller of a group and the rest, in a pool
MIN_COUNTS = 5  # of a gene, in some region
N_LOUD = 200  # the most abundant features of a region, in which a small fold change can show
SINGLE_RATE, SPREAD_RATE = 0.01, 0.001  # of false findings in a region: in one feature, and over many
STRONG, MEMBER, LOUD_MEMBER = 3.5, 3.0, 1.0  # standard errors
LEAST_LOSS = 0.1  # of a difference
NEW = 0.3  # of a direction: what must lie outside the earlier ones
MAX_DIRECTIONS = 24  # in each region

type Denoiser = Callable[[Measured, np.ndarray, np.ndarray], np.ndarray]


class Sums(NamedTuple):
    """Over one region, or over several. A gap is a group's sum beyond its share of all the cells'."""

    sizes: np.ndarray  # of the groups, or of the rest if that is smaller
    measured: np.ndarray  # groups by features: the gaps in the input
    lost: np.ndarray  # and in what denoising removed
    variances: np.ndarray  # of the latter, by chance


class Summary(NamedTuple):
    """One region."""

    scales: np.ndarray  # the standard deviation of what was removed
    loud: np.ndarray  # positions among the features
    inflation: float  # how many of those vary as one


def fit_contrasts(
    denoise: Denoiser,
    has_signal: np.ndarray,
    cells: Measured,
    points: np.ndarray,
    groups: np.ndarray,
    families: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Programmes | None, np.ndarray]:
    """What to give back after `denoise`, and for which groups.

    `groups` is a mask, cells by groups. Those with the same number in `families` are the values of one label.
    """
    centres, members = cut_regions(points, REGION_SIZE, rng)
    regions, features = [cells[rows] for rows in members], np.arange(cells.shape[1])
    if cells.depths is not None:
        features = features[np.max([np.asarray(x.values.sum(0)).ravel() for x in regions], axis=0) >= MIN_COUNTS]
    if not len(features):
        return None, np.zeros(groups.shape[1], bool)
    shape = len(regions), groups.shape[1]
    sums = Sums(np.empty(shape, np.float32), *np.empty((3, *shape, len(features)), np.float32))

    def summarise(region: int) -> Summary:
        own, rows = regions[region], members[region]
        values = dense(columns_of(own.values, features))
        added, summary = _summary(values, denoise(own, points[rows], features), groups[rows])
        for field, part in zip(sums, added, strict=True):
            field[region] = part
        return summary

    summaries = map_blocks(summarise, range(len(regions)), "Contrasts")
    ranks, pools = cdist(centres, centres).argsort(1).argsort(1), np.unique(np.minimum(POOLS, len(regions)))

    def fit(region: int) -> tuple[Region, np.ndarray]:
        within = (ranks[region] < pools[:, None]).astype(np.float32)
        pooled = Sums(*(np.tensordot(within, field, 1).swapaxes(0, 1) for field in sums))
        return _fit_region(pooled, summaries[region], features, has_signal[features], families)

    fitted, found = zip(*map_blocks(fit, range(len(regions)), "Contrasts"), strict=True)
    return join_regions(centres, fitted), np.any(found, axis=0)


def _summary(values: np.ndarray, denoised: np.ndarray, groups: np.ndarray) -> tuple[Sums, Summary]:
    weights, removed = (groups - groups.mean(0)).T.astype(np.float32), values - denoised
    removed -= removed.mean(0)
    sizes, squares = np.square(weights).sum(1), np.square(removed)
    scales = np.sqrt(squares.mean(0))
    # The first is too small for a group without a feature's few large values, and the second for the group with them.
    variances = np.maximum(weights**2 @ squares, np.outer(sizes, scales**2))
    loud = np.argsort(-np.abs(denoised).mean(0), kind="stable")[:N_LOUD]
    standard = removed[:, loud] / (scales[loud] + 1e-15)
    inflation = np.square(standard.T @ standard / len(values)).sum() / len(loud) - len(loud) / len(values)
    return Sums(sizes, weights @ values, weights @ removed, variances), Summary(scales, loud, max(float(inflation), 1))


def _fit_region(
    pooled: Sums, own: Summary, features: np.ndarray, has_signal: np.ndarray, families: np.ndarray
) -> tuple[Region, np.ndarray]:
    """What to give back, and for which groups. `pooled` is groups by pools by features, the region itself first."""
    clear, directions = _directions(pooled, own, has_signal, families)
    table = _distinct(directions.reshape(-1, len(features)) / (own.scales + 1e-30))
    used = table.any(1)
    region = Region(features[used], own.scales[used], np.zeros(used.sum(), np.float32), table[used])
    return region, np.isin(np.arange(len(pooled.sizes)), clear[directions.any((0, 2))])


def _directions(
    pooled: Sums, own: Summary, has_signal: np.ndarray, families: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The groups that clearly differ, and three rounds of one direction for each."""
    sizes, measured, lost, variances = pooled
    scores = np.abs(lost) / np.sqrt(variances + 1e-30)
    scores *= (sizes[..., None] >= MIN_CELLS) & (np.abs(lost) > LEAST_LOSS * np.abs(measured))
    limit = -ndtri(SINGLE_RATE / (2 * scores.size))
    _raise_shared(scores, families, 1.01 * limit)
    squares = np.square(scores[..., own.loud]).sum(2, keepdims=True)
    is_spread = chdtrc(len(own.loud) / own.inflation, squares / own.inflation) < SPREAD_RATE / len(scores)
    is_clear = is_spread | (scores.max(2, keepdims=True) > limit)
    clear = np.flatnonzero(is_clear.any((1, 2)) & (sizes[:, 0] > 1))
    scores, lost, is_spread, is_clear = (x[clear] for x in (scores, lost, is_spread, is_clear))

    members = (scores > np.where(has_signal, MEMBER, limit)) & is_clear  # without signal, a feature must be clear alone
    members[..., own.loud] |= (scores[..., own.loud] > LOUD_MEMBER) & is_spread & has_signal[own.loud]
    members &= own.scales > 0
    best = np.arange(len(clear)), (np.square(scores) * members).sum(2).argmax(1)
    direction = lost[best] * members[best]
    # Chance members would tilt a direction away from the strong ones, and a pool may hide this region's own response.
    return clear, np.stack([direction * (scores[best] > STRONG), direction, lost[:, 0] * members.any(1)])


def _raise_shared(scores: np.ndarray, families: np.ndarray, floor: float) -> None:
    """An effect in several values of a label, such as the late time points, may be clear only over all its values.

    The scores that make it are raised to `floor`, in place.
    """
    sizes = np.bincount(families)
    for family in np.flatnonzero(sizes > 2):
        rows, size = families == family, sizes[family]
        own = scores[rows]
        is_shared = np.square(own).sum(0) * (1 - 1 / size) > chdtri(size - 1, SINGLE_RATE / (own[0].size * len(sizes)))
        scores[rows] = np.maximum(own, floor * (is_shared & (own > LOUD_MEMBER)))


def _distinct(directions: np.ndarray) -> np.ndarray:
    """Orthonormal columns for the first of these rows that each add something to the earlier ones."""
    kept = np.zeros((0, directions.shape[1]), np.float32)
    for direction in directions:
        rest = direction - kept @ direction @ kept
        if (length := np.linalg.norm(rest)) > NEW * np.linalg.norm(direction):
            kept = np.vstack([kept, rest / length])
        if len(kept) == MAX_DIRECTIONS:
            break
    return kept.T
