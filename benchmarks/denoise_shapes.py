"""Table 1 of Yao, Su and Yau (2024): distances to the true shape, in thousandths, as means over three seeds."""

import numpy as np
import pandas as pd
from anndata import AnnData
from common import show
from scipy.spatial import KDTree
from scipy.special import ndtri

import scmanifold as scm

SIGMA = 0.01
N_POINTS = 10_000


def circle(u):
    return np.c_[np.cos(2 * np.pi * u), np.sin(2 * np.pi * u)]


def involute(u):
    return u * circle(3 * u)


def torus(u):
    tube = circle(u[:, :1]) / 2
    return np.c_[(1 + tube[:, :1]) * circle(u[:, 1:]), tube[:, 1]]


def sphere(u):
    return ndtri(u) / np.linalg.norm(ndtri(u), axis=1, keepdims=True)


# A shape, how many uniform numbers it takes, and its dimension.
SHAPES = {"circle": (circle, 1, 1), "involute": (involute, 1, 1), "torus": (torus, 2, 2), "6-sphere": (sphere, 7, 6)}


def distance(name, points):
    if name == "torus":
        return np.abs(np.hypot(np.hypot(points[:, 0], points[:, 1]) - 1, points[:, 2]) - 0.5)
    if name == "involute":
        return KDTree(involute(np.linspace(0, 1, 300_001)[:, None])).query(points)[0]
    return np.abs(np.linalg.norm(points, axis=1) - 1)


def score(name, seed=0, *, told=True, **options):
    """`uncovered` is the share of the shape with no sample within its ten nearest points, plus sigma."""
    embed, width, n_dims = SHAPES[name]
    rng = np.random.default_rng(seed)
    clean = embed(rng.random((N_POINTS, width)))
    adata = AnnData((clean + SIGMA * rng.normal(size=clean.shape)).astype(np.float32))
    scm.tl.denoise(adata, rng=seed, **({"n_dims": n_dims, "sigma": SIGMA} if told else {}), **options)
    samples = scm.tl.sample(adata, N_POINTS).X
    off = distance(name, samples)
    reach = KDTree(clean).query(clean, 11)[0][:, -1] + SIGMA
    return {
        "input": 1000 * distance(name, adata.X).mean(),
        "projected": 1000 * distance(name, adata.layers["mfcgan"]).mean(),
        "sampled": 1000 * off.mean(),
        "sampled, 95%": 1000 * np.quantile(off, 0.95),
        "% beyond 3 sigma": 100 * np.mean(off > 3 * SIGMA),
        "% uncovered": 100 * np.mean(KDTree(samples).query(clean)[0] > reach),
        **{key: adata.uns["mfcgan"][key] for key in ("n_dims", "n_charts", "n_steps")},
    }


if __name__ == "__main__":
    for told, title in ((True, "n_dims and sigma given"), (False, "Neither given")):
        runs = {name: pd.DataFrame([score(name, seed, told=told) for seed in range(3)]) for name in SHAPES}
        show(title, [scores.mean().rename(name) for name, scores in runs.items()])
