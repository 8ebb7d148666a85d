"""Known manifolds with Gaussian noise."""

import numpy as np
import pytest
import torch
from anndata import AnnData
from scipy.ndimage import gaussian_filter, shift
from scipy.spatial import KDTree
from sklearn.datasets import load_digits

import scmanifold as scm
from scmanifold._mfcgan.atlas import Charts
from scmanifold._mfcgan.covering import flat_atlas
from scmanifold._mfcgan.recipes import RECIPES
from scmanifold._mfcgan.training import train


def off_sphere(points):
    return np.abs(np.linalg.norm(points, axis=1) - 1)


def on_sphere(n_points, width):
    points = np.random.default_rng(0).normal(size=(n_points, width))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def test_circle_needs_no_settings(circle):
    record = circle.uns["mfcgan"]
    assert (record["n_dims"], record["noise"]) == (1, "gaussian")
    assert record["sigma"] == pytest.approx(0.01, rel=0.1)
    assert off_sphere(circle.layers["mfcgan"]).mean() < 0.001
    np.testing.assert_allclose(circle.obs["mfcgan_distance"], off_sphere(circle.X), atol=0.004)
    assert (circle.var["mfcgan_signal"] > 0.99).all()


def test_samples_lie_on_the_circle_and_cover_it(circle):
    points = scm.tl.sample(circle, 2000).X
    assert off_sphere(points).mean() < 0.001
    assert np.histogram(np.arctan2(*points.T), 20)[0].min() > 70
    assert np.mean(KDTree(points).query(points, 2)[0][:, 1] > 0) > 0.99  # float32 lets a few coincide
    assert not np.allclose(points, scm.tl.sample(circle, 2000, rng=1).X)


def test_spiral_has_no_stray_lines_and_paths_follow_it(make):
    turns = np.linspace(0.1, 1, 4000)
    spiral = make.noisy(turns[:, None] * make.ring(3 * turns), 0.01)
    scm.tl.denoise(spiral, n_dims=1, sigma=0.01)
    truth = KDTree(spiral.layers["truth"])
    assert truth.query(scm.tl.sample(spiral, 3000).X)[0].max() < 0.02
    distances, places = truth.query(scm.tl.interpolate(spiral, "100", "3900", n_points=300).X)
    assert distances.max() < 0.01
    assert (np.diff(places) > 0).all()


def test_outward_bias_of_a_curved_manifold_is_removed(make):
    ring = make.noisy(make.ring(np.random.default_rng(0).random(20_000)), 0.1)
    scm.tl.denoise(ring, n_dims=1, sigma=0.1)
    assert np.linalg.norm(ring.X, axis=1).mean() - 1 > 0.004
    assert abs(np.linalg.norm(ring.layers["mfcgan"], axis=1).mean() - 1) < 0.0025


@pytest.mark.parametrize("padding", [0, 9, 150])
def test_cylinder_keeps_its_height_which_nothing_predicts(make, padding):
    turns, height = np.random.default_rng(0).random((2, 2000))
    cylinder = make.noisy(np.column_stack([make.ring(turns), 2 * height, np.zeros((2000, padding))]), 0.01)
    scm.tl.denoise(cylinder)
    error = cylinder.layers["mfcgan"] - cylinder.layers["truth"]
    assert cylinder.uns["mfcgan"]["n_dims"] == 2
    assert off_sphere(cylinder.layers["mfcgan"][:, :2]).mean() < 0.003
    assert error[:, 2].std() < 0.012
    assert np.square(error[:, 3:]).sum() <= 0.1 * np.square(cylinder.X[:, 3:]).sum()


def test_path_takes_the_short_way_round(circle):
    angles = np.arctan2(*circle.layers["truth"].T[::-1])
    start, end = (str(np.abs(angles - angle).argmin()) for angle in (2, -2))
    path = scm.tl.interpolate(circle, start, end, n_points=50)
    steps = np.linalg.norm(np.diff(path.X, axis=0), axis=1)
    assert off_sphere(path.X).max() < 0.003
    assert steps.sum() == pytest.approx(2 * np.pi - 4, abs=0.05)
    assert steps.std() < 0.02 * steps.mean()
    np.testing.assert_allclose(path.X[[0, -1]], circle[[start, end]].layers["mfcgan"], atol=1e-3)


@pytest.mark.parametrize("n_other", [20, 500])
def test_no_path_joins_separate_pieces(make, n_other):
    island = 0.1 * make.ring(np.linspace(0, 0.5, n_other)) + 3
    adata = make.noisy(np.vstack([make.ring(np.linspace(0, 1, 1000)), island]), 0.005)
    scm.tl.denoise(adata)
    with pytest.raises(ValueError, match="separate pieces"):
        scm.tl.interpolate(adata, "0", "1010")


def test_tangent_of_a_shifted_digit_is_its_derivative():
    digit = gaussian_filter(np.pad(load_digits().images[9] / 16, 6), 0.8)
    shifts = np.linspace(-3, 3, 300)
    images = AnnData(np.array([shift(digit, (down, 0)).ravel() for down in shifts], np.float32))
    scm.tl.denoise(images)
    scm.tl.intrinsic_dimension(images)
    assert (images.obs["intrinsic_dimension"] == 1).all()
    found = scm.tl.tangents(images, ["40", "150", "222"])
    assert found.shape == (3, 400)
    for loadings, cell in zip(found.X, (40, 150, 222), strict=True):
        derivative = images.X[cell + 1] - images.X[cell - 1]
        assert abs(loadings @ derivative) / np.linalg.norm(derivative) > 0.995


def test_figure_of_eight_has_a_higher_dimension_at_its_crossing(make):
    angles = np.linspace(0, 2 * np.pi, 3000)
    eight = make.noisy(np.column_stack([np.sin(angles), np.sin(2 * angles) / 2]), 0.003)
    scm.tl.intrinsic_dimension(eight)
    from_crossing = np.linalg.norm(eight.layers["truth"], axis=1)
    assert (eight.obs["intrinsic_dimension"][from_crossing < 0.03] == 2).all()
    assert (eight.obs["intrinsic_dimension"][from_crossing > 0.25] == 1).all()


@pytest.mark.parametrize("n_dims", [1, 2, 4, 8])
def test_dimension_of_spheres_among_many_features(make, n_dims):
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(30, n_dims + 1)))[0]
    sphere = make.noisy(on_sphere(1500, n_dims + 1) @ rotation.T, 0.005)
    scm.tl.intrinsic_dimension(sphere)
    assert sphere.obs["intrinsic_dimension"].median() == n_dims


def test_sphere_of_many_dimensions(make):
    sphere = make.noisy(on_sphere(3000, 5), 0.01)
    scm.tl.denoise(sphere)
    assert sphere.uns["mfcgan"]["n_dims"] == 4
    assert off_sphere(sphere.layers["mfcgan"]).mean() < 0.4 * off_sphere(sphere.X).mean()


def test_networks_bend_flat_charts_when_held_out_points_gain(make):
    points, rng = make.noisy(on_sphere(3000, 3), 0.002).X, np.random.default_rng(0)
    flat = flat_atlas(points, 2, None, rng)
    trained = train(flat, points, RECIPES["default"], None, rng, torch.device("cpu"))
    before, after = (off_sphere(Charts(atlas).project(points)).mean() for atlas in (flat, trained.atlas))
    assert trained.n_steps > 0
    assert after < 0.6 * before
