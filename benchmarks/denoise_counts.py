"""Real counts: held-out molecules, correlations invented among noise genes, and agreement with measured protein."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from common import dense, log_normalised, read, show

import scmanifold as scm
from scmanifold._geometry.arrays import column_correlations
from scmanifold._markers import find_links

N_NOISE = 100


def most_detected(adata, n_genes):
    return np.sort(np.argsort(-np.asarray((adata.X > 0).sum(0)).ravel(), kind="stable")[:n_genes])


def counts_of(name):
    adata = read(name)
    return AnnData(sp.csr_matrix(adata.X[:, most_detected(adata, 5000)]))


def molecules(counts, seed=0, **options):
    """`false pairs`: the percentage of pairs of added Poisson genes that correlate beyond 0.3 after denoising."""
    bits = scm.metrics.held_out_molecules(counts, rng=seed, **options)
    rng, depths, totals = np.random.default_rng(seed), counts.X.sum(1).A, counts.X.sum(0).A1
    noise = rng.poisson(depths * rng.choice(np.sort(totals)[::-1][50:1000], N_NOISE) / depths.sum())
    adata = AnnData(sp.hstack([counts.X, noise], "csr", np.float32))
    scm.tl.denoise(adata, rng=seed, **options)
    shares = adata.layers["mfcgan"][:, -N_NOISE:] / adata.X.sum(1).A
    varying = shares[:, shares.std(0) > 0.01 * shares.mean(0)]
    n_false = np.sum(np.abs(np.triu(np.corrcoef(varying.T), 1)) > 0.3) if varying.shape[1] > 1 else 0
    return {"raw": bits["raw"], "denoised": bits["denoised"], "% false pairs": 200 * n_false / N_NOISE / (N_NOISE - 1)}


def protein_case(study):
    """Log-normalised RNA, the columns of its linked genes, and their proteins as centred log ratios."""
    rna, protein = log_normalised(read(f"{study}_rna")), read(f"{study}_protein")
    links = find_links(protein.var, rna.var, None)
    markers, genes = ([side[0] for side in sides] for sides in zip(*((link.a, link.b) for link in links), strict=True))
    kept = np.union1d(most_detected(rna, 3000), genes)
    logged = np.log1p(dense(protein.X))
    return rna[:, kept].copy(), np.searchsorted(kept, genes), (logged - logged.mean(1, keepdims=True))[:, markers]


def protein(case, seed=0, **options):
    rna, genes, measured = case
    scm.tl.denoise(rna, rng=seed, **options)
    sides = {"raw": dense(rna.X[:, genes]), "denoised": rna.layers["mfcgan"][:, genes]}
    return {"markers": len(genes)} | {key: column_correlations(x, measured).mean() for key, x in sides.items()}


def mean_over_seeds(function, case, name):
    return pd.DataFrame([function(case, seed) for seed in range(3)]).mean().rename(name)


if __name__ == "__main__":
    studies = ["zheng", "paul", "triana", "wang"]
    show("Bits per held-out molecule", [mean_over_seeds(molecules, counts_of(f"{x}_rna"), x) for x in studies])
    show("Correlation with protein", [mean_over_seeds(protein, protein_case(x), x) for x in ("reap", "triana", "wang")])
