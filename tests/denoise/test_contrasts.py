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
        IS_TREATED.astype(">f4"),
        np.where(IS_TREATED, 0.5, np.nan),
        pd.Categorical(np.where(IS_TREATED, "drug", None), ["unused", "drug"]),
        pd.array(np.where(IS_TREATED, True, None), "boolean"),
        np.array([["drug"] if x else None for x in IS_TREATED], object),
    ],
    ids=["text", "hours", "big-endian", "dose", "categories", "nullable", "lists"],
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
    assert changed < 0.02 * removed


def test_no_value_depends_on_its_cells_label(fitted, reload):
    stored, swapped = reload(fitted), cells(fitted.X, treated=~IS_TREATED)
    scm.tl.project(swapped, stored)
    np.testing.assert_allclose(swapped.layers["mfcgan"], fitted.layers["mfcgan"], atol=1e-3)
    np.testing.assert_allclose(scm.tl.denoised(stored, ["2", "0"]).X, fitted.layers["mfcgan"][:, [2, 0]], atol=1e-3)


def test_new_cells_keep_the_shift_without_a_label(fitted):
    new = cells(counts(draw=1))
    scm.tl.project(new, fitted)
    assert share_kept(new, 3) == pytest.approx(1, abs=0.2)


def test_a_condition_that_shows_only_in_the_samples_names():
    adata = cells(gaussian(20, 0.25), sample=(np.arange(N_CELLS) // 300).astype(str))
    scm.tl.denoise(adata)
    assert share_kept(adata, 1) == pytest.approx(1, abs=0.2)


def test_a_gene_induced_from_nothing():
    values = counts(fold=1)
    values[:, 0] = np.random.default_rng(0).poisson(0.25 * TREATED)
    adata = cells(values, treated=IS_TREATED)
    scm.tl.denoise(adata)
    assert share_kept(adata, 1) == pytest.approx(1, abs=0.2)


def test_a_faint_shift_in_one_large_population():
    rng = np.random.default_rng(0)
    values, treated = rng.normal(size=(8000, 2)) @ rng.normal(size=(2, 120)), np.arange(8000) % 2 == 0
    values += rng.normal(size=values.shape)
    values[:, 0] = rng.normal(size=8000) + 0.15 * treated
    adata = cells(values, treated=treated)
    scm.tl.denoise(adata)
    before, after = (x[treated, 0].mean() - x[~treated, 0].mean() for x in (values, adata.layers["mfcgan"]))
    assert after / before == pytest.approx(1, abs=0.2)


def test_other_real_effects_do_not_crowd_the_condition_out():
    values, rng = gaussian(150, 0.4), np.random.default_rng(1)
    flags = {f"flag{i}": rng.random(N_CELLS) < 0.5 for i in range(20)}
    values[:, 1:21] += 0.3 * np.column_stack(list(flags.values()))
    adata = cells(values, **flags, treated=IS_TREATED)
    scm.tl.denoise(adata)
    assert share_kept(adata, 1) == pytest.approx(1, abs=0.2)


def test_treated_cells_outside_the_fit_are_contrasted_too():
    adata = cells(gaussian(20, 0.25), control=~IS_TREATED, donor=np.arange(N_CELLS) // N_TYPES % 2)
    scm.tl.denoise(adata, fit_on="control", batch_key="donor")
    assert share_kept(adata, 1) == pytest.approx(1, abs=0.2)


def test_labels_drawn_from_the_data_bring_no_noise_back():
    values, rng = gaussian(20, 0), np.random.default_rng(0)
    parts = [np.digitize(x, np.quantile(x, [0.3, 0.7])) for x in (values - values[:N_TYPES][TYPES]).T[:2]]
    subtypes = [f"{t} {p}" for t, p in zip(TYPES, np.where(TYPES == 0, parts[0], 0), strict=True)]
    adata = cells(
        values,
        leiden=parts[0],
        coarse=parts[1],
        subtype=subtypes,
        **{f"r{i}": rng.integers(4, size=N_CELLS) for i in range(10)},
    )
    adata.uns["coarse"] = {"params": {"resolution": 0.5}}
    scm.tl.denoise(adata)
    assert not len(adata.uns["mfcgan"]["contrasts"])
    scm.tl.denoise(adata, contrasts="subtype")
    assert list(adata.uns["mfcgan"]["contrasts"]) == ["subtype"]


def test_the_other_tools_columns_change_nothing():
    panel, rna = scm.datasets.simulate(1500, 500)
    rna.obs["sex"] = np.random.default_rng(0).choice(["female", "male"], rna.n_obs)
    scm.tl.denoise(panel, key_added="before")
    scm.tl.align(panel, rna, max_steps=20)
    scm.tl.transfer_labels(rna, panel, "sex")
    scm.tl.sugar(panel)
    scm.tl.intrinsic_dimension(panel)
    scm.tl.denoise(panel)
    np.testing.assert_array_equal(panel.layers["mfcgan"], panel.layers["before"])


@pytest.mark.parametrize(
    ("key", "beside", "used"),
    [
        ("fill_level", "fill_density", []),
        ("fill_outlier", "fill_density", []),
        ("sex_transferred", "sex_probability", []),
        ("intrinsic_dimension", "size", []),
        ("dose_level", "size", ["dose_level"]),
        ("cells_transferred", "size", ["cells_transferred"]),
    ],
)
def test_own_results_are_told_from_conditions_with_such_names(key, beside, used):
    adata = cells(gaussian(20, 0.25), **{key: IS_TREATED, beside: np.linspace(0, 1, N_CELLS)})
    scm.tl.denoise(adata)
    assert list(adata.uns["mfcgan"]["contrasts"]) == used


@pytest.mark.parametrize(("contrasts", "error"), [("absent", KeyError), (True, TypeError), (["size"], ValueError)])
def test_a_wrong_column_is_refused(contrasts, error):
    adata = cells(gaussian(20, 0), size=np.linspace(0, 1, N_CELLS))
    with pytest.raises(error, match="contrasts="):
        scm.tl.denoise(adata, contrasts=contrasts)
    assert "mfcgan" not in adata.uns
