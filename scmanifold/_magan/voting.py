"""Labels by the vote of neighbours in the joint embedding."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import expit

from .._geometry.neighbors import nearest
from .._geometry.sketch import equal_quotas, uniform_rows

MAX_VOTERS = 5000
N_NEIGHBORS = 15
MIN_SUPPORT = 0.3  # below this a cell has no counterpart
LABEL_REACH = 0.55  # how much further than any source cell the nearest labelled one may be, on the unit sphere


@dataclass(frozen=True)
class Voters:
    points: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    unlabelled: np.ndarray  # points
    n_labels: int

    def __call__(self, points: np.ndarray, support: np.ndarray, device: torch.device | str = "cpu") -> np.ndarray:
        """Columns: the label's code, or -1, and its probability. `support` is one column."""
        n_neighbors = int(np.clip(len(self.codes) // (3 * self.n_labels), 3, N_NEIGHBORS))
        found = nearest(points, self.points, n_neighbors, device=device)
        # A small group must not be outvoted by cells that are much further away.
        closeness = np.exp(-4 * (found.distances**2 - found.distances[:, :1] ** 2))
        slots = self.codes[found.indices] + self.n_labels * np.arange(len(points))[:, None]
        votes = np.bincount(
            slots.ravel(), (closeness * self.weights[found.indices]).ravel(), len(points) * self.n_labels
        )
        votes = votes.reshape(len(points), self.n_labels)
        support = support[:, 0]
        if len(self.unlabelled):
            beyond = found.distances[:, 0] - nearest(points, self.unlabelled, 1, device=device).distances[:, 0]
            support = support * expit((LABEL_REACH - beyond) / 0.06)
        return np.column_stack(
            [np.where(support < MIN_SUPPORT, -1, votes.argmax(1)), support * votes.max(1) / votes.sum(1)]
        )


def choose_voters(points: np.ndarray, codes: np.ndarray, support: np.ndarray, rng: np.random.Generator) -> Voters:
    """A bounded number of labelled cells, with the rare labels whole. Cells with no counterpart hardly count."""
    sizes = np.bincount(codes[codes >= 0])
    quotas = equal_quotas(sizes, max(MAX_VOTERS, N_NEIGHBORS * len(sizes)))
    rows = np.concatenate(
        [np.flatnonzero(codes == c)[uniform_rows(sizes[c], quotas[c], rng)] for c in range(len(sizes))]
    )
    weights = np.sqrt(sizes[codes[rows]] / quotas[codes[rows]]) * (0.01 + support[rows])
    unlabelled = np.flatnonzero(codes < 0)
    return Voters(
        points[rows], codes[rows], weights, points[unlabelled[uniform_rows(len(unlabelled), 1000, rng)]], len(sizes)
    )
