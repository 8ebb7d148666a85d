"""Neighbours, principal components and sketches, against SciPy and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from sklearn.decomposition import PCA

from scmanifold._geometry.arrays import column_correlations, moments
from scmanifold._geometry.neighbors import nearest, nearest_others
from scmanifold._geometry.reduction import fit_reduction
from scmanifold._geometry.sketch import equal_quotas, sketch


@given(st.integers(1, 2000), st.integers(1, 30), st.integers(1, 40), st.sampled_from([0, 1e4]))
def test_neighbours_are_those_of_a_tree(n_points, width, k, offset):
    rng = np.random.default_rng(n_points)
    reference, queries = ((rng.normal(size=(n, width)) + offset).astype(np.float32) for n in (n_points, 70))
    found = nearest(queries, reference, k)
    expected = KDTree(reference).query(queries, range(1, min(k, n_points) + 1))[0]
    reached = np.linalg.norm(queries[:, None] - reference[found.indices], axis=2)
    np.testing.assert_allclose(found.distances**2, expected**2, atol=1e-4)
    np.testing.assert_allclose(reached**2, expected**2, atol=1e-4)
    assert all(len(set(row)) == len(row) for row in found.indices)


def test_identical_points_are_not_their_own_neighbours():
    points = np.repeat([[0.0, 0], [5, 5]], 200, axis=0)
    found = nearest_others(points, 10)
    assert (found.indices != np.arange(400)[:, None]).all()
    assert (points[found.indices] == points[:, None]).all()


@pytest.mark.parametrize("n_features", [20, 600])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_components_are_those_of_scikit_learn(n_features, container):
    rng = np.random.default_rng(0)
    rates = np.exp((rng.normal(size=(800, 3)) * [0.8, 0.5, 0.3]) @ rng.normal(size=(3, n_features)))
    values = np.log1p(rng.poisson(rates)).astype(np.float32)
    values[0, 0] = 1000
    scaled = np.clip((values - values.mean(0)) / values.std(0), -10, 10)
    pca = PCA(3, svd_solver="full").fit(scaled)
    reduction = fit_reduction(container(values), 3, rng)
    found, expected = reduction(container(values)), pca.transform(scaled)
    np.testing.assert_allclose(found * np.sign(column_correlations(found, expected)), expected, atol=0.02)
    np.testing.assert_allclose(reduction.variances, pca.explained_variance_, rtol=0.005)


def test_without_standardising_distances_are_kept():
    values = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32) * [1, 10, 100, 1]
    points = fit_reduction(values, 4, np.random.default_rng(0), standardize=False)(values)
    np.testing.assert_allclose(*(np.linalg.norm(x - x[0], axis=1) for x in (points, values)), rtol=1e-4)


def test_sparse_moments():
    values = sp.random(100, 30, 0.1, "csr", np.float32, np.random.default_rng(0))
    np.testing.assert_allclose(moments(values), [values.toarray().mean(0), values.toarray().var(0)], rtol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_a_sketch_keeps_rare_cells_and_its_weights_restore_the_shares(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(50_000, 8)).astype(np.float32)
    points[:50, 0] += 25
    chosen = sketch(points, 2000, rng)
    rare = chosen.rows < 50
    assert len(np.unique(chosen.rows)) == 2000
    assert rare.sum() >= 20  # a uniform sample has 2
    assert chosen.weights[rare].sum() == pytest.approx(50, rel=0.05)
    assert chosen.weights.sum() == pytest.approx(50_000)


@given(st.lists(st.integers(0, 100), min_size=1, max_size=12), st.integers(0, 600))
def test_quotas_are_as_equal_as_sizes_allow(sizes, total):
    sizes = np.array(sizes)
    quotas = equal_quotas(sizes, total)
    assert quotas.sum() == min(total, sizes.sum())
    assert (quotas <= sizes).all()
    assert (quotas[quotas < sizes] >= quotas.max() - 1).all()
