"""Published tools, with their defaults or their tutorial's settings.

They need an environment of their own:

    pip install . scvi-tools igraph leidenalg
    pip install --no-deps maxfuse magic-impute graphtools scprep tasklogger pygsp future deprecated decorator
"""

from types import SimpleNamespace

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp
from common import dense
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors
from sklearn.preprocessing import normalize


def standardised(x) -> np.ndarray:
    return np.nan_to_num(zscore(dense(x))).clip(-10, 10)


def maxfuse(case, links: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """`links` are those that `align` recorded, so both start from the same knowledge."""
    from maxfuse import graph
    from maxfuse.model import Fusor

    graph.ad = SimpleNamespace(AnnData=lambda x, dtype: ad.AnnData(x.astype(dtype)))  # an argument that anndata dropped
    sp.csr_array.getnnz = lambda self, axis=None: sp.csr_matrix(self).getnnz(axis)  # MaxFuse predates sparse arrays
    linked_a, linked_b = (
        standardised(np.column_stack([standardised(adata[:, names.split(", ")].X).mean(1) for names in links[side]]))
        for adata, side in ((case.a, "a"), (case.b, "b"))
    )
    a, b = standardised(case.a.X), standardised(case.b.X)
    ranks = {"svd_components1": 30, "svd_components2": 30, "verbose": False}
    fusor = Fusor(shared_arr1=linked_b, shared_arr2=linked_a, active_arr1=b, active_arr2=a)
    fusor.split_into_batches(max_outward_size=5000, matching_ratio=3, metacell_size=2, verbose=False)
    fusor.construct_graphs(n_neighbors1=15, n_neighbors2=15, resolution1=2, resolution2=2, resolution_tol=0.1, **ranks)
    fusor.find_initial_pivots(0.7, 0.7, 25, 20, verbose=False)
    fusor.refine_pivots(wt1=0.7, wt2=0.7, cca_components=20, n_iters=3, **ranks)
    fusor.filter_bad_matches(target="pivot", filter_prop=0.3, verbose=False)
    embedded = fusor.get_embedding(active_arr1=b, active_arr2=a)
    in_b, in_a = (normalize(x[:, :15] - x[:, :15].mean(1, keepdims=True)) for x in embedded)
    translated = KNeighborsRegressor(15).fit(in_a, dense(case.a.X)).predict(in_b)
    return in_a, in_b, pd.DataFrame(translated, columns=case.a.var_names)


def magic(counts) -> np.ndarray:
    """Three steps of MAGIC's diffusion, applied to the normalised counts."""
    from magic import MAGIC

    values = dense(counts.X)
    values *= np.median(values.sum(1)) / values.sum(1, keepdims=True)
    step = MAGIC(verbose=0, random_state=0).fit(np.sqrt(values)).diff_op
    return step @ (step @ (step @ values))


def scvi(counts) -> np.ndarray:
    from scvi.model import SCVI

    counts = counts.copy()
    SCVI.setup_anndata(counts)
    model = SCVI(counts)
    model.train(enable_progress_bar=False)
    return model.get_normalized_expression(return_numpy=True, n_samples=10)


def dense_sugar(adata) -> np.ndarray:
    """SUGAR with its published defaults and dense kernels, on 30 principal components."""

    def kernel(x, y, adaptive):
        distances = cdist(x, y)
        sigma = np.partition(distances, 5, axis=0)[5] if adaptive else distances.mean(0).std(ddof=1)
        affinity = np.exp(-((distances / sigma) ** 2))
        return np.where(affinity < 1e-3, 0, affinity)

    pca = PCA(30, random_state=0)
    real = pca.fit_transform(dense(adata.X))
    degree = kernel(real, real, False).sum(0)
    level = degree.max() - degree
    parents = np.repeat(np.arange(len(real)), (level * len(real) / level.sum()).astype(int))
    local = real[NearestNeighbors(n_neighbors=5).fit(real).kneighbors(real)[1][parents]]
    weights = np.random.default_rng(0).normal(size=(len(parents), 5)) / 2
    drawn = real[parents] + np.einsum("nk,nkd->nd", weights, local - local.mean(1, keepdims=True))
    mgc = (kernel(drawn, real, True) / degree) @ kernel(real, drawn, True)
    mgc += mgc.T
    new = mgc @ drawn / mgc.sum(1, keepdims=True)
    return pca.inverse_transform(new * np.percentile(drawn, 95, axis=0) / np.percentile(new, 95, axis=0))
