"""A difference between groups in `obs` survives under defaults, and the labels leave no other trace."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import scmanifold as scm

N_TYPES, N_CELLS = 6, 2400
TYPES = np.arange(N_CELLS) % N_TYPES
IS_TREATED = np.arange(N_CELLS) < N_CELLS // 2
TREATED, CONTROL = (TYPES == 0) & IS_TREATED, (TYPES == 0) & ~IS_TREATED


def cells(values, **obs):
    adata = AnnData(values.astype(np.float32))
    for key, column in obs.items():
        adata.obs[key] = column
    return adata


def counts(n_genes=3, fold=1.5, draw=0):
    rates = (4 * np.random.default_rng(0).lognormal(0, 0.5, (N_TYPES, 200)))[TYPES]
    rates[TYPES == 0, :n_genes] = 6
    rates[TREATED, :n_genes] *= fold
    return np.random.default_rng(draw).poisson(rates)


def gaussian(n_features, shift):
    rng = np.random.default_rng(0)
    values = rng.uniform(2, 6, (N_TYPES, n_features))[TYPES] + 0.35 * rng.normal(size=(N_CELLS, n_features))
    values[TREATED, 0] += shift
    return values


def share_kept(adata, n_features):
    before, after = (
        x[TREATED, :n_features].mean() - x[CONTROL, :n_features].mean() for x in (adata.X, adata.layers["mfcgan"])
    )
    return after / before


@pytest.fixture(scope="module")
def fitted():
    adata = cells(counts(), treated=IS_TREATED)
    scm.tl.denoise(adata)
    return adata


@pytest.mark.parametrize(
    ("values", "n_features"),
    [(counts(), 3), (counts(50, 1.1), 50), (gaussian(20, 0.25), 1), (gaussian(150, 0.3), 1)],
    ids=["few genes", "many genes", "panel", "wide table"],
)
def test_a_shift_below_the_noise_of_one_cell_is_kept_only_with_its_column(values, n_features):
    adata = cells(values, treated=IS_TREATED, cell_type=TYPES.astype(str))
    scm.tl.denoise(adata)
    assert share_kept(adata, n_features) == pytest.approx(1, abs=0.2)
    assert list(adata.uns["mfcgan"]["contrasts"]) == ["treated"]
    scm.tl.denoise(adata, contrasts=[])
    assert share_kept(adata, n_features) < 0.7


@pytest.mark.parametrize(
    "column",
    [
        np.where(IS_TREATED, "drug/1 µM", "DMSO"),
        IS_TREATED * 24,
        np.where(IS_TREATED, 0.5, np.nan),
        pd.Categorical(np.where(IS_TREATED, "drug", None), ["unused", "drug"]),
        pd.array(np.where(IS_TREATED, True, None), "boolean"),
        np.array([["drug"] if x else None for x in IS_TREATED], object),
    ],
    ids=["text", "hours", "dose", "categories", "nullable", "lists"],
)
def test_the_condition_may_be_written_in_any_way(column):
    adata = cells(gaussian(20, 0.25), condition=column, size=np.arange(N_CELLS), name=np.arange(N_CELLS).astype(str))
    scm.tl.denoise(adata)
    assert share_kept(adata, 1) == pytest.approx(1, abs=0.2)


def test_a_column_without_an_effect_changes_nothing():
    adata = cells(counts(fold=1), treated=IS_TREATED)
    scm.tl.denoise(adata)
    scm.tl.denoise(adata, contrasts=[], key_added="blind")
    np.testing.assert_array_equal(adata.layers["mfcgan"], adata.layers["blind"])
    assert not len(adata.uns["mfcgan"]["contrasts"])


def test_other_genes_are_denoised_as_before(fitted):
    blind = cells(fitted.X)
    scm.tl.denoise(blind)
    removed, changed = (np.square(blind.layers["mfcgan"] - x)[:, 3:].sum() for x in (fitted.X, fitted.layers["mfcgan"]))
    assert changed < 0.01 * removed


def test_no_value_depends_on_its_cells_label(fitted, reload):
    stored, swapped = reload(fitted), cells(fitted.X, treated=~IS_TREATED)
    scm.tl.project(swapped, stored)
    np.testing.assert_allclose(swapped.layers["mfcgan"], fitted.layers["mfcgan"], atol=1e-3)
    np.testing.assert_allclose(scm.tl.denoised(stored, ["2", "0"]).X, fitted.layers["mfcgan"][:, [2, 0]], atol=1e-3)


def test_new_cells_keep_the_shift_without_a_label(fitted):
    new = cells(counts(draw=1))
    scm.tl.project(new, fitted)
    assert share_kept(new, 3) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(("contrasts", "error"), [("absent", KeyError), (True, KeyError), (["size"], ValueError)])
def test_a_wrong_column_is_refused(contrasts, error):
    adata = cells(gaussian(20, 0), size=np.linspace(0, 1, N_CELLS))
    with pytest.raises(error, match="contrasts="):
        scm.tl.denoise(adata, contrasts=contrasts)
    assert "mfcgan" not in adata.uns
