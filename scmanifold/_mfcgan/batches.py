"""Keeping the differences between batches: in each region of the manifold, a batch keeps its own mean."""

from dataclasses import dataclass

import numpy as np
import torch

from .._geometry.neighbors import nearest
from .._geometry.regions import find_regions
from .._training.device import to_tensor
from .measured import Measured
from .noise import Noise, Prior

CELLS_PER_GROUP = 30
MAX_REGIONS = 64
MAX_GROUPS = 512
CLEAR_EFFECT = 4.0  # standard errors


@dataclass(frozen=True)
class BatchEffects:
    centres: np.ndarray
    effects: np.ndarray  # batch and region, by features: a factor for counts, a shift for Gaussian values

    def groups(self, points: np.ndarray, batches: np.ndarray) -> np.ndarray:
        return batches.astype(np.int64) * len(self.centres) + nearest(points, self.centres, 1).indices[:, 0]


def fit_batch_effects(
    prior: Prior,
    noise: Noise,
    has_signal: np.ndarray,
    cells: Measured,
    points: np.ndarray,
    batches: np.ndarray,
    n_batches: int,
    rng: np.random.Generator,
) -> BatchEffects:
    """A feature without signal gets only the effects that chance cannot explain."""
    n_regions = np.clip(min(len(points) // CELLS_PER_GROUP, MAX_GROUPS) // n_batches, 1, MAX_REGIONS)
    centres, _ = find_regions(points, n_regions, rng)
    groups = torch.as_tensor(BatchEffects(centres, np.empty(0)).groups(points, batches), device=prior.device)
    spreads = to_tensor(noise.spreads, prior.device)
    found, expected, variance = spreads.new_zeros((3, n_batches * len(centres), len(spreads)))
    for rows, values, means, _ in prior.beside(cells, points):
        found.index_add_(0, groups[rows], values)
        expected.index_add_(0, groups[rows], means)
        spread = spreads.expand_as(means) if cells.depths is None else means * (1 + spreads * means)
        variance.index_add_(0, groups[rows], spread)
    squares = (found - expected).square()
    if cells.depths is None:
        sizes = torch.bincount(groups, minlength=len(found)).clamp(min=1)[:, None]
        neutral, effects = 0.0, (found - expected) / sizes
    else:
        neutral, effects, variance = 1.0, (found + 1) / (expected + 1), variance + 1
    # A batch's effect may be clear over all its regions and in none alone.
    pooled = [x.unflatten(0, (n_batches, -1)).sum(1) for x in (found - expected, variance)]
    clear = (pooled[0].square() > CLEAR_EFFECT**2 * pooled[1]).any(0) | (squares > CLEAR_EFFECT**2 * variance)
    kept = clear | torch.as_tensor(has_signal, device=prior.device)
    return BatchEffects(centres, torch.where(kept, effects, neutral).cpu().numpy())
