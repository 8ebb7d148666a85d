"""The returned object."""

import logging

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import scmanifold as scm

N = 500


def normalised(counts):
    return np.log1p(counts / counts.sum(1, keepdims=True) * 1e4).astype(np.float32)


@pytest.fixture(scope="module")
def rich():
    """Scaled values of some genes in X, their counts in a layer, and all genes log-normalised in raw."""
    _, adata = scm.datasets.simulate(N, 600)
    rng, counts = np.random.default_rng(0), adata.X.toarray()
    adata.layers["counts"] = adata.X.astype(np.int32)
    adata.X = sp.csr_matrix(normalised(counts))
    adata.raw = adata.copy()
    adata.layers["logged"] = sp.csc_matrix(adata.X)
    adata = adata[:, np.flatnonzero(counts.sum(0) > 5)[:400][::-1]].copy()
    logged = adata.X.toarray()
    adata.X = (logged - logged.mean(0)) / logged.std(0)
    adata.obs = adata.obs.assign(
        total_counts=counts.sum(1).astype(np.int64),
        n_spikes=rng.integers(3, size=N),
        plate=rng.integers(3, size=N),
        treated=rng.random(N) < 0.5,
        site=rng.choice(["a/b", "é $"], N),
        barcode=[f"b{i}" for i in range(N)],
    )
    corners = 10.0 * np.array([[0, 0], [0, 1], [1, 0], [1, 1], [2, 2]])[adata.obs["cell_type"].cat.codes]
    adata.obsm = {
        "X_umap": corners + rng.random((N, 2)),
        "X_pca": adata.X[:, :8].copy(),
        "spatial": rng.integers(100, size=(N, 2)),
        "protein": pd.DataFrame({"CD3": rng.integers(9, size=N)}, index=adata.obs_names),
    }
    adata.obsp["connectivities"] = sp.identity(N, format="csr")
    adata.varm["PCs"] = rng.random((adata.n_vars, 2))
    adata.uns = {"neighbors": {"connectivities_key": "connectivities"}, "cell_type_colors": np.array(["red"] * 5)}
    return adata


@pytest.fixture(scope="module")
def filled(rich):
    return scm.tl.sugar(rich.copy(), layer="counts")


def dense(x):
    return x.toarray() if sp.issparse(x) else x


def test_real_cells_come_first_and_unchanged(rich, filled):
    pairs = [(rich.X, filled.X), (rich.raw.X, filled.raw.X)]
    pairs += [(rich.layers[key], filled.layers[key]) for key in ("counts", "logged")]
    for old, new in pairs:
        assert (type(new), new.dtype) == (type(old), old.dtype)
        np.testing.assert_array_equal(dense(new)[:N], dense(old))
    for key, values in rich.obsm.items():
        np.testing.assert_array_equal(np.asarray(filled.obsm[key][:N], float), values)
    pd.testing.assert_frame_equal(filled.obs[rich.obs.columns][:N], rich.obs, check_dtype=False)
    assert filled.obs["sugar_generated"].tolist() == [False] * N + [True] * N
    assert filled.obs_names.is_unique
    assert set(filled.uns) == {"cell_type_colors", "sugar"}
    assert not np.shares_memory(filled.varm["PCs"], rich.varm["PCs"])


def test_new_cells_get_labels_but_no_measurements(filled):
    made = filled.obs[N:]
    parents = filled.obs.loc[made["sugar_parent"]]
    for key in ["cell_type", "plate", "treated", "site"]:
        assert made[key].tolist() == parents[key].tolist()
    assert made[["pseudotime", "total_counts", "n_spikes", "barcode", "sugar_density"]].isna().all(axis=None)
    assert pd.api.types.is_integer_dtype(filled.obs["total_counts"])
    assert np.isnan(filled.obsm["spatial"][N:]).all()
    assert filled.obsm["protein"][N:].isna().all(axis=None)
    assert (
        filled.obs["sugar_level"][:N].tolist()
        == made["sugar_parent"].value_counts().reindex(filled.obs_names[:N], fill_value=0).tolist()
    )


def test_new_cells_lie_on_the_islands_of_the_umap(filled):
    umap = filled.obsm["X_umap"]
    assert np.mean((umap[N:] % 10 <= 1).all(1)) > 0.9
    assert len(np.unique(umap, axis=0)) == 2 * N
    assert np.isfinite(filled.obsm["X_pca"]).all()


def test_all_matrices_agree(rich, filled):
    counts, logged = (dense(filled.layers[key])[N:] for key in ("counts", "logged"))
    raw = filled.raw.to_adata()[N:]
    np.testing.assert_allclose(np.expm1(raw.X.toarray()).sum(1), 1e4, rtol=1e-3)
    np.testing.assert_allclose(raw[:, filled.var_names].X.toarray(), logged, atol=1e-4)
    steps = np.expm1(logged).sum(1, keepdims=True) / counts.sum(1, keepdims=True)
    np.testing.assert_allclose(np.expm1(logged) / steps, counts, rtol=1e-3)
    real = dense(rich.layers["logged"])
    np.testing.assert_allclose(filled.X[N:], (logged - real.mean(0)) / real.std(0), atol=0.02)


def test_counts_have_the_depth_and_sparsity_of_their_parents(filled):
    counts = filled.layers["counts"]
    parents = counts[filled.obs_names.get_indexer(filled.obs["sugar_parent"][N:])]
    assert counts.min() == 0
    assert counts[N:].sum() == pytest.approx(parents.sum(), rel=0.15)
    assert counts[N:].nnz == pytest.approx(parents.nnz, rel=0.06)
    assert np.mean(counts[N:].data == 1) == pytest.approx(np.mean(parents.data == 1), abs=0.04)
    assert (counts[N:] != parents).sum(1).min() > 20


def test_a_panel_agrees_with_its_raw_layer():
    panel, _ = scm.datasets.simulate(N, truth=True)
    panel.layers["ions"] = 5 * np.sinh(panel.X)
    made = scm.tl.sugar(panel)[N:]
    assert np.quantile(np.abs(np.arcsinh(made.layers["ions"] / 5) - made.X), 0.99) < 0.005
    assert np.std(made.X - made.layers["truth"]) == pytest.approx(np.std(panel.X - panel.layers["truth"]), rel=0.3)
    assert made.X.min() == 0


def test_the_input_gains_three_columns_and_the_log_says_the_rest(rich, caplog):
    adata = rich.copy()
    with caplog.at_level(logging.INFO, "scmanifold"):
        scm.tl.sugar(adata, n_cells=7, key_added="extra")
    assert set(adata.obs) - set(rich.obs) == {"extra_density", "extra_level", "extra_outlier"}
    assert adata.obs["extra_level"].sum() == adata.uns["extra"]["n_cells"] == 7
    np.testing.assert_array_equal(adata.X, rich.X)
    assert "connectivities" in adata.obsp
    assert "obsp['connectivities']" in caplog.text
    assert "returned object" in caplog.text


def test_the_result_can_be_saved_and_filled_again(filled, reload):
    loaded = reload(filled)
    np.testing.assert_array_equal(loaded.X, filled.X)
    assert loaded.obs["sugar_parent"].equals(filled.obs["sugar_parent"])
    assert loaded.obs["total_counts"].equals(filled.obs["total_counts"])
    again = reload(scm.tl.sugar(loaded))
    assert again.obs["sugar_generated"].tolist() == [False] * N + [True] * 2 * N
    assert again.obs_names.is_unique
    assert set(again.obs["sugar_parent"][N:]) <= set(again.obs_names[:N])
    assert again.obs["sugar_parent"][N : 2 * N].tolist() == filled.obs["sugar_parent"][N:].tolist()


def test_generated_cells_never_count_as_real_under_any_key():
    panel, _ = scm.datasets.simulate(N)
    first = scm.tl.sugar(panel.copy(), rng=5)
    first.X[N:] += 50
    second = scm.tl.sugar(first, key_added="more")
    np.testing.assert_allclose(second.X[2 * N :], scm.tl.sugar(panel).X[N:], atol=1e-5)
    assert second.obs[["sugar_generated", "more_generated"]][N:].all(axis=None)


@pytest.mark.parametrize("side", [0, 1])
def test_the_container_does_not_matter(contain, side):
    adata = scm.datasets.simulate(150, 520)[side]
    contained = contain(adata)
    filled = scm.tl.sugar(contained)
    np.testing.assert_allclose(dense(filled.X), dense(scm.tl.sugar(adata).X), atol=1e-5)
    assert "sugar_level" in contained.obs


def test_a_seed_fixes_the_result_and_leaves_global_state_alone():
    _, rna = scm.datasets.simulate(150)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, same, other = (scm.tl.sugar(rna, rng=seed, device="cpu").X for seed in (1, 1, 2))
    assert (first != same).nnz == 0 < (first != other).nnz
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def test_a_view_becomes_a_copy():
    panel, _ = scm.datasets.simulate(200)
    with pytest.warns(ad.ImplicitModificationWarning, match="parent gets nothing"):
        assert scm.tl.sugar(panel[:100]).n_obs == 200
    assert "sugar_level" not in panel.obs
