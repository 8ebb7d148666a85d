"""The share that denoising keeps of a shift, planted in half the cells of the second largest population."""

import numpy as np
import pandas as pd
from anndata import AnnData
from common import dense, read, show
from denoise_counts import most_detected

import scmanifold as scm

GENES = [(1, 4), (5, 3), (20, 1.5), (20, 2), (50, 2), (20, 4)]  # how many, and their fold change
MARKERS = [(1, 0.5), (1, 1), (1, 2), (3, 1)]  # how many, and what is added in arcsinh units
DATA = {"triana_rna": "cellType_refined", "paul_rna": "cell_type2", "himc_plate3": "cell_type"}


def kept(values, population, is_rna, n_features, size, seed):
    rng, values = np.random.default_rng(seed), values.copy()
    is_treated = rng.random(len(values)) < 0.5
    candidates = np.argsort(-values[population].mean(0))[5:150] if is_rna else values.shape[1]
    features = rng.choice(candidates, n_features, replace=False)
    treated, control = (np.ix_(population & x, features) for x in (is_treated, ~is_treated))
    values[treated] += rng.poisson(values[treated] * (size - 1)) if is_rna else size
    adata, shares = AnnData(values), {}
    adata.obs["treated"] = is_treated
    for name, batch_key in {"no label": None, "batch_key": "treated"}.items():
        scm.tl.denoise(adata, batch_key=batch_key)
        before, after = (x[treated].mean() - x[control].mean() for x in (values, adata.layers["mfcgan"]))
        shares[name] = after / before
    return shares


for name, key in DATA.items():
    adata, is_rna = read(name), name.endswith("rna")
    adata = adata[np.random.default_rng(0).permutation(adata.n_obs)[:5000]]
    values = dense(adata.X)[:, most_detected(adata, 2000)].astype(np.float32)
    population = (adata.obs[key] == adata.obs[key].value_counts().index[1]).to_numpy()
    rows = [
        pd.DataFrame([kept(values, population, is_rna, *shift, seed) for seed in range(3)]).mean().rename(str(shift))
        for shift in (GENES if is_rna else MARKERS)
    ]
    show(name, rows)
