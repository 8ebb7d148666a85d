"""The share that denoising keeps of a shift, planted in half the cells of one population."""

import numpy as np
import pandas as pd
from anndata import AnnData
from common import dense, read, show
from denoise_counts import most_detected
from scipy.stats import ttest_ind
from sklearn.cluster import KMeans

import scmanifold as scm

GENES = [(1, 4), (3, 1.5), (20, 1.5), (50, 1.2), (50, 2)]  # how many, and their fold change
MARKERS = [(1, 0.25), (1, 0.5), (1, 1), (3, 1)]  # how many, and what is added in arcsinh units
LABELS = {
    "triana_rna": "cellType_refined",
    "paul_rna": "cell_type2",
    "himc_plate3": "cell_type",
    "zheng_rna": "celltype",
    "wang_rna": "cell_type",
    "simulated_rna": "cell_type",
    "himc_plate4": None,
    "simulated_panel": "cell_type",
}


def load(name):
    """Values, and a mask for each population, largest first. Without labels, these are k-means clusters."""
    adata = scm.datasets.simulate(3000)[name.endswith("rna")] if name.startswith("simulated") else read(name)
    adata = adata[np.random.default_rng(0).permutation(adata.n_obs)[:5000]]
    values = dense(adata.X[:, most_detected(adata, 2000)])
    labels = adata.obs[LABELS[name]] if LABELS[name] else pd.Series(KMeans(10, random_state=0).fit_predict(values))
    return values, [(labels == label).to_numpy() for label in labels.value_counts().index]


def kept(values, population, is_rna, n_features, size, seed):
    """The share with the condition in `obs` and without, and the shift in standard errors of a typical feature."""
    rng, values = np.random.default_rng(seed), values.copy()
    is_treated = rng.random(len(values)) < 0.5
    candidates = np.argsort(-values[population].mean(0))[5:150] if is_rna else values.shape[1]
    features = rng.choice(candidates, n_features, replace=False)
    treated, control = (np.ix_(population & x, features) for x in (is_treated, ~is_treated))
    values[treated] += rng.poisson(values[treated] * (size - 1)) if is_rna else size
    depths = values.sum(1, keepdims=True) if is_rna else 1
    measured = values / depths
    result = {"t": np.sqrt(np.mean(ttest_ind(measured[treated], measured[control], equal_var=False).statistic ** 2))}
    for name, obs in {"labelled": {"treated": is_treated}, "unlabelled": {}}.items():
        adata = AnnData(values, obs)
        scm.tl.denoise(adata)
        before, after = (x[treated].mean() - x[control].mean() for x in (measured, adata.layers["mfcgan"] / depths))
        result[name] = after / before
    return result


def runs(name):
    """Each shift in each of the four largest populations."""
    (values, populations), is_rna = load(name), name.endswith("rna")
    for shift in GENES if is_rna else MARKERS:
        for seed, population in enumerate(populations[:4], 400):
            yield {"shift": f"{'genes' if is_rna else 'markers'} {shift}"} | kept(
                values, population, is_rna, *shift, seed
            )


def within(shares):
    return (abs(shares - 1) <= 0.2).sum()


if __name__ == "__main__":
    table = pd.DataFrame([row for name in LABELS for row in runs(name)])
    for groups in ("shift", pd.cut(table["t"], [0, 3, 5, np.inf])):
        show("Shares kept", table.groupby(groups)[["labelled", "unlabelled"]].agg(["size", "mean", "min", within]))
