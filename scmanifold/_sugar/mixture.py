"""Local Gaussian noise and diffusion, as sparse linear maps from real points to new ones."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch

from .._geometry.arrays import slices
from .._geometry.blocks import map_blocks
from .._geometry.kernels import KNN_RANK, affinity, choose_bandwidth
from .._geometry.sketch import sketch
from .degree import N_LANDMARKS
from .graph import product, weight_matrix
from .recipe import Recipe


@dataclass(frozen=True)
class Mixture:
    """New points as weighted sums of real ones, so the same weights give their values in any matrix."""

    draw: sp.csr_array  # new by real
    kernel: sp.csr_array  # new by real
    degree: np.ndarray
    recipe: Recipe

    @property
    def neighbors(self) -> np.ndarray:
        """The real points that each new one was drawn from, its parent first."""
        return self.draw.indices.reshape(self.draw.shape[0], -1)

    def diffuse(self, drawn: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Walk with the MGC kernel G diag(1 / degree) G^T as two sparse products, without forming it."""
        sparsity = (1 / self.degree).astype(np.float32)[:, None]
        own = np.float32(self.recipe.anchored)
        totals = self.kernel @ (sparsity * (self.kernel.sum(0)[:, None] + own))
        moved = drawn
        for _ in range(self.recipe.n_steps):
            moved = product(self.kernel, sparsity * (self.kernel.T @ moved + own * values))
            moved /= np.where(totals > 0, totals, 1)
            alone = np.flatnonzero(totals == 0)
            moved[alone] = drawn[alone]
        return drawn + np.float32(self.recipe.pull) * (moved - drawn)


def draw_mixture(
    points: np.ndarray,
    neighbors: np.ndarray,
    degree: np.ndarray,
    parents: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
    device: torch.device | str,
) -> Mixture:
    """Draw from N(parent, noise^2 local covariance), and link each new point to the real ones around it.

    Centred Gaussian weights on the neighbours have exactly that covariance, so it is never formed.
    """
    local = neighbors[parents, : recipe.n_neighbors].astype(np.int32)
    weights = rng.standard_normal(local.shape, np.float32)
    weights -= weights.mean(1, keepdims=True)
    weights *= recipe.noise / np.sqrt(local.shape[1] - 1)
    weights[:, 0] += 1
    draw = weight_matrix(local, weights, len(points))

    anchors = local if recipe.n_anchors == recipe.n_neighbors else neighbors[parents, : recipe.n_anchors]
    rule = recipe.diffusion_bandwidth
    fixed = None if rule == "knn" else choose_bandwidth(rule, points, sketch(points, N_LANDMARKS, rng), device)[:1]
    affinities = np.empty(anchors.shape, np.float32)

    def link(rows: slice) -> None:
        around = points.take(local[rows], 0)
        offsets = (around if anchors is local else points.take(anchors[rows], 0)) - weights[rows, None] @ around
        distances = np.sqrt(np.einsum("nkd,nkd->nk", offsets, offsets))
        bandwidth = np.sort(distances, axis=1)[:, :KNN_RANK][:, -1:] + np.float32(1e-20) if fixed is None else fixed
        affinities[rows] = affinity(distances, bandwidth, recipe.decay)

    map_blocks(link, slices(len(parents), max(1, 2**14 // anchors.shape[1])), "Diffusion kernel")
    return Mixture(draw, weight_matrix(anchors, affinities, len(points)), degree, recipe)
