"""The whole method: who is multiplied, how often, and from which neighbours."""

from dataclasses import dataclass

import numpy as np
import torch

from .degree import dilution, measure_density
from .graph import Search, neighbor_mean
from .level import generation_level, whole_numbers
from .mixture import Mixture, draw_mixture
from .outliers import Evidence, find_outliers
from .recipe import Recipe
from .rescale import match_percentile, match_quantiles

N_COVARIANCE = 5
SM = 3
CAP = None
FLOOR = 1.0


@dataclass(frozen=True)
class Stratum:
    """Real points whose new points are made from them alone."""

    rows: np.ndarray
    n_new: int
    grouped: bool = False  # the rows are one labelled group, not a mixture of populations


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
        for part in self.parts:
            real = values if len(part.rows) == len(values) else values[part.rows]
            start = part.mixture.draw @ real
            moved = part.mixture.diffuse(start, real)
            new.append(match_quantiles(moved, real, part.counts) if self.recipe.rescale == "quantiles" else moved)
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
    search = Search(points, rng, device)
    graph = search.graph(n_neighbors)
    overall = measure_density(signal, graph.indices, recipe, rng, device)
    outliers = np.zeros(len(points), bool) if evidence is None else find_outliers(search, graph, evidence)

    parts = []
    for stratum in strata:
        rows = stratum.rows
        if outliers[rows].mean() < 0.5 and np.sum(~outliers[rows]) > 2:  # else they are what the user asked for
            rows = rows[~outliers[rows]]
        if len(rows) == len(points):
            neighbors, density = graph.indices, overall
        else:
            own = Search(points[rows], rng, device).graph(n_neighbors)
            neighbors = own.indices
            floor = (
                FLOOR * np.median(np.linalg.norm(signal[rows] - signal[rows[neighbors[:, :5][:, -1]]], axis=1))
                if stratum.grouped and recipe.smooth
                else 0
            )
            density = measure_density(signal[rows], neighbors, recipe, rng, device, floor)
        spread = dilution(density, neighbors[:, : min(recipe.n_neighbors, N_COVARIANCE)])
        level = generation_level(density.degree, spread, stratum.n_new, recipe.bound)
        if recipe.smooth:
            level = neighbor_mean(level, neighbors[:, :SM])
        counts = whole_numbers(level, stratum.n_new, rng)
        parents = np.repeat(np.arange(len(rows)), counts)
        mixture = draw_mixture(points[rows], neighbors, density.degree, parents, recipe, rng, device)
        parts.append(Part(rows, counts, mixture))
    parents = np.concatenate([np.empty(0, np.int64), *(np.repeat(part.rows, part.counts) for part in parts)])
    return Generation(parts, recipe, parents, overall.degree, outliers)
