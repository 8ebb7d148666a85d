"""The whole method: who is multiplied, how often, and from which neighbours."""

from dataclasses import dataclass

import numpy as np
import torch

from .._geometry.kernels import POPULATION_SHARE
from .._geometry.neighbors import Neighbors
from .._geometry.threads import own_threads
from .degree import Density, dilution, measure_density, noise_correction
from .graph import Search, product, subgraph
from .level import generation_level, whole_numbers
from .mixture import Mixture, draw_mixture
from .outliers import RANK, Evidence, strays, trust_points
from .recipe import Recipe
from .rescale import match_percentile, match_quantiles

FINE_SHARE = 0.006  # enough where the noise correction sees the larger scale
MAX_POPULATION = 0.25  # a small population is filled to about this share of the result, at most
BASE_LEVEL = 0.06  # of the mean, so that the few new cells of a common type are not all from its fringe
N_COVARIANCE = 5  # neighbours behind the determinant in the bounds
MIN_STEPS = {"populations": 0.0, "along": 0.7, "group": 2.0}  # within a group, noise must not pass for sparsity


@dataclass(frozen=True)
class Stratum:
    """Real points whose new points are made from them alone."""

    rows: np.ndarray
    n_new: int
    aim: str = "populations"  # even out "populations"; fill one group evenly "along" itself; or enlarge a "group"


@dataclass(frozen=True)
class Part:
    """The new points of one stratum."""

    rows: np.ndarray
    counts: np.ndarray  # new points for each of `rows`
    mixture: Mixture


@dataclass(frozen=True)
class Generation:
    parts: list[Part]
    recipe: Recipe
    parents: np.ndarray  # for each new point
    degree: np.ndarray  # for each real point, among all of them
    outliers: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The new points' values in any dense matrix of the real points."""
        new, drawn = [np.empty((0, values.shape[1]), np.float32)], []
        amounts = (values.min(0) >= 0) & (self.recipe.rescale == "quantiles")
        for part in self.parts:
            real = values.take(part.rows, 0)
            start = product(part.mixture.draw, real)
            moved = part.mixture.diffuse(start, real)
            new.append(match_quantiles(moved, real, part.counts, amounts))
            if self.recipe.rescale == "percentile":
                drawn.append(start)
        return match_percentile(np.vstack(new), np.vstack(drawn)) if drawn else np.vstack(new)

    def neighbors(self) -> np.ndarray:
        """The real points behind each new point, its parent first. Small strata repeat theirs."""
        width = min(self.recipe.n_neighbors, len(self.degree))
        found = [np.empty((0, width), np.int32)]
        for part in self.parts:
            local = part.mixture.neighbors
            found.append(part.rows.astype(np.int32)[local[:, np.arange(width) % local.shape[1]]])
        return np.vstack(found)


@own_threads()
def plan_generation(
    points: np.ndarray,
    weights: np.ndarray,
    strata: list[Stratum],
    evidence: Evidence | None,
    recipe: Recipe,
    rng: np.random.Generator,
    device: torch.device | str = "cpu",
) -> Generation:
    """Run SUGAR within each stratum. `weights` scale the coordinates where the recipe denoises them."""
    n_neighbors = max(recipe.n_neighbors, recipe.n_anchors, 10)
    signal = points * weights if recipe.smooth else points
    noisy = recipe.smooth and bool(np.any(weights != 1))
    share = FINE_SHARE if noisy else POPULATION_SHARE
    search = Search(points, rng, device)
    graph = search.graph(n_neighbors)
    overall = measure_density(signal, graph.indices, recipe, rng, device, share)
    trust, isolated = np.ones(len(points)), np.zeros(len(points), bool)
    if evidence is not None:
        trust, isolated = trust_points(search, graph, weights, evidence)
    outliers = isolated | (trust == 0)

    parts = []
    for stratum in strata:
        rows = search.by_region(stratum.rows)
        if evidence is not None and stratum.aim != "populations" and isolated[rows].any():
            astray = strays(Search(points[rows], rng, device).graph(RANK + 1), evidence.residuals[rows])
            outliers[rows] = (isolated[rows] & astray) | (trust[rows] == 0)
        if outliers[rows].mean() < 0.5 and np.sum(~outliers[rows]) > 2:  # else they are what the user asked for
            rows = rows[~outliers[rows]]
        outliers[rows] = False
        if len(stratum.rows) == len(points) and stratum.aim == "populations":
            own = subgraph(graph, rows)
            density = Density(overall.points[rows], overall.bandwidth[rows], overall.degree[rows])
        else:
            own = Search(points[rows], rng, device).graph(n_neighbors)
            density = measure_density(signal[rows], own.indices, recipe, rng, device, share, MIN_STEPS[stratum.aim])
        level = _levels(stratum, own, density, np.maximum(trust[rows], 0.01), recipe, noisy, rng)
        counts = whole_numbers(level, stratum.n_new, rng)
        parents = np.repeat(np.arange(len(rows)), counts)
        settings = recipe if stratum.aim == "populations" else recipe.within_groups()
        mixture = draw_mixture(points[rows], own.indices, density.degree, parents, settings, rng, device)
        parts.append(Part(rows, counts, mixture))
    parents = np.concatenate([np.empty(0, np.int64), *(np.repeat(part.rows, part.counts) for part in parts)])
    return Generation(parts, recipe, parents, overall.degree, outliers)


def _levels(
    stratum: Stratum,
    graph: Neighbors,
    density: Density,
    trust: np.ndarray,
    recipe: Recipe,
    noisy: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """Each point's share of the stratum's new points."""
    degree, spread = density.degree, dilution(density, graph.indices[:, : min(recipe.n_neighbors, N_COVARIANCE)])
    if stratum.aim == "group" and recipe.bound == "lower":
        return spread / (degree + 1)  # the bound for a high target; a low one would fill only the group's fringe
    if stratum.aim != "populations":
        return generation_level(degree, spread, stratum.n_new, recipe.bound)
    limits: np.ndarray | float = np.inf
    if noisy:
        correction, reach = noise_correction(graph, rng)
        degree, limits = degree * correction, MAX_POPULATION * (len(degree) + stratum.n_new) / reach
    level = generation_level(degree, spread, stratum.n_new, recipe.bound, limits)
    if recipe.bound == "lower":
        level += BASE_LEVEL * np.average(level, weights=trust)
    return level * trust
