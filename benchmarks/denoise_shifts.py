"""The share that denoising keeps of a shift, planted in half the cells of one population."""

import numpy as np
import pandas as pd
from anndata import AnnData
from common import dense, read, show
from denoise_counts import most_detected
from sklearn.cluster import KMeans

import scmanifold as scm

GENES = [(1, 4), (5, 3), (20, 1.5), (20, 2), (50, 2), (20, 4)]  # how many, and their fold change
MARKERS = [(1, 0.5), (1, 1), (1, 2), (3, 1)]  # how many, and what is added in arcsinh units
FAINT_GENES, FAINT_MARKERS = [(1, 4), (20, 1.5)], [(1, 0.5), (1, 1)]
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


def kept(values, population, is_rna, n_features, size, seed, batch_key=None):
    """The share, and the shift's length in standard deviations of the control cells."""
    rng, values = np.random.default_rng(seed), values.copy()
    is_treated = rng.random(len(values)) < 0.5
    candidates = np.argsort(-values[population].mean(0))[5:150] if is_rna else values.shape[1]
    features = rng.choice(candidates, n_features, replace=False)
    treated, control = (np.ix_(population & x, features) for x in (is_treated, ~is_treated))
    values[treated] += rng.poisson(values[treated] * (size - 1)) if is_rna else size
    adata = AnnData(values)
    adata.obs["treated"] = is_treated
    scm.tl.denoise(adata, batch_key=batch_key)
    before, after = (x[treated].mean() - x[control].mean() for x in (values, adata.layers["mfcgan"]))
    gaps = values[treated].mean(0) - values[control].mean(0)
    return after / before, np.sqrt(np.sum(gaps**2 / (values[control].var(0) + 1e-3)))


def by_size(name):
    """Means over three seeds, in the second largest population."""
    (values, populations), is_rna = load(name), name.endswith("rna")
    for shift in GENES if is_rna else MARKERS:
        means = {
            column: np.mean([kept(values, populations[1], is_rna, *shift, seed, batch_key)[0] for seed in range(3)])
            for column, batch_key in {"no label": None, "batch_key": "treated"}.items()
        }
        yield pd.Series(means, name=str(shift))


def by_run(name):
    """Faint shifts without their label: three further seeds in each of the four largest populations."""
    (values, populations), is_rna = load(name), name.endswith("rna")
    for shift in FAINT_GENES if is_rna else FAINT_MARKERS:
        for run in range(12):
            share, length = kept(values, populations[run % 4], is_rna, *shift, 200 + run)
            yield {"case": f"{name} {shift}", "share": share, "length": length, "within 20%": abs(share - 1) <= 0.2}


if __name__ == "__main__":
    for name in list(LABELS)[:3]:
        show(name, by_size(name))
    runs = pd.DataFrame([row for name in LABELS for row in by_run(name)])
    summary = {"share": ["size", "mean", "min"], "within 20%": "sum"}
    show("Twelve runs each", runs.groupby("case", sort=False).agg(summary))
    show("By length", runs.groupby(pd.cut(runs["length"], [0, 1, 2, 3, 5, np.inf])).agg(summary))
