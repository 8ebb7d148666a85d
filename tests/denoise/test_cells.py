"""Noise goes, and biology is neither invented nor erased."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData, read_h5ad

import scmanifold as scm


def dense(values):
    return values.toarray() if sp.issparse(values) else np.asarray(values)


def error_left(adata):
    truth = adata.layers["truth"]
    return np.square(adata.layers["mfcgan"] - truth).sum() / np.square(dense(adata.X) - truth).sum()


@pytest.fixture(scope="module")
def planted():
    """Counts, then 100 genes of pure noise, then 6 markers of the first 20 cells."""
    rna, rng = scm.datasets.simulate(2000, 500)[1], np.random.default_rng(0)
    sizes = rna.X.sum(1).A / 1500
    markers = np.where(np.arange(2000)[:, None] < 20, 8, 0.1) * np.ones(6)
    added = rng.poisson(sizes * np.column_stack([np.tile(np.geomspace(0.02, 5, 100), (2000, 1)), markers]))
    return AnnData(sp.hstack([rna.X, added], "csr", np.float32))


def test_values_come_close_to_the_truth(fitted):
    assert error_left(fitted) < 0.25
    assert fitted.layers["mfcgan"].min() >= 0
    assert fitted.layers["mfcgan"].dtype == np.float32


@pytest.mark.parametrize("logged", [False, True])
def test_noise_genes_get_no_structure_and_a_rare_type_keeps_its_markers(planted, make, logged):
    adata = make.log_normalised(planted) if logged else planted.copy()
    scm.tl.denoise(adata)
    before, after = dense(adata.X), adata.layers["mfcgan"]
    noise = after[:, 500:600] / (1 if logged else before.sum(1, keepdims=True))
    varying = noise[:, noise.std(0) > 0.01 * noise.mean(0)]
    assert np.sum(np.abs(np.triu(np.corrcoef(varying.T), 1)) > 0.3) <= 10  # of 4,950 pairs
    signal = adata.var["mfcgan_signal"].to_numpy()
    assert np.mean(signal[500:600] > 0) <= 0.06
    assert (signal[:4] > 0).all()
    assert after[:20, 600:].mean() > 0.8 * before[:20, 600:].mean()
    assert after[20:, 600:].mean() < 0.1 * after[:20, 600:].mean()


def test_noise_channels_get_no_structure_and_a_rare_type_keeps_its_marker():
    panel, rng = scm.datasets.simulate(2000)[0], np.random.default_rng(0)
    values = np.column_stack([panel.X, rng.normal(size=(2000, 11)) * np.r_[0.3, np.geomspace(0.3, 2, 10)]])
    values[:20, 12] += 3
    adata = AnnData(values.astype(np.float32))
    scm.tl.denoise(adata)
    after = adata.layers["mfcgan"]
    assert np.sum(adata.var["mfcgan_signal"].to_numpy()[13:] > 0) <= 1
    varying = [column for column in range(13, 23) if after[:, column].std() > 0.01]
    correlations = np.corrcoef(after[:, [*varying, *range(12)]].T)[: len(varying)]
    assert np.abs(np.triu(correlations, 1)).max() < 0.15
    assert after[:20, 12].mean() > 0.8 * values[:20, 12].mean()


def test_a_table_of_pure_noise_has_no_signal():
    adata = AnnData(np.random.default_rng(0).poisson(1, (500, 400)).astype(np.float32))
    scm.tl.denoise(adata)
    assert (adata.var["mfcgan_signal"] > 0).mean() < 0.05
    assert adata.layers["mfcgan"].var(0).mean() < 0.05


def test_log_normalised_input_gives_the_result_of_its_counts(rna, make):
    logged = make.log_normalised(rna)
    for adata in (rna, logged):
        scm.tl.denoise(adata)
    assert logged.uns["mfcgan"]["noise"] == "poisson"
    expected = np.log1p(rna.layers["mfcgan"] * 1000 / rna.X.sum(1).A)
    assert np.abs(logged.layers["mfcgan"] - expected).mean() < 0.01


def test_z_scored_genes(rna, make):
    values = dense(make.log_normalised(rna).X)
    truth = np.log1p(1000 * rna.layers["truth"] / rna.layers["truth"].sum(1, keepdims=True))
    scaled, truth = ((x - values.mean(0)) / (values.std(0) + 1e-3) for x in (values, truth))
    adata = AnnData(scaled, layers={"truth": truth})
    scm.tl.denoise(adata)
    assert error_left(adata) < 0.2


def test_ion_counts_come_back_as_ion_counts(panel):
    raw = AnnData(5 * np.sinh(panel.X), var=panel.var)
    scm.tl.denoise(panel)
    scm.tl.denoise(raw, scale="ion_counts")
    assert np.abs(np.arcsinh(raw.layers["mfcgan"] / 5) - panel.layers["mfcgan"]).mean() < 0.03


@pytest.mark.parametrize(
    ("side", "n_features", "options"),
    [(0, 1, {}), (1, 20, {}), (0, 1, {"fit_on": "control"}), (1, 2, {"batch_key": "control"})],
)
def test_a_treatment_effect_is_kept(side, n_features, options):
    adata, rng = scm.datasets.simulate(2000, 300)[side], np.random.default_rng(0)
    adata.obs["control"] = rng.random(2000) < 0.5
    values, population = dense(adata.X), (adata.obs["cell_type"] == "T cell").to_numpy()
    features = np.argsort(-values[population].mean(0))[8 : 8 + n_features]
    treated, control = (np.ix_(population & (adata.obs["control"] == x).to_numpy(), features) for x in (False, True))
    values[treated] += rng.poisson(values[treated]) if side else 1.2
    adata.X = values
    scm.tl.denoise(adata, **options)
    before, after = (x[treated].mean() - x[control].mean() for x in (values, adata.layers["mfcgan"]))
    assert after == pytest.approx(before, rel=0.2)


def test_use_rep_sets_the_space(rna, panel):
    rna.obsm["panel"] = panel.X
    scm.tl.denoise(rna, use_rep="panel")
    assert rna.obsm["X_mfcgan"].shape == panel.shape
    assert error_left(rna) < 0.4
    np.testing.assert_allclose(scm.tl.denoised(rna, "CD4").X, rna[:, "CD4"].layers["mfcgan"], rtol=1e-3)


def test_more_cells_than_the_sketch_keep_a_rare_type():
    panel = scm.datasets.simulate(30_000, 12, rare_share=0.001, truth=True)[0]
    scm.tl.denoise(panel)
    assert error_left(panel) < 0.25
    assert error_left(panel[panel.obs["cell_type"] == "pDC"]) < 0.7
    shares = scm.tl.sample(panel, 5000).obs["cell_type"].value_counts(normalize=True)
    assert (shares - panel.obs["cell_type"].value_counts(normalize=True)).abs().max() < 0.03


def test_held_out_molecules(rna, make):
    bits = scm.metrics.held_out_molecules(rna)
    truth = rna.layers["truth"]
    ceiling = np.average(np.log2(truth / truth.sum(1, keepdims=True) / (truth.sum(0) / truth.sum())), weights=truth)
    assert bits["raw"] < 0.9 * ceiling < bits["denoised"] < 1.05 * ceiling
    pd.testing.assert_series_equal(scm.metrics.held_out_molecules(make.log_normalised(rna)), bits, atol=0.005)
    assert not rna.uns


def test_held_out_molecules_needs_counts(panel):
    with pytest.raises(ValueError, match="no molecule counts"):
        scm.metrics.held_out_molecules(panel)


def test_real_counts_beat_the_raw_ones(data_dir):
    bits = scm.metrics.held_out_molecules(read_h5ad(data_dir / "triana_rna.h5ad"))
    assert bits["denoised"] > bits["raw"] + 0.02


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ["cytonorm_control", "facscalibur", "helios_treg"])
def test_fcs_files_go_straight_in(data_dir, name):
    adata = pytest.importorskip("readfcs").read(str(data_dir / "fcs" / f"{name}.fcs"))
    scm.tl.denoise(adata)
    technical = adata.var["mfcgan_signal"].isna().to_numpy()
    before, after = np.asarray(adata.X, np.float32), adata.layers["mfcgan"]
    assert technical.any()
    np.testing.assert_array_equal(after[:, technical], before[:, technical])
    strongest = np.nanargmax(adata.var["mfcgan_signal"])
    assert pd.Series(before[:, strongest]).corr(pd.Series(after[:, strongest]), "spearman") > 0.75


def test_the_path_to_naive_b_cells_passes_their_precursors(data_dir):
    rna = read_h5ad(data_dir / "triana_rna.h5ad")
    scm.tl.denoise(rna, write_layer=False)
    path = scm.tl.interpolate(rna, "HSCs & MPPs", "Mature naive B cells", groupby="cellType_refined")
    passed = " | ".join(path.obs["cellType_refined"].astype(str)).lower()
    assert passed.index("pro-b") < passed.index("immature b")
    assert "memory" not in passed


@pytest.mark.parametrize(
    ("name", "key", "n_features"), [("triana_rna", "cellType_refined", 20), ("himc_plate3", "cell_type", 1)]
)
def test_an_unlabelled_treatment_effect_is_kept_in_real_cells(data_dir, name, key, n_features):
    real, rng = read_h5ad(data_dir / f"{name}.h5ad"), np.random.default_rng(0)
    real = real[rng.permutation(real.n_obs)[:5000]]
    values, is_treated = dense(real.X).astype(np.float32), rng.random(5000) < 0.5
    population = (real.obs[key] == real.obs[key].value_counts().index[1 if n_features > 1 else 4]).to_numpy()
    if n_features > 1:
        features = np.argsort(-values[population].mean(0))[5:145:7]
    else:
        features = np.argsort(values[population].std(0))[:1]  # a marker that these cells lack
    treated, control = (np.ix_(population & x, features) for x in (is_treated, ~is_treated))
    values[treated] += rng.poisson(values[treated]) if n_features > 1 else 1
    adata = AnnData(values)
    scm.tl.denoise(adata)
    before, after = (x[treated].mean() - x[control].mean() for x in (values, adata.layers["mfcgan"]))
    assert after == pytest.approx(before, rel=0.2)
    names = adata.var_names[[features[0], 3]]
    np.testing.assert_allclose(scm.tl.denoised(adata, names).X, adata[:, names].layers["mfcgan"], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("width", [7, 10])
def test_a_few_features_that_say_nothing_of_each_other_are_left_alone(width, caplog):
    adata = AnnData(np.random.default_rng(0).normal(size=(2000, width)).astype(np.float32))
    scm.tl.denoise(adata)
    assert not adata.var["mfcgan_signal"].any()
    np.testing.assert_allclose(adata.layers["mfcgan"], adata.X, atol=1e-5)
    assert "nothing is removed" in caplog.text


def test_an_antibody_that_binds_nothing_has_no_signal(panel):
    rng = np.random.default_rng(0)
    counts = rng.poisson(np.column_stack([10 * np.sinh(panel.X), np.full(panel.n_obs, 0.1)]))
    adata = AnnData(counts.astype(np.float32))
    scm.tl.denoise(adata, scale="antibody_counts")
    assert adata.var["mfcgan_signal"].iloc[-1] == 0
    assert adata.var["mfcgan_signal"].iloc[:4].min() > 0.3
