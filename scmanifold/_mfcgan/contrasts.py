"""Differences between known groups of cells, such as treated and control, that denoising would shrink.

The labels only point to directions. Every cell then gets back its own residual along those, so no value depends on its
cell's label, and new cells need none.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtrc, ndtri

from .._geometry.arrays import columns_of, dense
from .._geometry.blocks import map_blocks
from .measured import Measured
from .programmes import Programmes, Region, cut_regions, join_regions

REGION_SIZE = 200  # cells
POOLS = (1, 2, 4, 10)  # neighbouring regions that are judged together, since a population may fill any number
MIN_CELLS = 8  # about the smaller of a group and the rest, in a pool
MIN_COUNTS = 30  # of a gene, in some region
N_LOUD = 200  # the most abundant features of a region, in which a small fold change can show
SINGLE_RATE, SPREAD_RATE = 0.01, 0.001  # of false findings for a group in a region: in one feature, and over many
STRONG, MEMBER, LOUD_MEMBER = 3.5, 3.0, 1.0  # standard errors
LEAST_LOSS = 0.1  # of a difference
NEW = 0.3  # of a direction: what must lie outside the earlier ones
MAX_DIRECTIONS = 16  # in each region

type Denoiser = Callable[[Measured, np.ndarray, np.ndarray], np.ndarray]


class Sums(NamedTuple):
    """Over one region, or over several. A gap is a group's sum beyond its share of all the cells'."""

    sizes: np.ndarray  # of the groups, or of the rest if that is smaller
    measured: np.ndarray  # groups by features: the gaps in the input
    lost: np.ndarray  # and in what denoising removed
    variances: np.ndarray  # of the latter, by chance


class Summary(NamedTuple):
    """One region."""

    sums: Sums
    scales: np.ndarray  # the standard deviation of what was removed
    loud: np.ndarray  # positions among the features
    inflation: float  # how many of those vary as one


def fit_contrasts(
    denoise: Denoiser,
    has_signal: np.ndarray,
    cells: Measured,
    points: np.ndarray,
    groups: np.ndarray,
    rng: np.random.Generator,
) -> tuple[Programmes | None, np.ndarray]:
    """What to give back after `denoise`, and for which groups. `groups` is a mask, with the most important first."""
    centres, members = cut_regions(points, REGION_SIZE, rng)
    regions, features = [cells[rows] for rows in members], np.arange(cells.shape[1])
    if cells.depths is not None:
        features = features[np.max([np.asarray(x.values.sum(0)).ravel() for x in regions], axis=0) >= MIN_COUNTS]
    if not len(features):
        return None, np.zeros(groups.shape[1], bool)

    def summarise(region: int) -> Summary:
        own, rows = regions[region], members[region]
        return _summary(dense(columns_of(own.values, features)), denoise(own, points[rows], features), groups[rows])

    summaries = map_blocks(summarise, range(len(regions)), "Contrasts")
    fit = partial(_fit_region, summaries, features, has_signal[features])
    fitted, found = zip(*map_blocks(fit, cdist(centres, centres).argsort(1), "Contrasts"), strict=True)
    return join_regions(centres, fitted), np.any(found, axis=0)


def _summary(values: np.ndarray, denoised: np.ndarray, groups: np.ndarray) -> Summary:
    weights, removed = (groups - groups.mean(0)).T.astype(np.float32), values - denoised
    removed -= removed.mean(0)
    sizes, squares = np.square(weights).sum(1), np.square(removed)
    scales = np.sqrt(squares.mean(0))
    # The first is too small for a group without a feature's few large values, and the second for the group with them.
    variances = np.maximum(weights**2 @ squares, np.outer(sizes, scales**2))
    loud = np.argsort(-np.abs(denoised).mean(0), kind="stable")[:N_LOUD]
    standard = removed[:, loud] / (scales[loud] + 1e-15)
    inflation = np.square(standard.T @ standard / len(values)).sum() / len(loud) - len(loud) / len(values)
    return Summary(Sums(sizes, weights @ values, weights @ removed, variances), scales, loud, max(float(inflation), 1))


def _fit_region(
    summaries: list[Summary], features: np.ndarray, has_signal: np.ndarray, nearest: np.ndarray
) -> tuple[Region, np.ndarray]:
    """The first of the regions in `nearest`, and the groups for which it gives something back."""
    own = summaries[nearest[0]]
    mixed, pools = np.flatnonzero(own.sums.sizes > 1), np.unique(np.minimum(POOLS, len(nearest)))
    fields = zip(*(summaries[region].sums for region in nearest[: pools[-1]]), strict=True)
    within = (np.arange(pools[-1]) < pools[:, None]).astype(np.float32)  # pools by regions
    pooled = Sums(*(np.tensordot(within, [x[mixed] for x in field], 1).swapaxes(0, 1) for field in fields))
    clear, directions = _directions(pooled, own, has_signal)
    table = _distinct(directions.reshape(-1, len(features)) / (own.scales + 1e-30))
    used = table.any(1)
    region = Region.of(features[used], own.scales[used], np.zeros(used.sum(), np.float32), table[used])
    return region, np.isin(np.arange(len(own.sums.sizes)), mixed[clear][directions.any((1, 2))])


def _directions(pooled: Sums, own: Summary, has_signal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The groups that clearly differ, and three directions for each. `pooled` is groups by pools by features."""
    sizes, measured, lost, variances = pooled
    scores = np.abs(lost) / np.sqrt(variances + 1e-30)
    scores *= (sizes[..., None] >= MIN_CELLS) & (np.abs(lost) > LEAST_LOSS * np.abs(measured))
    limit = -ndtri(SINGLE_RATE / (2 * np.prod(scores.shape[1:])))
    squares = np.square(scores[..., own.loud]).sum(2, keepdims=True)
    is_spread = chdtrc(len(own.loud) / own.inflation, squares / own.inflation) < SPREAD_RATE
    is_clear = is_spread | (scores.max(2, keepdims=True) > limit)
    clear = np.flatnonzero(is_clear.any((1, 2)))
    scores, lost, is_spread, is_clear = (x[clear] for x in (scores, lost, is_spread, is_clear))

    members = (scores > np.where(has_signal, MEMBER, limit)) & is_clear  # without signal, a feature must be clear alone
    members[..., own.loud] |= (scores[..., own.loud] > LOUD_MEMBER) & is_spread & has_signal[own.loud]
    members &= own.scales > 0
    best = np.arange(len(clear)), (np.square(scores) * members).sum(2).argmax(1)
    direction = lost[best] * members[best]
    # Chance members would tilt a direction away from the strong ones, and a pool may hide this region's own response.
    return clear, np.stack([direction * (scores[best] > STRONG), direction, lost[:, 0] * members.any(1)], 1)


def _distinct(directions: np.ndarray) -> np.ndarray:
    """Features by the first of these rows that each add something to the earlier ones."""
    kept = np.zeros((0, directions.shape[1]), np.float32)
    for direction in directions:
        rest = direction - kept @ direction @ kept
        if (length := np.linalg.norm(rest)) > NEW * np.linalg.norm(direction):
            kept = np.vstack([kept, rest / length])
        if len(kept) == MAX_DIRECTIONS:
            break
    return kept.T
