"""SUGAR on real cells. Half are withheld, and a 15-neighbour classifier trained on the filled half labels them.

`rare gain` is the growth in the share of types under 1.5%, and `types` their effective number. `spread` is the mean
over types of |log2| generated over real variance in 30 components, and `noise` the same for the variance outside them.
"""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from common import dense, log_normalised, read, show
from imblearn.over_sampling import SMOTE
from sklearn.decomposition import PCA
from sklearn.metrics import balanced_accuracy_score, f1_score
from sklearn.neighbors import KNeighborsClassifier

import scmanifold as scm

SEEDS = range(3)


def data_sets():
    yield "marrow", log_normalised(read("triana_rna")), "cellType_refined"
    yield "progenitors", log_normalised(read("paul_rna")), "cell_type2"
    plate = read("himc_plate3")
    yield "CyTOF", plate[:, ~plate.var_names.str.contains("CD45BC")], "cell_type"


def sugar(train, labels, seed, **options):
    adata = ad.AnnData(train)
    adata.obs["type"] = pd.Categorical(labels)
    made = scm.tl.sugar(adata, rng=seed, **options)[len(train) :]
    return dense(made.X), made.obs["type"].to_numpy().astype(str)


def smote(train, labels, seed):
    k = min(5, int(pd.Series(labels).value_counts().min()) - 1)
    return tuple(x[len(train) :] for x in SMOTE(k_neighbors=k, random_state=seed).fit_resample(train, labels))


METHODS = {
    "none": lambda train, labels, seed: (train[:0], labels[:0]),
    "paper": lambda *data: sugar(*data, recipe="paper"),
    "default": sugar,
    "SMOTE, with labels": smote,
    "default, with labels": lambda *data: sugar(*data, groupby="type"),
}


def score(pca, train, labels, test, test_labels, new, new_labels):
    def project(x):
        points = (x - pca.mean_) @ pca.components_.T
        return points, np.square(x - pca.mean_).sum(1) - np.square(points).sum(1)

    (real, _), (held, held_noise), (made, made_noise) = map(project, (train, test, new))
    both = np.r_[labels, new_labels]
    voted = KNeighborsClassifier(15).fit(np.r_[real, made], both).predict(held)
    before, after = (pd.Series(x).value_counts(normalize=True) for x in (labels, both))
    rare = before.index[before < 0.015]
    ratios = [
        (
            made[new_labels == t].var(0).sum() / real[labels == t].var(0).sum(),
            made_noise[new_labels == t].mean() / held_noise[test_labels == t].mean(),
        )
        for t in before.index
        if np.sum(new_labels == t) >= 20
    ]
    spread, noise = np.abs(np.log2(ratios)).mean(0) if ratios else (np.nan, np.nan)
    return {
        "rare gain": after[rare].sum() / before[rare].sum(),
        "types": np.exp(-after @ np.log(after)),
        "recall": balanced_accuracy_score(test_labels, voted),
        "F1": f1_score(test_labels, voted, average="macro"),
        "spread": spread,
        "noise": noise,
    }


def scores(adata, key):
    adata = adata[adata.obs.groupby(key, observed=True)[key].transform("size").to_numpy() >= 20]
    values, labels = dense(adata.X), adata.obs[key].to_numpy().astype(str)
    for seed in SEEDS:
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(values))[:20_000], 2)
        data = values[train], labels[train]
        pca = PCA(30, random_state=0).fit(values[train])
        for name, method in METHODS.items():
            yield {"method": name, **score(pca, *data, values[test], labels[test], *method(*data, seed))}


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Over 95%")
    for name, adata, key in data_sets():
        show(f"{name}, mean of 3 splits", pd.DataFrame(scores(adata, key)).groupby("method", sort=False).mean())
