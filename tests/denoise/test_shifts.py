"""A faint shift in half of one population is kept without its label, and noise is not."""

import numpy as np
import pytest
from anndata import AnnData

import scmanifold as scm
from scmanifold._mfcgan.directions import sparse_directions
from scmanifold._mfcgan.programmes import _gene_shares
from scmanifold._mfcgan.wide_markers import marker_shares

N_TYPES, N_CELLS = 6, 2400
TYPES = np.arange(N_CELLS) % N_TYPES
IS_TREATED = np.arange(N_CELLS) < N_CELLS // 2
TREATED, CONTROL = (TYPES == 0) & IS_TREATED, (TYPES == 0) & ~IS_TREATED


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def denoised(values):
    adata = AnnData(values.astype(np.float32))
    scm.tl.denoise(adata)
    return adata.layers["mfcgan"]


def share_kept(values):
    """Of the shift in the first feature."""
    before, after = (x[TREATED, 0].mean() - x[CONTROL, 0].mean() for x in (values, denoised(values)))
    return after / before


def panel(rng, noise=0.25):
    """The clean values of 20 markers, and the measured ones."""
    clean = rng.uniform(2, 6, (N_TYPES, 20))[TYPES]
    return clean, clean + noise * rng.normal(size=clean.shape)


def shares_by_type(values, clean):
    return marker_shares(values, values - clean, [np.arange(x, N_CELLS, N_TYPES) for x in range(N_TYPES)])


def test_a_shift_in_a_bursty_gene(rng):
    rates = rng.lognormal(0, 1, (N_TYPES, 150))[TYPES]
    rates[:, 0] = np.where(TYPES == 0, 0.5 * rng.gamma(0.1, 10, N_CELLS), 3 * TYPES)
    rates[TREATED, 0] *= 4
    assert share_kept(rng.poisson(rates)) == pytest.approx(1, abs=0.2)


def test_a_programme_that_the_manifold_holds_in_part(rng):
    rates = (4 * rng.lognormal(0, 0.5, (N_TYPES, 300)))[TYPES]
    rates[TYPES == 0, :20] = 6
    responding = TREATED & (np.arange(N_CELLS) % 4 == 0)
    rates[responding, :20] *= 1.4
    values = rng.poisson(rates)
    before, after = (x[responding, :20].mean() - x[CONTROL, :20].mean() for x in (values, denoised(values)))
    assert after / before == pytest.approx(1, abs=0.2)


def test_noise_alone_makes_no_programme(rng):
    assert sparse_directions(rng.normal(size=(400, 200)), np.ones(200, bool)).shape == (200, 0)


@pytest.mark.parametrize(("n_large", "has_signal", "share"), [(10, True, 0.937), (3, True, 0.181), (3, False, 0)])
def test_large_counts_widen_a_gene_unless_they_are_strays(n_large, has_signal, share):
    squares = np.ones((1000, 1))
    squares[:n_large] = 300
    assert _gene_shares(squares, np.ones_like(squares), np.array([has_signal])).max() == pytest.approx(share, abs=1e-3)


def test_a_shift_that_tilts_the_chart(rng):
    _, values = panel(rng)
    values[TREATED, 0] += 0.5
    assert share_kept(values) == pytest.approx(1, abs=0.2)


def test_a_shift_in_a_marker_that_is_noisier_elsewhere(rng):
    noise = np.full((N_CELLS, 20), 0.4)
    noise[TYPES == 0, 0] = 0.1
    _, values = panel(rng, noise)
    values[TREATED, 0] += 0.5
    assert share_kept(values) == pytest.approx(1, abs=0.2)


def test_only_the_shifted_marker_of_the_shifted_type_is_given_back(rng):
    clean, values = panel(rng)
    values[TREATED, 0] += 0.5
    clean[TYPES == 0, 0] += 0.25
    shares = shares_by_type(values, clean)
    assert shares[0, 0] == 1
    assert shares.ravel()[1:].mean() < 0.02


def test_low_counts_are_not_two_groups(rng):
    clean, values = panel(rng)
    values[:, 0] = np.log1p(rng.poisson(0.6, N_CELLS))
    clean[:, 0] = values[:, 0].mean()
    assert shares_by_type(values, clean)[:, 0].max() == 0


def test_constant_and_repeated_markers_are_not_given_back(rng):
    clean, values = panel(rng)
    for x in (clean, values):
        x[:, 0], x[:, 1] = 3, x[:, 2]
    assert shares_by_type(values, clean)[:, :3].max() == 0
