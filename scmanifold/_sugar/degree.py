"""How densely the manifold is sampled around each point."""

from dataclasses import dataclass

import numpy as np
import torch

from .._geometry.arrays import slices
from .._geometry.blocks import map_blocks
from .._geometry.kernels import POPULATION_SHARE, choose_bandwidth, kernel_sums
from .._geometry.neighbors import Neighbors
from .._geometry.sketch import sketch
from .graph import neighbor_mean, product, weight_matrix
from .recipe import Recipe

N_LANDMARKS = 1500
N_SMOOTHING = 10
WHITENING = 0.25  # components are divided by their variance to this power
WALK_STEPS = 6
MIN_PROBES, MAX_PROBES = 32, 512  # the cells of an island share one error, which matters most in small data
REACH_POWER, NOISE_POWER, LOOSENESS_POWER = 0.75, 0.6, 1.5


@dataclass(frozen=True)
class Density:
    points: np.ndarray  # where it was measured
    bandwidth: np.ndarray
    degree: np.ndarray  # 1 for a point on its own


def signal_weights(variances: np.ndarray, n_features: int) -> np.ndarray:
    """Factors that mute the principal components which hold only noise, and bring the others closer in size.

    Where components were discarded, the last one kept shows the level of the noise.
    """
    if len(variances) >= n_features or not variances[-1] < variances[0] / 2:
        return np.ones(len(variances), np.float32)
    variances = np.maximum(variances, 1e-4 * variances[0])
    return ((1 - variances[-1] / variances) * (variances[0] / variances) ** WHITENING).astype(np.float32)


def measure_density(
    points: np.ndarray,
    neighbors: np.ndarray,
    recipe: Recipe,
    rng: np.random.Generator,
    device: torch.device | str,
    share: float = POPULATION_SHARE,
    min_steps: float = 0,
) -> Density:
    """The sum of each point's affinities to all points: exact up to 1,500, and from weighted landmarks beyond.

    The `population` bandwidth reaches `share` of the points, and at least `min_steps` steps to a near neighbour.
    """
    smallest = 0.0
    if min_steps and recipe.bandwidth == "population":
        smallest = min_steps * float(np.median(np.linalg.norm(points - points[neighbors[:, :5][:, -1]], axis=1)))
    if recipe.smooth:
        points = neighbor_mean(points, neighbors[:, : min(N_SMOOTHING, 1 + len(points) // 4)])
    landmarks = sketch(points, N_LANDMARKS, rng)
    bandwidth = np.maximum(choose_bandwidth(recipe.bandwidth, points, landmarks, device, share), smallest)
    sums = kernel_sums(points, points[landmarks.rows], landmarks.weights, bandwidth, recipe.decay, device)
    sums[landmarks.rows] -= landmarks.weights  # a point counts itself once, whether or not it is a landmark
    return Density(points, bandwidth, 1 + np.maximum(sums, 0))


def noise_correction(graph: Neighbors, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A factor on the degree that tells a small population from a large, noisy one; and each point's reach.

    It grows with the usual distance between neighbours there, and with the reach: how many points a short random walk
    covers. That is 1 / |row of P^t|^2, which random probes estimate without the power of P. It falls where a point is
    looser than its neighbours, which is how a small population shows when it borders on a large one.
    """
    neighbors = graph.indices[:, :N_SMOOTHING]
    links = weight_matrix(neighbors, 1, len(neighbors))
    links = links + links.T
    n_links = links.sum(1)[:, None]
    n_probes = int(np.clip(600_000 // len(neighbors), MIN_PROBES, MAX_PROBES))
    probes = rng.standard_normal((len(neighbors), n_probes), np.float32)
    for _ in range(WALK_STEPS):
        probes = product(links, probes)
        probes /= n_links
    radius = graph.distances[:, neighbors.shape[1] - 1]
    radius = np.maximum(radius, 0.25 * radius.mean() + 1e-20)  # identical cells are not a small population
    noise = neighbor_mean(radius, neighbors)
    reach = n_probes / np.einsum("ij,ij->i", probes, probes)
    factor = reach**REACH_POWER * noise**NOISE_POWER * (noise / radius) ** LOOSENESS_POWER
    return factor / np.median(factor), reach


def dilution(density: Density, neighbors: np.ndarray) -> np.ndarray:
    """det(I + S / (2 bandwidth^2))^(1/2): how many points drawn with local covariance S add 1 to their parent's degree.

    The determinant is taken on the neighbours' Gram matrix, which has the eigenvalues of S.
    """
    k = neighbors.shape[1]

    def determinants(rows: slice) -> np.ndarray:
        local = density.points.take(neighbors[rows], 0).astype(np.float64)
        local -= local.mean(1, keepdims=True)
        local /= density.bandwidth[rows, None, None]
        return np.exp(np.linalg.slogdet(np.eye(k) + local @ local.transpose(0, 2, 1) / (2 * (k - 1)))[1] / 2)

    return np.concatenate(map_blocks(determinants, slices(len(neighbors), max(1, 2**14 // k)), "Local spread"))


def compare_densities(
    points: np.ndarray, real: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The mean affinity of the points at `rows` to the `real` ones and to all, with one bandwidth for both."""
    sets = [(members, sketch(members, 2 * N_LANDMARKS, rng)) for members in (points[real], points)]
    bandwidth = np.full(len(rows), choose_bandwidth("population", *sets[0])[0])
    before, after = (
        np.maximum(kernel_sums(points[rows], members[landmarks.rows], landmarks.weights, bandwidth), 1) / len(members)
        for members, landmarks in sets
    )
    return before, after
