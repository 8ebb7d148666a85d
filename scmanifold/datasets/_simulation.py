"""Branching lineages with known truth."""

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._adata.annotations import require_count
from .._geometry.arrays import slices

LINEAGES = ["progenitor", "T cell", "B cell", "monocyte", "pDC"]
# Marker, its gene, and its level from 0 to 1 at the tip of each lineage.
PANEL = [
    ("CD34", "CD34", (1, 0, 0, 0, 0)),
    ("CD117", "KIT", (1, 0.1, 0, 0.1, 0.2)),
    ("CD3", "CD3E", (0, 1, 0, 0, 0)),
    ("CD4", "CD4", (0, 0.9, 0, 0.4, 0.6)),
    ("CD7", "CD7", (0.2, 1, 0, 0, 0.2)),
    ("CD19", "CD19", (0, 0, 1, 0, 0)),
    ("CD20", "MS4A1", (0, 0.1, 1, 0, 0)),
    ("CD14", "CD14", (0, 0, 0, 1, 0)),
    ("CD33", "CD33", (0.3, 0, 0, 1, 0.2)),
    ("CD123", "IL3RA", (0.2, 0, 0, 0.2, 1)),
    ("CD303", "CLEC4C", (0, 0, 0, 0, 1)),
    ("HLA-DR", "HLA-DRA", (0.5, 0, 0.9, 0.8, 0.9)),
]
BRANCH_POINT = 0.2
MEAN_DEPTH = 1500


def simulate(
    n_cells: int = 2000,
    n_genes: int = 500,
    *,
    rare_share: float = 0.02,
    truth: bool = False,
    rng: int | np.random.Generator | None = 0,
) -> tuple[AnnData, AnnData]:
    """Simulate progenitors that branch into four lineages, seen as a marker panel and as RNA counts.

    Parameters
    ----------
    n_cells, n_genes
        The size. The panel always has 12 markers.
    rare_share
        The share of cells on the rare branch, which leads to pDCs.
    truth
        Whether to add the noise-free values as `layers["truth"]`, which is dense.
    rng
        A seed or a generator.

    Returns
    -------
    The panel, in arcsinh units, and the RNA, as sparse counts, of the same cells. Both have `obs["cell_type"]` and
    `obs["pseudotime"]`. Take different cells from each to mimic two experiments.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, rna = scm.datasets.simulate(1000)
    >>> cytof, rna = panel[::2].copy(), rna[1::2].copy()
    """
    require_count(n_cells, "n_cells")
    require_count(n_genes, "n_genes", len(PANEL))
    if not 0 <= rare_share < 1:
        raise ValueError(f"rare_share must be from 0 to under 1, not {rare_share!r}.")
    rng = np.random.default_rng(rng)
    markers, genes, levels = zip(*PANEL, strict=True)
    tips = np.array(levels, float).T
    programs = rng.normal(size=(len(LINEAGES), n_genes)) * (rng.random((len(LINEAGES), n_genes)) < 0.3) * 1.5
    programs += rng.normal(size=n_genes) * 1.5 - 1
    programs[:, : len(PANEL)] = 3.5 * tips - 3 + np.log(n_genes / 500)

    branch = 1 + rng.choice(4, n_cells, p=[*np.array([0.45, 0.25, 0.3]) * (1 - rare_share), rare_share])
    time = rng.beta(1.3, 0.8, n_cells)
    committed = np.clip((time - BRANCH_POINT / 2) / (1 - BRANCH_POINT / 2), 0, 1) ** 0.6
    state = np.zeros((n_cells, len(LINEAGES)))
    state[:, 0], state[np.arange(n_cells), branch] = 1 - committed, committed
    obs = pd.DataFrame(
        {"cell_type": pd.Categorical.from_codes(branch * (time > BRANCH_POINT), LINEAGES), "pseudotime": time},
        index=[f"cell{i}" for i in range(n_cells)],
    )

    clean = (0.3 + 4 * state @ tips).astype(np.float32)
    measured = np.maximum(clean + rng.normal(0, 0.35, clean.shape), 0).astype(np.float32)
    panel = AnnData(measured, obs.copy(), pd.DataFrame(index=list(markers)), layers={"truth": clean} if truth else {})
    depth = MEAN_DEPTH * rng.lognormal(0, 0.3, (n_cells, 1))
    counts, expected = [], []
    for rows in slices(n_cells, max(1, 2**22 // n_genes)):
        rates = np.exp(state[rows] @ programs)
        rates *= depth[rows] / rates.sum(1, keepdims=True)
        counts.append(sp.csr_matrix(rng.poisson(rates).astype(np.float32)))
        if truth:
            expected.append(rates.astype(np.float32))
    var = pd.DataFrame(index=[*genes, *(f"gene{i}" for i in range(len(PANEL), n_genes))])
    return panel, AnnData(sp.vstack(counts, "csr"), obs, var, layers={"truth": np.vstack(expected)} if truth else {})
