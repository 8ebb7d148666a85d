"""Public data sets."""

import anndata as ad
import numpy as np
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

import scmanifold as scm


def log_normalised(x):
    depths = x.sum(1, keepdims=True)
    return np.log1p(x / depths * np.median(depths))


@pytest.fixture(scope="module", params=[("triana_rna", "cellType_refined", 4), ("paul_rna", "cell_type2", 2)])
def counts(request, data_dir):
    name, key, stride = request.param
    adata = ad.read_h5ad(data_dir / f"{name}.h5ad")[::stride]
    return ad.AnnData(sp.csr_matrix(adata.X, dtype=np.float32), adata.obs[[key]].rename(columns={key: "type"}))


@pytest.mark.parametrize("logged", [False, True])
def test_new_cells_sit_among_real_cells_of_their_type_after_a_fresh_analysis(counts, logged):
    adata, n = counts.copy(), counts.n_obs
    if logged:
        adata.X = sp.csr_matrix(log_normalised(adata.X.toarray()))
    filled = scm.tl.sugar(adata)
    values = filled.X.toarray() if logged else log_normalised(filled.X.toarray())
    values = values[:, np.argsort(-values.var(0) / (values.mean(0) + 1e-9))[:2000]]
    scaled = np.clip((values - values.mean(0)) / (values.std(0) + 1e-9), -10, 10)
    points, types = PCA(30, random_state=0).fit_transform(scaled), filled.obs["type"].cat.codes.to_numpy()

    distances, nearest = NearestNeighbors(n_neighbors=6).fit(points[:n]).kneighbors(points)
    parents = filled.obs_names.get_indexer(filled.obs["sugar_parent"][n:])
    agreement = (types[nearest[:, 1:]] == types[:, None]).mean(1)  # the first is the cell itself, or often its parent
    assert agreement[n:].mean() > 0.9 * agreement[parents].mean()
    assert np.median(distances[n:, -1] / distances[parents, -1]) < 1.1
    assert filled.X[n:].nnz == pytest.approx(filled.X[parents].nnz, rel=0.15)
    shares = counts.obs["type"].value_counts(normalize=True)
    rare = shares.index[shares < 0.015]
    assert filled.obs["type"].isin(rare).mean() > 1.7 * shares[rare].sum()


def test_planted_doublets_and_junk_get_no_more_than_their_share(counts):
    x, rng = counts.X.toarray(), np.random.default_rng(0)
    doublets = x[rng.integers(len(x), size=(2, len(x) * 3 // 100))].sum(0)
    shuffled = rng.permuted(x[: len(x) // 100], axis=1)
    adata = ad.AnnData(log_normalised(np.vstack([x, doublets, shuffled])))
    scm.tl.sugar(adata)
    level = adata.obs["sugar_level"].to_numpy()[len(x) :]
    assert level[: len(doublets)].mean() <= 1
    assert level[len(doublets) :].mean() <= 1


@pytest.mark.filterwarnings("ignore:Transforming to str index")
@pytest.mark.parametrize("name", ["cytonorm_control", "helios_treg", "facscalibur"])
def test_straight_from_an_fcs_file(data_dir, name, tmp_path):
    adata = pytest.importorskip("readfcs").read(data_dir / "fcs" / f"{name}.fcs")
    filled = scm.tl.sugar(adata)
    made = filled.X[adata.n_obs :]
    assert (made >= adata.X.min(0)).all()
    assert (made <= adata.X.max(0)).all()
    parents = adata[filled.obs["sugar_parent"][adata.n_obs :].astype(str).to_numpy()].X
    np.testing.assert_allclose(np.arcsinh(made / 5).mean(0), np.arcsinh(parents / 5).mean(0), atol=0.1)
    filled.write_h5ad(tmp_path / "filled.h5ad")
    np.testing.assert_array_equal(ad.read_h5ad(tmp_path / "filled.h5ad").X, filled.X)
