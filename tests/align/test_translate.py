"""translate and combine, and objects that change after the fit."""

import anndata as ad
import dask.array as da
import numpy as np
import pandas as pd
import pytest

import scmanifold as scm
from scmanifold._adata import memory


def test_named_features(aligned, paired, use):
    panel, rna = aligned
    stored = scm.tl.translate(panel, features=["MS4A1", "CD34"])
    np.testing.assert_array_equal(stored.X, panel.obsm["magan_translated"][:, [6, 0]])
    everything = scm.tl.translate(panel, features=rna.var_names)
    np.testing.assert_allclose(everything.X[:, :12], panel.obsm["magan_translated"], atol=1e-3)
    truth = paired[1].layers["truth"][:500]
    varying = np.argsort(truth.std(0))[-20:]
    assert use.mean_r(everything.X[:, varying], (truth / truth.sum(1, keepdims=True))[:, varying]) > 0.8
    pd.testing.assert_frame_equal(everything.obs, panel.obs)
    with pytest.raises(ValueError, match="nearest names are 'MS4A1'"):
        scm.tl.translate(panel, features="MS4A")


@pytest.mark.parametrize("side", [0, 1])
def test_new_cells_of_either_side(aligned, new_panel, new_rna, use, reload, side):
    before = new_rna.copy()
    result = reload(scm.tl.translate(new_rna[:, ::-1], reference=aligned[side]))
    use.assert_same(new_rna, before)
    assert use.mean_r(result.X, new_panel.X) > 0.8
    assert use.accuracy(aligned[0], result) > 0.92
    np.testing.assert_allclose(scm.tl.translate(result).X, result.X, atol=1e-4)


def test_new_rna_is_not_taken_for_a_panel_named_by_its_genes(panel, rna, new_rna, new_panel, use):
    panel.var_names = rna.var_names[:12]
    scm.tl.align(panel, rna, dict(zip(panel.var_names, panel.var_names, strict=True)))
    assert use.mean_r(scm.tl.translate(new_rna, reference=panel).X, new_panel.X) > 0.8


@pytest.mark.parametrize("n_cells", [1, 500])
def test_fitted_cells_land_where_they_did(aligned, n_cells):
    for adata in aligned:
        result = scm.tl.translate(adata[:n_cells], reference=adata)
        np.testing.assert_allclose(result.obsm["X_magan"], adata.obsm["X_magan"][:n_cells], atol=1e-4)
        np.testing.assert_allclose(result.obs["magan_confidence"], adata.obs["magan_confidence"][:n_cells], atol=1e-3)


def test_new_cells_in_other_units_or_without_features_are_refused(aligned, new_panel, new_rna, use):
    raw, scaled = new_panel.copy(), new_panel.copy()
    raw.X, scaled.X = np.sinh(raw.X) * 5, (scaled.X - scaled.X.mean(0)) / scaled.X.std(0)
    for adata in (raw, scaled, use.log_normalised(new_rna)):
        with pytest.raises(ValueError, match="Prepare the new cells"):
            scm.tl.translate(adata, reference=aligned[0])
    with pytest.raises(ValueError, match=r"lacks 1 of the 12 features.*CD34"):
        scm.tl.translate(new_panel[:, 1:], reference=aligned[0])


def test_dask_stays_lazy(aligned, new_panel, tmp_path):
    expected = scm.tl.translate(new_panel, reference=aligned[0], features=["gene20", "CD4"]).X
    new_panel.X = da.from_array(new_panel.X, chunks=(128, 5))
    result = scm.tl.translate(new_panel, reference=aligned[0], features=["gene20", "CD4"])
    assert result.X.numblocks == (4, 1)
    result.write_h5ad(tmp_path / "lazy.h5ad")
    np.testing.assert_allclose(ad.read_h5ad(tmp_path / "lazy.h5ad").X, expected, atol=1e-3)


def test_subsetting_and_reordering_after_the_fit(aligned):
    panel, rna = aligned
    rows = np.random.default_rng(0).permutation(500)[:100]
    part = panel[rows][:, ::-1].copy()
    for features in (None, ["gene20"]):
        expected = scm.tl.translate(panel, features=features).X[rows]
        np.testing.assert_allclose(scm.tl.translate(part, features=features).X, expected, atol=1e-3)
    np.testing.assert_allclose(scm.tl.combine(part, rna).X[:100], scm.tl.combine(panel, rna).X[rows], atol=1e-3)
    with pytest.raises(ValueError, match="lacks 1 of"):
        scm.tl.translate(panel[:, 1:], features="gene20")


def test_values_changed_after_the_fit(aligned, use):
    panel, rna = aligned
    rna.X, panel.X = use.log_normalised(rna).X, panel.X * 1.5
    np.testing.assert_array_equal(scm.tl.translate(rna[:, :30]).X, rna.obsm["magan_translated"])
    assert use.accuracy(rna, panel) > 0.92
    with pytest.raises(ValueError, match=r"adata\.X has changed since the fit"):
        scm.tl.translate(panel, features="gene20")
    panel.X /= 1.5
    with pytest.raises(ValueError, match=r"adata_b\.X has changed since the fit"):
        scm.tl.combine(panel, rna)


def test_a_newer_or_damaged_model_is_refused(aligned):
    panel, rna = aligned
    panel.uns["magan"]["format_version"] = 99
    rna.uns["magan"]["model"]["a"]["shown"][0] += 1
    for adata, message in ((panel, "Upgrade"), (rna, "damaged")):
        with pytest.raises(ValueError, match=message):
            scm.tl.translate(adata)


def test_an_output_too_large_for_memory_is_refused(aligned, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: 1000)
    with pytest.raises(MemoryError, match=r"0\.02 GB.*fewer `features`"):
        scm.tl.translate(aligned[0], features=["gene20"] * 10_000)


def test_two_panels_get_the_union_of_their_markers(panel, other_panel, use):
    only_a, only_b = ["CD117", "CD7"], ["CD20", "CD33"]
    a, b = panel[:, ~panel.var_names.isin(only_b)].copy(), other_panel[:, ~panel.var_names.isin(only_a)].copy()
    a.X = a.X.astype(np.float64) + 1e-10
    b.var_names = [name.replace("HLA-DR", "HLADR") for name in b.var_names]
    scm.tl.align(a, b)
    both = scm.tl.combine(a, b)
    assert sorted(both.var_names) == sorted(panel.var_names)
    assert list(both.var_names[~both.var["measured_a"]]) == only_b
    assert list(both.var_names[~both.var["measured_b"]]) == only_a
    from_a, from_b = (both[both.obs["magan_side"] == side].to_df() for side in "ab")
    np.testing.assert_array_equal(from_a[a.var_names], a.X)
    np.testing.assert_array_equal(from_b[panel.var_names.drop(only_a)], b.X)
    assert use.mean_r(from_a[only_b], panel[:, only_b].X) > 0.9
    assert use.mean_r(from_b[only_a], other_panel[:, only_a].X) > 0.85
    swapped = scm.tl.combine(b, a).to_df().rename(columns={"HLADR": "HLA-DR"})
    pd.testing.assert_frame_equal(swapped.loc[both.obs_names, both.var_names], both.to_df())


def test_two_antibodies_for_a_target_are_not_confused(panel, other_panel):
    panel.var_names = [*panel.var_names[:3], "CD4_v1", "CD4_v2", *panel.var_names[5:]]
    other_panel.var_names = [*panel.var_names[:3], "unknown", "CD4_v2", *panel.var_names[5:]]
    scm.tl.align(panel, other_panel)
    both = scm.tl.combine(panel, other_panel)
    assert not both.var.loc["CD4_v1", "measured_b"]
    np.testing.assert_array_equal(both[500:, "CD4_v2"].X, other_panel[:, "CD4_v2"].X)


def test_proteins_and_genes_stay_apart(aligned, use):
    panel, rna = aligned
    both = scm.tl.combine(panel, rna, genes=["CD4", "gene20"])
    assert list(both.var_names[[3, 12, 13]]) == ["CD4_a", "CD4_b", "gene20"]
    np.testing.assert_array_equal(both.X[500:, 12:], use.dense(rna[:, ["CD4", "gene20"]]))
    np.testing.assert_allclose(both.X[500:, :12], rna.obsm["magan_translated"], atol=1e-4)
    np.testing.assert_array_equal(both.obsm["X_magan"][500:], rna.obsm["X_magan"])


def test_a_gene_that_both_sides_measured_is_never_predicted(use):
    rna = scm.datasets.simulate(600, 600)[1]
    a, b = rna[:300, :550].copy(), rna[300:, 20:].copy()
    scm.tl.align(a, b, max_steps=10)
    both = scm.tl.combine(a, b)
    np.testing.assert_array_equal(both.var["measured_b"], both.var_names.isin(b.var_names))
    named = scm.tl.combine(a, b, genes=["CD4", "gene100", "gene599"])
    assert named.var.to_numpy().tolist() == [[True, False], [True, True], [False, True]]
    np.testing.assert_array_equal(named.X[:, 1:2], use.dense(rna[:, "gene100"]))


def test_combined_annotations_can_be_saved(aligned, reload):
    panel, rna = aligned
    rna.obs_names = panel.obs_names
    panel.obs_names.name = rna.obs_names.name = "barcode"
    panel.obs = panel.obs.assign(barcode=panel.obs_names, flag=True, count=3, text=list(map(str, range(500))), mixed=1)
    rna.obs = rna.obs.assign(mixed="x", gate=pd.Categorical(["g"] * 500), cell_type=rna.obs["cell_type"].astype(str))
    obs = reload(scm.tl.combine(panel, rna)).obs
    assert list(obs.index[[0, 500]]) == ["cell0-a", "cell0-b"]
    assert obs.loc["cell7-a", ["flag", "count", "text", "mixed"]].tolist() == [True, 3, "7", "1"]
    assert obs.loc["cell7-b", ["flag", "count", "text"]].isna().all()
    assert obs["gate"].isna().sum() == 500
    assert list(obs["cell_type"]) == [*panel.obs["cell_type"], *rna.obs["cell_type"]]
