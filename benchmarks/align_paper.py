"""The experiments of Amodio and Krishnaswamy (2018): python benchmarks/align_paper.py [default] [paper] [plain]

`paper` is the published training cut to PAPER_STEPS, and `plain` the same without the correspondence loss.
"""

import sys
import warnings

import anndata as ad
import numpy as np
import pandas as pd
import scipy.ndimage
import scipy.sparse as sp
from align_cases import log_ratios, plate
from common import dense, log_normalised, read, show
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.manifold._locally_linear import barycenter_kneighbors_graph
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import scmanifold as scm

PAPER_STEPS = 300
METHODS = {
    "default": {},
    "paper": {"recipe": "paper", "max_steps": PAPER_STEPS},
    "plain": {"recipe": "paper", "max_steps": PAPER_STEPS, "loss_weights": {"correspondence": 0, "reconstruction": 50}},
}


def table(values: np.ndarray, prefix: str) -> ad.AnnData:
    return ad.AnnData(pd.DataFrame(values, dtype=np.float32).rename(index=str, columns=lambda i: f"{prefix}{i}"))


def lands_on_own_class(a: ad.AnnData, b: ad.AnnData, classes: np.ndarray) -> bool:
    voted = KNeighborsClassifier(5).fit(a.X, classes).predict(scm.tl.translate(b).X)
    return np.mean(voted == classes) > 0.9


def gaussians(seed: int, **options) -> bool:
    rng, classes = np.random.default_rng(seed), np.repeat([0, 1, 2], 200)
    centres = np.array([[0, 0], [6, 1], [2, 6]])[classes]
    a, b = (table(centres + shift + 0.5 * rng.normal(size=centres.shape), "x") for shift in (0, 2))
    scm.tl.align(a, b, rng=seed, **options)
    return lands_on_own_class(a, b, classes)


def rotated_digits(seed: int, **options) -> bool:
    """3s and 7s against themselves turned by 120 degrees, from one pair."""
    digits = load_digits()
    chosen = np.isin(digits.target, [3, 7])
    images, classes = digits.images[chosen] / 16, digits.target[chosen]
    turned = scipy.ndimage.rotate(images, 120, axes=(1, 2), reshape=False, order=1)
    a, b = table(images.reshape(-1, 64), "upright"), table(turned.reshape(-1, 64), "turned")
    known = str(np.random.default_rng(seed).integers(len(classes)))
    scm.tl.align(a, b, [], pairs=[(known, known)], rng=seed, **options)
    return lands_on_own_class(a, b, classes)


def dropped_marker(**options) -> dict[str, float]:
    """CD45RA fails in the second run. Its corrected values, and CCR7's, should follow the cells' true ones."""
    a, b = plate(3), plate(4)
    truth = b.to_df().copy()
    b.X[np.random.default_rng(0).random(b.n_obs) < 0.97, b.var_names.get_loc("CD45RA")] = 0
    scm.tl.align(a, b, **options)
    translated = scm.tl.translate(b).to_df()
    return {f"replicates, {marker} r": translated[marker].corr(truth[marker]) for marker in ("CD45RA", "CCR7")}


def held_out_cd3(**options) -> float:
    """Panels with 15 markers in common; only B has CD3."""
    a, b = plate(3), plate(4)
    common, only_a, only_b = np.split(np.random.default_rng(0).permutation(a.var_names.drop("CD3")), [15, 26])
    first, second = a[:, [*common, *only_a]].copy(), b[:, [*common, *only_b, "CD3"]].copy()
    scm.tl.align(first, second, **options)
    return scm.tl.translate(first).to_df()["CD3"].corr(a.to_df()["CD3"])


def paired_marrow(seed: int) -> tuple[ad.AnnData, ad.AnnData]:
    """2,830 cells, as in the paper; the first ten are the known pairs."""
    protein, rna = log_ratios(read("triana_protein")), log_normalised(read("triana_rna"))
    cells = np.random.default_rng(seed).permutation(protein.n_obs)[:2830]
    return protein[cells].copy(), rna[cells].copy()


def errors(a: ad.AnnData, b: ad.AnnData, b_as_a: np.ndarray, a_as_b: np.ndarray) -> dict[str, float]:
    """Mean squared error, over that of predicting the mean."""
    sides = {"ten pairs, protein error": (dense(a.X), b_as_a), "ten pairs, RNA error": (dense(b.X), a_as_b)}
    return {name: np.mean((x - guess) ** 2) / x.var(0).mean() for name, (x, guess) in sides.items()}


def ten_pairs(seed: int, **options) -> dict[str, float]:
    a, b = paired_marrow(seed)
    scm.tl.align(a, b, [], pairs=zip(a.obs_names[:10], b.obs_names[:10], strict=True), rng=seed, **options)
    return errors(a, b, scm.tl.translate(b).X, scm.tl.translate(a, features=b.var_names).X)


def constrained_lle(seed: int, n_dims: int = 6) -> dict[str, float]:
    """Locally linear embeddings of both sides in which paired cells share one point."""
    a, b = paired_marrow(seed)
    n = a.n_obs
    cost = sp.csr_matrix((2 * n - 10, 2 * n - 10))
    places = [np.arange(n), np.r_[np.arange(10), n + np.arange(n - 10)]]
    for adata, place in zip((a, b), places, strict=True):
        residual = sp.eye(n) - barycenter_kneighbors_graph(PCA(20, random_state=0).fit_transform(dense(adata.X)), 15)
        residual = residual @ sp.csr_matrix((np.ones(n), (np.arange(n), place)), shape=(n, 2 * n - 10))
        cost = cost + residual.T @ residual
    values, vectors = sp.linalg.eigsh(cost, n_dims + 1, sigma=-1e-8)
    in_a, in_b = (vectors[:, np.argsort(values)[1:]][place] for place in places)
    predict = [KNeighborsRegressor(15).fit(x, dense(adata.X)).predict for x, adata in ((in_a, a), (in_b, b))]
    return errors(a, b, predict[0](in_b), predict[1](in_a))


def results(options: dict) -> dict[str, float]:
    n_runs, n_seeds = (3, 1) if options else (20, 3)
    return {
        "runs": n_runs,
        "Gaussians right": sum(gaussians(seed, **options) for seed in range(n_runs)),
        "digits right": sum(rotated_digits(seed, **options) for seed in range(n_runs)),
        **dropped_marker(**options),
        "held-out CD3 r": held_out_cd3(**options),
        **pd.DataFrame([ten_pairs(seed, **options) for seed in range(n_seeds)]).mean(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for method in sys.argv[1:] or METHODS:
        show(method, pd.Series(results(METHODS[method])))
    show("constrained LLE, three seeds", pd.DataFrame([constrained_lle(seed) for seed in range(3)]).mean())
