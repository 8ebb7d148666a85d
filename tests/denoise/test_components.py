"""The parts of the method, against independent implementations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import scmanifold as scm
from scmanifold._adata.counts import find_counting
from scmanifold._mfcgan.fitting_step import FittingStep
from scmanifold._mfcgan.noise import count_posterior
from scmanifold._mfcgan.polynomial import derivatives, monomials, terms
from scmanifold._mfcgan.recipes import RECIPES
from scmanifold._mfcgan.training import Game, one_chart, with_networks


def fitting_step_by_definition(point, samples, ball, across, along):
    def taper(distance, radius):
        return np.select([distance <= radius / 2, distance < radius], [1, (1 - (2 * distance / radius - 1) ** 2) ** 3])

    distances = np.linalg.norm(samples - point, axis=1)
    axis = point - np.average(samples, 0, np.where(distances < ball, (1 - (distances / ball) ** 2) ** 3, 0))
    axis /= np.linalg.norm(axis)
    heights = (samples - point) @ axis
    widths = np.linalg.norm(samples - point - np.outer(heights, axis), axis=1)
    return np.average(samples, 0, taper(widths, across) * taper(np.abs(heights), along))


def test_fitting_step(make):
    samples = make.noisy(make.ring(np.linspace(0, 1, 8000)), 0.01).X
    points = np.vstack([1.02 * make.ring(np.linspace(0, 1, 40)), [[5, 5]]]).astype(np.float32)
    moved = FittingStep(torch.tensor(samples), 0.01)(torch.tensor(points[None]))[0].numpy()
    expected = [fitting_step_by_definition(point, samples, 0.05, 0.01, 0.05) for point in points[:-1]]
    np.testing.assert_allclose(moved[:-1], expected, atol=1e-5)
    np.testing.assert_array_equal(moved[-1], points[-1])
    assert np.abs(np.linalg.norm(moved[:-1], axis=1) - 1).mean() < 0.004


def test_discriminators_and_radii_learn(make):
    points, rng = make.noisy(make.ring(np.linspace(0, 1, 2000)), 0.01).X, np.random.default_rng(0)
    atlas = with_networks(one_chart(points, 1, 0.01), RECIPES["paper"], rng)
    game = Game(atlas, points, RECIPES["paper"], rng, torch.device("cpu"))
    radii = game.fitting_step.log_radii.detach().clone()
    for _ in range(40):
        game.step(2e-4, discriminate=True)
    real, generated = torch.tensor(points[None]), game.charts.generate(torch.linspace(-1, 1, 100)[None, :, None])
    assert game.data_judge(real).mean() > game.data_judge(generated).mean() + 0.1
    assert (game.fitting_step.log_radii != radii).all()


def test_paper_recipe_learns_an_arc(make):
    arc = make.noisy(make.ring(np.linspace(0, 0.4, 400)), 0.03)
    scm.tl.denoise(arc, n_dims=1, sigma=0.03, recipe="paper", max_steps=500)
    record = arc.uns["mfcgan"]
    assert (record["n_charts"], record["degree"], record["n_steps"]) == (1, 0, 500)
    assert set(record["history"]) == {"cycle", "adversarial"}
    for points in (arc.layers["mfcgan"], scm.tl.sample(arc, 200).X, scm.tl.interpolate(arc, "50", "350").X):
        assert np.abs(np.linalg.norm(points, axis=1) - 1).mean() < 0.03
        assert np.ptp(points[:, 0]) > 1.2


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_trained_networks_survive_saving(rna, reload, recipe):
    scm.tl.denoise(rna, recipe=recipe, max_steps=2, loss_weights={"adversarial": 1})
    assert "generators" in rna.uns["mfcgan"]["model"]["manifold"]["atlas"]
    np.testing.assert_allclose(scm.tl.denoised(reload(rna), "CD4").X, rna[:, "CD4"].layers["mfcgan"], rtol=1e-3)


def test_divergence_writes_nothing(panel):
    with pytest.raises(FloatingPointError, match="diverged"):
        scm.tl.denoise(panel, loss_weights={"cycle": 1e300}, max_steps=5)
    assert not panel.uns
    assert not panel.obsm


@given(st.integers(1, 4), st.integers(1, 4), st.integers(0, 100))
def test_polynomial_derivatives(n_dims, degree, seed):
    rng = np.random.default_rng(seed)
    coefficients = rng.normal(size=len(terms(n_dims, degree)))
    point = torch.tensor(rng.normal(size=n_dims), requires_grad=True)
    powers = monomials(point, degree)
    np.testing.assert_allclose(powers.detach(), [point.detach()[list(term)].prod() for term in terms(n_dims, degree)])
    (gradient,) = torch.autograd.grad(powers @ torch.tensor(coefficients), point)
    np.testing.assert_allclose(derivatives(n_dims, degree) @ coefficients @ powers.detach().numpy(), gradient)


@pytest.mark.parametrize(("count", "mean", "dispersion"), [(0, 0.3, 0.5), (7, 2.0, 0.2), (1, 9.0, 0.9)])
def test_count_posterior_is_bayes_rule(count, mean, dispersion):
    rates = np.linspace(1e-6, 60, 200_000)
    belief = stats.gamma.pdf(rates, 1 / dispersion, scale=mean * dispersion) * stats.poisson.pmf(count, rates)
    found = count_posterior(*(torch.tensor([float(x)]) for x in (count, mean, dispersion)))
    assert found.item() == pytest.approx(np.average(rates, weights=belief), rel=1e-3)


@given(st.sampled_from([np.e, 2, 10, None]), st.sampled_from([100, 1e4, 1e6]), st.integers(0, 100))
def test_counts_are_recovered_from_normalised_values(base, total, seed):
    counts = np.random.default_rng(seed).poisson(np.geomspace(0.05, 30, 150), (40, 150))
    values = counts / counts.sum(1, keepdims=True) * total
    values = (values if base is None else np.log1p(values) / np.log(base)).astype(np.float32)
    counting = find_counting(values, "counts" if base is None else "transformed")
    found, steps = counting.recover(values)
    np.testing.assert_allclose(found, counts, atol=0.01)
    np.testing.assert_allclose(counting.depths(found, steps), counts.sum(1), rtol=1e-3)
    np.testing.assert_allclose(counting.restore(found, steps), values, rtol=1e-4)


def test_intensities_and_pixels_are_not_taken_for_counts(panel):
    assert find_counting(np.rint(panel.X), "transformed") is None
    assert find_counting(panel.X, "transformed") is None
