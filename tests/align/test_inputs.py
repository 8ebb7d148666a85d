"""Data as users have it."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData

import scmanifold as scm


def test_every_container_gives_the_same_result(panel, rna, aligned, contain):
    a, b = contain(panel), contain(rna)
    scm.tl.align(a, b)
    np.testing.assert_allclose(b.obsm["X_magan"], aligned[1].obsm["X_magan"], atol=0.02)
    np.testing.assert_allclose(scm.tl.combine(a, b).X, scm.tl.combine(*aligned).X, atol=0.05)
    expected = scm.tl.translate(aligned[0], features="gene20").X
    np.testing.assert_allclose(np.asarray(scm.tl.translate(a, features="gene20").X), expected, atol=0.05)


def test_integer_counts_in_a_layer(panel, rna, aligned, use):
    rna.layers["counts"], rna.X = rna.X.astype(np.int32), use.log_normalised(rna).X
    scm.tl.align(panel, rna, layer=(None, "counts"))
    np.testing.assert_array_equal(rna.obsm["X_magan"], aligned[1].obsm["X_magan"])
    np.testing.assert_array_equal(scm.tl.combine(panel, rna).X, scm.tl.combine(*aligned).X)


@pytest.mark.parametrize("with_x", [True, False])
def test_use_rep(paired, use, with_x):
    panel, rna = (adata[:500].copy() for adata in paired)
    values = use.dense(use.log_normalised(rna))
    rna.obsm["X_pca"] = np.linalg.svd(values - values.mean(0), full_matrices=False)[0][:, :6]
    if not with_x:
        rna.X = None
    scm.tl.align(panel, rna, use_rep=(None, "X_pca"), labels_key=None if with_x else "cell_type")
    assert use.accuracy(rna, panel) > 0.92
    again = scm.tl.translate(rna[:50], reference=rna)
    np.testing.assert_allclose(again.obsm["X_magan"], rna.obsm["X_magan"][:50], atol=1e-4)
    if with_x:
        rna.obsm["X_pca"] *= -1
        with pytest.raises(ValueError, match="does not have the axes"):
            scm.tl.translate(rna, reference=rna)
    rna.obsm["X_pca"] = rna.obsm["X_pca"][:, :3]
    with pytest.raises(ValueError, match=r"fewer columns|lacks 3"):
        scm.tl.combine(panel, rna)


def test_the_input_is_never_replaced_by_the_result(panel, other_panel):
    panel.layers["magan"] = panel.X.copy()
    with pytest.raises(ValueError, match="another `key_added`"):
        scm.tl.align(panel, other_panel, layer=("magan", None))


def test_a_view_becomes_a_copy(panel, rna, use):
    view, before = panel[:300], panel.copy()
    with pytest.warns(ad.ImplicitModificationWarning, match="parent gets nothing"):
        scm.tl.align(view, rna)
    assert use.accuracy(rna, view) > 0.9
    use.assert_same(panel, before)


def test_a_backed_view_is_refused(panel, rna, tmp_path):
    panel.write_h5ad(tmp_path / "panel.h5ad")
    with pytest.raises(ValueError, match="to_memory"):
        scm.tl.align(ad.read_h5ad(tmp_path / "panel.h5ad", backed="r")[:100], rna)


def test_order_of_cells_and_features_hardly_matters(panel, rna, aligned, use):
    rng = np.random.default_rng(0)
    a, b = (x[rng.permutation(x.n_obs)][:, rng.permutation(x.n_vars)].copy() for x in (panel, rna))
    scm.tl.align(a, b)
    translated = scm.tl.translate(b).to_df().loc[rna.obs_names, panel.var_names]
    assert use.mean_r(translated, aligned[1].obsm["magan_translated"]) > 0.97


@pytest.mark.parametrize(("cofactor", "scale"), [(5, "ion_counts"), (150, "fluorescence")])
def test_raw_and_transformed_score_alike(panel, rna, other_panel, use, cofactor, scale):
    logged = use.log_normalised(rna)
    scm.tl.align(panel, logged)
    raw = AnnData(np.sinh(panel.X) * cofactor, panel.obs[["cell_type"]], panel.var)
    raw.var_names = [f"{name}_Nd{142 + i}Di" if cofactor == 5 else name for i, name in enumerate(raw.var_names)]
    scm.tl.align(raw, rna, scale=("auto" if cofactor == 5 else scale, "auto"))
    assert raw.uns["magan"]["scale"] == scale
    assert use.accuracy(rna, raw) == pytest.approx(use.accuracy(logged, panel), abs=0.02)
    from_raw = use.mean_r(np.arcsinh(rna.obsm["magan_translated"] / cofactor), other_panel.X)
    assert from_raw == pytest.approx(use.mean_r(logged.obsm["magan_translated"], other_panel.X), abs=0.02)


def test_z_scores_are_taken_as_they_are(panel, rna, use):
    for adata, values in ((panel, panel.X), (rna, use.dense(use.log_normalised(rna)))):
        adata.X = (values - values.mean(0)) / (values.std(0) + 1e-6)
    scm.tl.align(panel, rna)
    assert rna.uns["magan"]["scale"] == "transformed"
    assert use.accuracy(rna, panel) > 0.9


def test_technical_channels_are_listed_and_bad_events_get_no_label(panel, rna):
    rng = np.random.default_rng(0)
    extra = np.column_stack([np.arange(500), rng.normal(5, 0.2, 500), rng.random(500) * 0.3]).astype("f4")
    extra[:10, 2], extra[10:20, 1] = 6, 0
    names = ["Time", "191Ir_DNA1", "140Ce_Beads"]
    cytof = AnnData(np.hstack([panel.X, extra]), panel.obs, pd.DataFrame(index=[*panel.var_names, *names]))
    scm.tl.align(cytof, rna)
    assert list(cytof.uns["magan"]["left_out"]) == names
    for adata in (cytof, scm.tl.translate(cytof, reference=rna)):
        scm.tl.transfer_labels(rna, adata, "cell_type")
        assert adata.obs["magan_confidence"].iloc[:20].max() < 0.1
        assert adata.obs["cell_type_transferred"].iloc[:20].isna().all()
        assert adata.obs["cell_type_transferred"].iloc[20:].notna().mean() > 0.95


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_repeated_and_odd_names(panel, rna, use, reload):
    panel.var_names = ["TCRa/b $é", *panel.var_names[1:-2], "CD3", "CD3"]
    rna.var_names = [*rna.var_names[:-2], "CD3E", "gene20"]
    panel.obs_names = ["same"] * 500
    scm.tl.align(panel, rna, ["CD4", "CD7", "CD19", "CD20", "CD14", "CD117", "CD123"])
    assert use.accuracy(rna, panel) > 0.9
    assert list(scm.tl.translate(reload(rna)).var_names) == list(panel.var_names)
    np.testing.assert_array_equal(reload(scm.tl.combine(panel, rna)).X[:500, :12], panel.X)
    with pytest.raises(ValueError, match="obs_names_make_unique"):
        scm.tl.align(panel, rna, pairs=[("same", "cell500")])


def test_ensembl_ids_with_a_symbol_column(panel, rna, aligned):
    rna.var["symbol"] = rna.var_names
    rna.var_names = [f"ENSG{i:011d}" for i in range(rna.n_vars)]
    scm.tl.align(panel, rna)
    translated = scm.tl.translate(panel, features="MS4A1")
    assert translated.var["symbol"].to_dict() == {"ENSG00000000006": "MS4A1"}
    np.testing.assert_allclose(translated.X[:, 0], aligned[0].obsm["magan_translated"][:, 6])


def test_constant_features_empty_cells_and_identical_cells(panel, rna, use):
    panel.X[:, 0], panel.X[:200] = 1, panel.X[200]
    counts = use.dense(rna)
    counts[:40], counts[:, 20] = 0, 0
    rna.X = sp.csr_matrix(counts)
    scm.tl.align(panel, rna)
    assert "CD34" not in panel.uns["magan"]["links"]["name"]
    for adata in (panel, rna):
        assert np.isfinite(np.c_[*adata.obsm.values(), adata.obs["magan_confidence"]]).all()
    assert use.accuracy(rna, panel[200:].copy()) > 0.85


@pytest.mark.filterwarnings("ignore:This alignment is no better")
@pytest.mark.parametrize(("n_a", "n_b", "least"), [(20, 20, 0.6), (20, 500, 0.7), (257, 257, 0.9)])
def test_few_cells(panel, rna, use, n_a, n_b, least):
    a, b = panel[:n_a].copy(), rna[:n_b].copy()
    scm.tl.align(a, b)
    assert use.accuracy(b, a) >= least


@pytest.mark.parametrize("markers", [["CD3"], ["CD3", "CD19"]])
def test_one_or_two_features(panel, rna, use, markers):
    small = panel[:, markers].copy()
    for adata in (small, rna):
        adata.obs["is_t"] = adata.obs["cell_type"] == "T cell"
    with pytest.warns(UserWarning, match="Only"):
        scm.tl.align(small, rna)
    assert use.accuracy(rna, small, "is_t") > 0.88


def test_unusable_objects_are_refused(panel, rna):
    holed, constant = panel.copy(), panel.copy()
    holed.X[3, 2], constant.X[:] = np.nan, 1.5
    cases = [
        (holed, r"adata_a.X has NaN.*'cell3'"),
        (panel[:19].copy(), "at least 20"),
        (panel[:0].copy(), "empty"),
        (AnnData(obs=panel.obs), "adata_a.X is None"),
        (constant, "same values in every cell"),
        (rna, "same object"),
    ]
    for adata, message in cases:
        with pytest.raises(ValueError, match=message):
            scm.tl.align(adata, rna)
    with pytest.raises(TypeError, match="must be an AnnData"):
        scm.tl.align(panel.to_df(), rna)


def test_generated_cells_take_no_part(panel, rna, aligned):
    fake = rna[:100].copy()
    fake.obs_names = [f"fake{i}" for i in range(100)]
    fake.obs["cell_type"] = "invented"
    filled = ad.concat([rna, fake])
    filled.obs["sugar_generated"] = np.arange(600) >= 500
    scm.tl.align(panel, filled)
    np.testing.assert_allclose(panel.obsm["X_magan"], aligned[0].obsm["X_magan"], atol=0.02)
    scm.tl.transfer_labels(filled, panel, "cell_type")
    assert not (panel.obs["cell_type_transferred"] == "invented").any()
