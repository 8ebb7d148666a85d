"""Clustering of the real points, alone and with generated ones among them. SUGAR is not told the labels."""

import warnings

import anndata as ad
import numpy as np
import pandas as pd
from common import show
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale
from sugar_classification import keel_tables

import scmanifold as scm


def unequal_blobs():
    """Five Gaussian clusters in ten dimensions, the largest 40 times the smallest."""
    labels = np.repeat(np.arange(5), [800, 300, 60, 30, 20])
    for rng in map(np.random.default_rng, range(10)):
        yield 1.5 * rng.normal(size=(5, 10))[labels] + rng.normal(size=(len(labels), 10)), labels


def lineages():
    for seed in range(10):
        panel, _ = scm.datasets.simulate(1500, 12, rng=seed)
        yield panel.X, panel.obs["cell_type"].cat.codes.to_numpy()


def scores(values, labels):
    k = len(set(labels))
    models = {
        "k-means": KMeans(k, n_init=10, random_state=0),
        "spectral": SpectralClustering(k, affinity="nearest_neighbors", n_neighbors=30, random_state=0),
    }
    sets = {"before": values}
    sets |= {recipe: scm.tl.sugar(ad.AnnData(values), recipe=recipe).X for recipe in ("paper", "default")}
    return {
        (name, stage): adjusted_rand_score(labels, model.fit_predict(points)[: len(labels)])
        for name, model in models.items()
        for stage, points in sets.items()
    }


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Graph is not fully connected")
    keel = ((scale(values.astype(float)), labels) for values, labels in keel_tables())
    cases = {"unequal blobs": unequal_blobs(), "lineages": lineages(), "KEEL": keel}
    table = {name: pd.DataFrame([scores(*data) for data in case]).mean() for name, case in cases.items()}
    show("Adjusted Rand index of the real points", pd.DataFrame(table).T)
