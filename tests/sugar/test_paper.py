"""The published algorithm, against a dense version written from its formulas."""

import anndata as ad
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

import scmanifold as scm
from scmanifold._geometry.kernels import choose_bandwidth
from scmanifold._geometry.neighbors import nearest
from scmanifold._geometry.sketch import Sketch
from scmanifold._sugar.graph import Search
from scmanifold._sugar.level import generation_level, whole_numbers
from scmanifold._sugar.plan import Stratum, plan_generation
from scmanifold._sugar.recipe import choose_recipe


def spiral(n, seed=0):
    rng = np.random.default_rng(seed)
    angle = 5 * rng.random(n) ** 2
    return np.column_stack([np.cos(angle), np.sin(angle), angle / 3]) + rng.normal(0, 0.05, (n, 3))


def dense_bandwidth(rule, x):
    distances = cdist(x, x)
    nearest_first = np.sort(distances, axis=1)
    rules = {
        "std": distances.mean(1).std(ddof=1),
        "knn": nearest_first[:, 5],
        "median": np.median(pdist(x)),
        "minmax": 2 * nearest_first[:, 1].max() ** 2,
    }
    return np.broadcast_to(rules.get(rule, rule), len(x))


def dense_kernel(x, y, bandwidth, decay):
    kernel = np.exp(-((cdist(x, y) / bandwidth[:, None]) ** decay))
    return kernel * (kernel >= 1e-3)


def local_covariances(x):
    return np.array([np.cov(x[row].T) for row in cdist(x, x).argsort(1)[:, :5]])


def run_paper(x, n_new, **options):
    points, recipe = x.astype(np.float32), choose_recipe("paper", 3, **options)
    strata, rng = [Stratum(np.arange(len(x)), n_new)], np.random.default_rng(0)
    return plan_generation(points, np.ones(3), strata, None, recipe, rng)


@pytest.mark.parametrize("rule", ["std", "knn", "median", "minmax", 0.4])
@pytest.mark.parametrize(("decay", "n_steps"), [(2, 1), (3.5, 2)])
def test_degree_level_diffusion_and_rescaling_follow_the_formulas(rule, decay, n_steps):
    x, n_new = spiral(90), 700
    generation = run_paper(x, n_new, bandwidth=rule, decay=decay, n_steps=n_steps)
    (part,) = generation.parts

    bandwidth = dense_bandwidth(rule, x)
    degree = dense_kernel(x, x, bandwidth, decay).sum(1)
    np.testing.assert_allclose(generation.degree, degree, rtol=5e-3)

    c = np.sqrt(np.linalg.det(np.eye(3) + local_covariances(x) / (2 * bandwidth[:, None, None] ** 2)))
    upper = c * (degree.max() - degree)
    level = np.maximum((upper / (degree + 1) - 1 + upper) / 2, 0)
    assert np.abs(part.counts - level * n_new / level.sum()).max() < 1.05

    drawn = part.mixture.draw @ x
    g = dense_kernel(drawn, x, np.sort(cdist(drawn, x), axis=1)[:, 4], decay)
    mgc = (g / degree) @ g.T
    moved = np.linalg.matrix_power(mgc / mgc.sum(1, keepdims=True), n_steps) @ drawn
    expected = moved * np.percentile(drawn, 95, axis=0) / np.percentile(moved, 95, axis=0)
    np.testing.assert_allclose(generation(x.astype(np.float32)), expected, atol=2e-3)


def test_noise_has_the_local_covariance():
    x = spiral(12)
    (part,) = run_paper(x, 60_000).parts
    parent = part.counts.argmax()
    drawn = (part.mixture.draw @ x)[np.repeat(np.arange(12), part.counts) == parent]
    covariance = local_covariances(x)[parent]
    np.testing.assert_allclose(np.cov(drawn.T), covariance, atol=0.05 * covariance.max())
    np.testing.assert_allclose(drawn.mean(0), x[parent], atol=0.05 * covariance.max() ** 0.5)


def test_the_public_call_runs_the_same_steps():
    x = spiral(90)
    adata = ad.AnnData(x.astype(np.float32))
    filled = scm.tl.sugar(adata, recipe="paper", diffusion_bandwidth=100.0, rescale="none")
    degree = dense_kernel(x, x, dense_bandwidth("std", x), 2).sum(1)
    np.testing.assert_allclose(adata.obs["sugar_density"], degree, rtol=5e-3)
    assert filled.X[90:].std(0).max() < 1e-3  # so wide a kernel takes every point to the same mean
    assert filled.uns["sugar"]["n_neighbors"] == 5


def test_population_bandwidth_counts_a_landmark_by_its_weight():
    line = np.linspace(0, 1, 20_000, dtype=np.float32)[:, None]
    rows = np.arange(0, 20_000, 10)
    widths = [
        choose_bandwidth("population", line, Sketch(chosen, np.full(len(chosen), 20_000 / len(chosen))))[0]
        for chosen in (rows, np.arange(20_000))
    ]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)


@given(st.lists(st.floats(1, 1e4), min_size=1, max_size=30), st.integers(1, 10**6), st.integers(0, 99))
def test_levels_are_the_lower_bound_for_one_target(degrees, total, seed):
    rng, degree = np.random.default_rng(seed), np.array(degrees)
    c = rng.uniform(1, 3, len(degree))
    level = generation_level(degree, c, total, "lower")
    target = ((level + 1) * (degree + 1) / c + degree)[level.argmax()]
    np.testing.assert_allclose(level, np.maximum(c * (target - degree) / (degree + 1) - 1, 0), atol=1e-6 * total)
    counts = whole_numbers(level, total, rng)
    assert counts.sum() == total
    assert np.abs(counts - level).max() < 1.001


def test_search_by_regions_finds_most_neighbours_and_keeps_a_rare_cluster_whole():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(12_000, 6)).astype(np.float32)
    points[:20] = points[:20] / 4 + 6
    points[20:400] = points[20]
    graph = Search(points, rng, "cpu").graph(10)
    assert np.array_equal(graph.indices[:, 0], np.arange(len(points)))
    assert graph.indices[:20].max() < 20
    exact = nearest(points[400:1400], points, 10).distances
    assert np.mean(graph.distances[400:1400] <= exact[:, -1:] + 1e-3) > 0.93
