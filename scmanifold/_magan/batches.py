"""Removing differences between batches, population by population."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from .._geometry.sketch import spread_out

N_ROUNDS = 4
MAX_POPULATIONS = 24
PRIOR_CELLS = 5  # shrinks the shift of a population that a batch hardly has
SOFTNESS = 0.3  # of the mean squared distance to the nearest centre


@dataclass(frozen=True)
class Populations:
    """Soft clusters, defined on the first columns of the values."""

    centres: np.ndarray
    targets: np.ndarray  # the soft clusters' means, which lie inside the centres
    n_columns: int
    width: float

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Cells by populations; rows sum to 1."""
        centres = self.centres[:, : self.n_columns]
        return softmax((2 * values[:, : self.n_columns] @ centres.T - (centres**2).sum(1)) / self.width, axis=1)

    def means(self, values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each population's mean, and the number of cells behind it."""
        members = self(values) * (weights / weights.mean())[:, None]
        sizes = members.sum(0)[:, None]
        return (members.T @ values + 1e-6 * self.centres) / (sizes + 1e-6), sizes

    def shifts(self, values: np.ndarray, weights: np.ndarray, n_rounds: int = N_ROUNDS) -> np.ndarray:
        """Rounds by populations by columns: the moves that take these cells' populations to the `targets`."""
        shifts = np.zeros((n_rounds, *self.centres.shape), np.float32)
        for shift in shifts:
            means, sizes = self.means(values, weights)
            common = (sizes * (self.targets - means)).sum(0) / sizes.sum()
            shift[:] = (sizes * (self.targets - means) + PRIOR_CELLS * common) / (sizes + PRIOR_CELLS)
            values = self.move(values, shift[None])
        return shifts

    def move(self, values: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        for shift in shifts:
            values = values + self(values) @ shift
        return values


def find_populations(values: np.ndarray, weights: np.ndarray, n_columns: int, rng: np.random.Generator) -> Populations:
    points = values[:, :n_columns]
    centres = values[spread_out(points, int(np.clip(len(points) // 60, 1, MAX_POPULATIONS)), rng)]
    for _ in range(6):
        gaps = (
            (points**2).sum(1)[:, None] - 2 * points @ centres[:, :n_columns].T + (centres[:, :n_columns] ** 2).sum(1)
        )
        width = SOFTNESS * float(gaps.min(1).mean()) + 1e-6
        centres = Populations(centres, centres, n_columns, width / 4).means(values, weights)[0].astype(np.float32)
    targets = Populations(centres, centres, n_columns, width).means(values, weights)[0].astype(np.float32)
    return Populations(centres, targets, n_columns, width)


@dataclass(frozen=True)
class BatchShifts:
    populations: Populations
    shifts: np.ndarray  # batches by rounds by populations by columns

    def __call__(self, values: np.ndarray, codes: np.ndarray) -> np.ndarray:
        moved = np.empty_like(values)
        for code in np.unique(codes):
            moved[codes == code] = self.populations.move(values[codes == code], self.shifts[code])
        return moved


def fit_batch_shifts(
    values: np.ndarray, weights: np.ndarray, codes: np.ndarray, n_columns: int, rng: np.random.Generator
) -> BatchShifts:
    """`codes` numbers the batches from 0, and each has cells."""
    batches = [codes == code for code in range(codes.max() + 1)]
    # The largest batch alone defines the first populations: clusters of all cells would follow the batches.
    largest = max(batches, key=np.sum)
    populations = find_populations(values[largest], weights[largest], n_columns, rng)
    moved = BatchShifts(populations, np.stack([populations.shifts(values[b], weights[b]) for b in batches]))(
        values, codes
    )
    populations = find_populations(moved, weights, n_columns, rng)
    return BatchShifts(populations, np.stack([populations.shifts(values[b], weights[b]) for b in batches]))
