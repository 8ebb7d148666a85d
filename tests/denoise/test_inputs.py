"""Data as users have it."""

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import torch
from anndata import AnnData, ImplicitModificationWarning

import scmanifold as scm


def test_container_changes_nothing(fitted, contain):
    adata = contain(fitted)
    scm.tl.denoise(adata)
    np.testing.assert_allclose(np.asarray(adata.layers["mfcgan"]), fitted.layers["mfcgan"], rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(scm.tl.denoised(adata, "CD4").X, fitted[:, "CD4"].layers["mfcgan"], rtol=2e-3, atol=2e-3)


def test_dask_layers_are_lazy(rna, tmp_path):
    rna.obs["batch"] = np.arange(600) % 2
    lazy = AnnData(da.from_array(rna.X.toarray(), chunks=(250, -1)), rna.obs.copy(), rna.var.copy())
    scm.tl.denoise(rna, batch_key="batch")
    scm.tl.project(lazy, rna)
    assert isinstance(lazy.layers["mfcgan"], da.Array)
    lazy.layers["mfcgan"].to_zarr(tmp_path / "layer.zarr")
    np.testing.assert_allclose(da.from_zarr(tmp_path / "layer.zarr"), rna.layers["mfcgan"], rtol=2e-3, atol=2e-3)


def test_order_changes_no_more_than_the_seed(fitted):
    rng = np.random.default_rng(0)
    shuffled, reseeded = fitted[rng.permutation(600), rng.permutation(fitted.n_vars)].copy(), fitted.copy()
    scm.tl.denoise(shuffled)
    scm.tl.denoise(reseeded, rng=1)
    order, seed = (
        np.abs(x[fitted.obs_names, fitted.var_names].layers["mfcgan"] - fitted.layers["mfcgan"]).mean()
        for x in (shuffled, reseeded)
    )
    assert order < 2 * seed


def test_second_call_repeats_the_first_and_touches_no_global_state(fitted):
    again, state = fitted.copy(), torch.get_rng_state()
    scm.tl.denoise(again)
    assert again.uns["mfcgan"]["fit_id"] == fitted.uns["mfcgan"]["fit_id"]
    assert torch.equal(state, torch.get_rng_state())
    assert abs(again.X - fitted.X).max() == 0
    scm.tl.denoise(again, write_layer=False)
    assert "mfcgan" not in again.layers


def test_layer_and_key_added(rna):
    rna.layers["counts"], rna.X = rna.X, None
    scm.tl.denoise(rna, layer="counts", key_added="smooth")
    assert ("X_smooth" in rna.obsm, "smooth_distance" in rna.obs, "smooth_signal" in rna.var) == (True,) * 3
    found = scm.tl.denoised(rna, "CD4", fit_key="smooth")
    np.testing.assert_allclose(found.X, rna[:, "CD4"].layers["smooth"], rtol=1e-3)


def test_generated_cells_take_no_part(fitted):
    junk = AnnData(fitted.X[:100] * 7, var=fitted.var, obs={"sugar_generated": np.ones(100, bool)})
    both = ad.concat([fitted, junk], join="outer")[:, fitted.var_names].copy()
    scm.tl.denoise(both)
    np.testing.assert_allclose(both.layers["mfcgan"][:600], fitted.layers["mfcgan"], rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("shape", [(20, 12), (21, 2), (33, 3), (300, 12)])
@pytest.mark.parametrize("flaw", ["none", "constant feature", "empty cell", "copies", "all the same"])
def test_small_and_degenerate_tables(panel, rna, side, shape, flaw):
    values = sp.csr_matrix((panel, rna)[side].X).toarray()[: shape[0], -shape[1] :] + side
    if flaw == "constant feature":
        values[:, 0] = 0
    elif flaw == "empty cell":
        values = np.vstack([values, 0 * values[:1]])
    elif flaw != "none":
        values[: len(values) * 2 // 3 if flaw == "copies" else None] = values[0]
    adata = AnnData(values)
    scm.tl.denoise(adata, scale=["transformed", "counts"][side])
    scm.tl.intrinsic_dimension(adata, scale="transformed")
    results = adata.layers["mfcgan"], adata.obsm["X_mfcgan"], scm.tl.sample(adata, 5).X, scm.tl.tangents(adata, "0").X
    assert all(np.isfinite(x).all() for x in results)
    np.testing.assert_allclose(adata.layers["mfcgan"].mean(0), values.mean(0), rtol=0.15, atol=0.15)


@pytest.mark.filterwarnings("ignore:.*names are not unique")
def test_repeated_and_odd_names(panel, reload):
    panel.var_names = ["TCRa/b", "CD3 $é", "twice", "twice", *panel.var_names[4:]]
    panel.obs_names = ["same"] * 600
    panel.obs["batch"] = ["a/b"] * 599 + ["alone"]
    scm.tl.denoise(panel, batch_key="batch")
    saved = reload(panel)
    np.testing.assert_allclose(
        scm.tl.denoised(saved, ["TCRa/b", "twice"]).X, panel.layers["mfcgan"][:, [0, 2]], atol=1e-4
    )
    assert list(scm.tl.sample(saved, 3).var_names) == list(panel.var_names)


def test_view_leaves_its_parent_alone(panel):
    view = panel[:300]
    with pytest.warns(ImplicitModificationWarning):
        scm.tl.denoise(view)
    assert "mfcgan" in view.layers
    assert "mfcgan" not in panel.layers


def test_layer_that_would_not_fit_is_refused():
    huge = AnnData(sp.eye(100_000, 1_000_000, dtype=np.float32, format="csr"))
    with pytest.raises(MemoryError, match=r"400.00 GB.*write_layer=False.*denoised"):
        scm.tl.denoise(huge)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_dims": 0}, "n_dims"),
        ({"n_dims": 12}, "n_dims=12"),
        ({"sigma": -1}, "sigma"),
        ({"sigma": np.nan}, "sigma"),
        ({"recipe": "fast"}, "recipe"),
        ({"loss_weights": {"style": 1}}, "style"),
        ({"max_steps": 1.5}, "max_steps"),
        ({"device": "abacus"}, "device"),
        ({"batch_key": "pseudotime"}, "measurements"),
        ({"fit_on": "cell_type"}, "True or False"),
        ({"layer": "truth", "key_added": "truth"}, "overwrite"),
    ],
)
def test_bad_options_write_nothing(panel, options, message):
    with pytest.raises(ValueError, match=message):
        scm.tl.denoise(panel, **options)
    assert not panel.uns


@pytest.mark.parametrize(
    ("values", "message"),
    [(np.ones((19, 5)), "at least 20"), (np.ones((50, 1)), "at least 2 "), (np.full((50, 5), np.nan), "NaN")],
)
def test_bad_values(values, message):
    with pytest.raises(ValueError, match=message):
        scm.tl.denoise(AnnData(values))
