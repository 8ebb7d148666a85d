"""Odd input works, and bad input is refused before anything is written."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import scmanifold as scm


@pytest.fixture
def panel():
    adata = scm.datasets.simulate(200)[0]
    adata.obs["pair"] = ["few"] * 2 + ["many"] * 198
    adata.obs["single"] = [f"d{i}" for i in range(200)]
    return adata


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"groupby": "type"}, KeyError, "groupby='type' is not a column"),
        ({"groupby": "pseudotime"}, ValueError, "measurements"),
        ({"groupby": "cell_type", "groups": ["NK"]}, KeyError, "'NK'.*'T cell'"),
        ({"groupby": "cell_type", "groups": []}, ValueError, "`groups` is empty"),
        ({"groups": ["pDC"]}, ValueError, "needs `groupby`"),
        ({"groupby": "pair"}, ValueError, "fewer than 3 cells.*'few'"),
        ({"batch_key": "single"}, ValueError, "batch_key='single' has 3 cells"),
        ({"n_cells": 0}, ValueError, "n_cells"),
        ({"n_cells": 2.5}, ValueError, "n_cells"),
        ({"n_cells": 10**12}, MemoryError, "GB.*`n_cells`"),
        ({"n_cells": 10**30, "groupby": "cell_type"}, MemoryError, "GB.*`n_cells`"),
        ({"layer": "counts"}, KeyError, "layer='counts'"),
        ({"recipe": "best"}, ValueError, "recipe='best'"),
        ({"bandwidth": -1}, ValueError, "bandwidth=-1.*'minmax'"),
        ({"decay": "fast"}, ValueError, "decay='fast'"),
        ({"rescale": True}, ValueError, "rescale=True"),
        ({"device": "abacus"}, ValueError, "device='abacus'"),
        ({"key_added": "a/b"}, ValueError, "key_added"),
    ],
)
def test_bad_options(panel, options, error, message):
    columns = list(panel.obs)
    with pytest.raises(error, match=message):
        scm.tl.sugar(panel, **options)
    assert list(panel.obs) == columns
    assert not panel.uns


def test_bad_objects(panel):
    with pytest.raises(ValueError, match="at least 3"):
        scm.tl.sugar(panel[:2].copy())
    panel.obs_names = ["same"] * 2 + list(panel.obs_names[2:])
    with pytest.raises(ValueError, match="obs_names_make_unique"):
        scm.tl.sugar(panel)
    panel.X[5, 0] = np.nan
    with pytest.raises(ValueError, match=r"adata.X has NaN.*'cell5'"):
        scm.tl.sugar(panel)


def test_an_interrupt_leaves_the_input_alone(panel, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("scmanifold._adata.filled.result.extend_obsm", interrupt)
    with pytest.raises(KeyboardInterrupt):
        scm.tl.sugar(panel)
    assert "sugar_level" not in panel.obs


def test_labels_with_gaps_unused_categories_and_integers(panel):
    panel.obs["label"] = pd.Categorical([1] * 30 + [2] * 100 + [None] * 70, categories=[0, 1, 2])
    assert scm.tl.sugar(panel, groupby="label").obs["label"][200:].tolist() == [1] * 70
    assert scm.tl.sugar(panel, groupby="label", groups="2", n_cells=4).obs["label"][200:].tolist() == [2] * 4
    with pytest.warns(UserWarning, match="No cells are added"):
        assert scm.tl.sugar(panel, groupby="label", groups=[2]).n_obs == 200


def test_counts_need_no_new_cells():
    rna = scm.datasets.simulate(60)[1]
    rna.obs["half"], rna.obsm["X_umap"] = ["a", "b"] * 30, np.ones((60, 2))
    with pytest.warns(UserWarning, match="No cells are added"):
        assert (scm.tl.sugar(rna, groupby="half").X != rna.X).nnz == 0


@given(
    n_real=st.sampled_from([3, 4, 5, 16, 130]),
    n_features=st.sampled_from([1, 2, 12, 40, 520]),
    n_new=st.sampled_from([1, 2, 50]),
    kind=st.sampled_from(["normal", "counts", "constant", "zeros", "repeated"]),
    recipe=st.sampled_from(["default", "paper"]),
)
def test_small_and_degenerate_data_give_finite_cells_in_range(n_real, n_features, n_new, kind, recipe):
    rng, shape = np.random.default_rng(0), (n_real, n_features)
    x = rng.poisson(0.5, shape) if kind == "counts" else rng.normal(size=shape).astype(np.float32)
    x[: {"repeated": n_real * 3 // 4, "constant": n_real}.get(kind, 0)] = x[0]
    x[: {"zeros": n_real, "counts": 1}.get(kind, 0)] = 0
    made = scm.tl.sugar(ad.AnnData(x), n_cells=n_new, recipe=recipe)[n_real:]
    assert (made.n_obs, made.X.dtype) == (n_new, x.dtype)
    assert np.isfinite(made.obsm["X_sugar"]).all()
    assert np.abs(made.X - x.mean(0)).max() <= 3 * np.ptp(x) + 1e-5


@pytest.mark.parametrize("dtype", ["uint8", "int64", "float16"])
def test_counts_keep_their_type_and_never_wrap_around(dtype):
    x = np.minimum(scm.datasets.simulate(150)[1].X.toarray(), 250)
    x[:, 0] = 250
    made = scm.tl.sugar(ad.AnnData(x.astype(dtype))).X[150:]
    assert made.dtype == dtype
    assert made[:, 0].min() > 100
    assert not (made % 1).any()


def test_only_an_embedding(panel):
    adata = ad.AnnData(obs=panel.obs, obsm={"X_latent": panel.X})
    filled = scm.tl.sugar(adata, use_rep="X_latent")
    assert filled.X is None
    assert np.isfinite(filled.obsm["X_latent"]).all()


def test_repeated_gene_names_and_missing_values_in_a_layer():
    _, rna = scm.datasets.simulate(150)
    rna.layers["velocity"] = np.where(np.arange(500) == 3, np.nan, rna.X.toarray() - 0.5)
    rna.var_names = ["twin", "twin", *rna.var_names[2:]]
    with pytest.warns(UserWarning, match="Variable names are not unique"):
        filled = scm.tl.sugar(rna)
    assert sp.issparse(filled.X)
    assert np.isnan(filled.layers["velocity"]).sum() == 300
