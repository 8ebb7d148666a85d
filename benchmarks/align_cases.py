"""Alignment problems with a known answer, and their scores.

Paired data are cut into halves: A keeps the protein of one half and B the RNA of the other, so no cell is on both
sides, and B's withheld protein is the truth.
"""

from dataclasses import dataclass

import anndata as ad
import numpy as np
import pandas as pd
from common import dense, log_normalised, read
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

import scmanifold as scm

TEN_MARKERS = ["CD3", "CD4", "CD8", "CD14", "CD16", "CD19", "CD34", "CD38", "CD33", "CD94"]


@dataclass
class Case:
    """`obs["coarse"]` and `obs["fine"]` hold the authors' labels, which no method is shown."""

    a: ad.AnnData
    b: ad.AnnData
    shared: list[str] | None = None
    withheld: pd.DataFrame | None = None
    pairs: list[tuple[str, str]] | None = None


def log_ratios(counts: ad.AnnData) -> ad.AnnData:
    logged = np.log1p(dense(counts.X))
    return ad.AnnData(logged - logged.mean(1, keepdims=True), counts.obs.copy(), counts.var.copy())


def halves(protein: ad.AnnData, rna: ad.AnnData, shared=None, n_pairs: int = 0) -> Case:
    protein, rna = log_ratios(protein), log_normalised(rna)
    rna.obs = protein.obs
    rng = np.random.default_rng(0)
    order = rng.permutation(protein.n_obs)
    in_a, in_b = np.sort(order[::2]), np.sort(order[1::2])
    known = rng.choice(in_a, n_pairs, replace=False)
    in_b = np.r_[in_b, known]
    pairs = [(name, name) for name in protein.obs_names[known]] or None
    return Case(protein[in_a].copy(), rna[in_b].copy(), [] if pairs else shared, protein[in_b].to_df(), pairs)


def marrow(shared=None, n_pairs: int = 0) -> Case:
    protein = read("triana_protein")
    protein.obs = protein.obs.rename(columns={"cellType_broad": "coarse", "cellType_refined": "fine"})
    return halves(protein, read("triana_rna"), shared, n_pairs)


def blood_lineages(adata: ad.AnnData) -> pd.Categorical:
    names = adata.obs["cell_type"].astype(str).str.replace(r".*monocytes", "monocytes", regex=True)
    return pd.Categorical(names.where(names != "unknown"))


def blood(shared=None) -> Case:
    protein = read("wang_protein")
    protein.obs["coarse"] = blood_lineages(protein)
    return halves(protein, read("wang_rna"), shared)


def reap() -> Case:
    protein, rna = read("reap_protein"), read("reap_rna")
    cells = np.asarray((rna.X > 0).sum(1)).ravel() >= 250
    return halves(protein[cells, ~protein.var_names.str.startswith(("Control", "Mouse", "Blank"))], rna[cells])


def plate(number: int, n_cells: int = 10_000) -> ad.AnnData:
    adata = read(f"himc_plate{number}")
    cells = np.sort(np.random.default_rng(0).choice(adata.n_obs, n_cells, replace=False))
    return adata[cells, ~adata.var_names.str.startswith("CD45BC")].copy()


def gated_lineages(adata: ad.AnnData) -> pd.Categorical:
    gates = adata.obs["cell_type"].astype(str)
    rules = {
        "CD4+ T cells": r"CD4-|CD4pos_Treg",
        "CD8+ T cells": r"CD8-",
        "B cells": r"B-",
        "NK cells": r"Non-B cells_NK$|CD56brightNK",
        "monocytes": r"Monocytes(?!-CD16negCD14neg)",
    }
    codes = np.select([gates.str.match(rule) for rule in rules.values()], range(len(rules)), -1)
    return pd.Categorical.from_codes(codes, list(rules))


def cytof(shared=None, n_cells: int = 10_000) -> Case:
    """Two studies, with different donors and different shares of the populations."""
    protein, rna = plate(3, n_cells), log_normalised(read("wang_rna"))
    protein.obs["coarse"], rna.obs["coarse"] = gated_lineages(protein), blood_lineages(rna)
    return Case(protein, rna, shared)


def panels() -> Case:
    """Two CyTOF runs, cut to panels with 16 markers in common."""
    a, b = plate(3), plate(4)
    common, only_a, only_b = np.split(np.random.default_rng(0).permutation(a.var_names), [16, 27])
    return Case(a[:, [*common, *only_a]].copy(), b[:, [*common, *only_b]].copy(), None, b[:, only_a].to_df())


CASES = {
    "marrow": marrow,
    "marrow, 10 markers": lambda: marrow(TEN_MARKERS),
    "marrow, 10 pairs": lambda: marrow(n_pairs=10),
    "blood": blood,
    "blood, CD3 and CD4": lambda: blood(["CD3", "CD4"]),
    "REAP-seq": reap,
    "CyTOF": cytof,
    "CyTOF, CD3 and CD4": lambda: cytof(["CD3", "CD4"]),
    "two panels": panels,
}


def run(case: Case, **options) -> tuple[np.ndarray, np.ndarray, pd.DataFrame]:
    """Both embeddings, and B translated into A's features."""
    a, b = case.a.copy(), case.b.copy()
    scm.tl.align(a, b, case.shared, pairs=case.pairs, **options)
    return a.obsm["X_magan"], b.obsm["X_magan"], scm.tl.translate(b).to_df()


def score(case: Case, a: np.ndarray, b: np.ndarray, translated: pd.DataFrame) -> dict[str, float]:
    scores = {}
    for level in ("coarse", "fine"):
        if level in case.a.obs and level in case.b.obs:
            truth, given = case.a.obs[level].dropna().astype(str), case.b.obs[level].dropna().astype(str)
            voters = KNeighborsClassifier(15).fit(b[case.b.obs[level].notna()], given)
            voted = voters.predict(a[case.a.obs[level].notna()])
            scores |= {level: np.mean(voted == truth), f"{level} recall": balanced_accuracy_score(truth, voted)}
    if case.withheld is not None:
        predicted = translated.set_axis(case.withheld.index)
        scores["protein r"] = case.withheld.corrwith(predicted).dropna().mean()
    return scores
