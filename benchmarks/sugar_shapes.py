"""Uneven samples of a circle, a swiss roll and the Stanford bunny, before and after SUGAR.

Each point is assigned to one of 50 patches of the true shape. `unevenness` is the total variation
distance of the patches' shares from their areas, and `offset` the median distance of the new points from the shape,
as a percentage of its radius. `even sample` is what a uniform sample of the filled size scores.
"""

import anndata as ad
import numpy as np
import pandas as pd
from common import data_path, show
from scipy.io import loadmat
from scipy.spatial import KDTree
from sklearn.cluster import KMeans

import scmanifold as scm

N_REAL, N_NEW, N_PATCHES, SEEDS = 600, 1800, 50, range(5)


def circle():
    """A dense, even sample of the shape, and the log of the chance that each of its points is observed."""
    angle = np.linspace(-np.pi, np.pi, 20_000, endpoint=False)
    return np.column_stack([np.cos(angle), np.sin(angle)]), 1.5 * np.cos(angle)


def swiss_roll():
    length, height = np.random.default_rng(0).random((2, 200_000))
    turn = 1.5 * np.pi * np.sqrt(1 + 8 * length)  # arc length grows with the square of the angle
    return np.column_stack([turn * np.cos(turn), 20 * height, turn * np.sin(turn)]), -3 * length


def bunny():
    points = max((x for x in loadmat(data_path("bunny.mat")).values() if isinstance(x, np.ndarray)), key=np.size)
    points = points if points.shape[1] == 3 else points.T
    return points, -3 * (points[:, 0] - points[:, 0].min()) / np.ptp(points[:, 0])


def scores(shape, log_chance):
    tree, radius = KDTree(shape), np.sqrt(shape.var(0).sum())
    patches = KMeans(N_PATCHES, n_init=1, random_state=0).fit(shape[:: 1 + len(shape) // 20_000]).predict(shape)
    sizes = np.bincount(patches) / len(shape)

    def unevenness(points):
        return np.abs(np.bincount(patches[tree.query(points)[1]], minlength=N_PATCHES) / len(points) - sizes).sum() / 2

    for seed in SEEDS:
        rng, chance = np.random.default_rng(seed), np.exp(log_chance)
        real = shape[rng.choice(len(shape), N_REAL, replace=False, p=chance / chance.sum())]
        row = {"before": unevenness(real), "even sample": unevenness(rng.choice(shape, N_REAL + N_NEW))}
        for recipe in ("paper", "default"):
            filled = scm.tl.sugar(ad.AnnData(real), n_cells=N_NEW, recipe=recipe, scale="transformed", rng=seed).X
            row[recipe] = unevenness(filled)
            row[f"{recipe} offset"] = 100 * np.median(tree.query(filled[N_REAL:])[0]) / radius
        yield row


if __name__ == "__main__":
    table = {shape.__name__: pd.DataFrame(scores(*shape())).mean() for shape in (circle, swiss_roll, bunny)}
    show("Unevenness and offset, mean of 5 seeds", pd.DataFrame(table).T)
