"""Sides with very different shares of the populations, down to a sorted one."""

import anndata as ad
import numpy as np
import pytest

import scmanifold as scm

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique")


def mature(adata, cell_type):
    return (adata.obs["cell_type"] == cell_type) & (adata.obs["pseudotime"] > 0.6)


@pytest.fixture(scope="module")
def marrow(data_dir):
    protein, rna = (ad.read_h5ad(data_dir / f"triana_{kind}.h5ad") for kind in ("protein", "rna"))
    for adata in (protein, rna):
        adata.obs["cell_type"] = adata.obs["cellType_broad"]
    return protein[::4], rna[1::4]


@pytest.mark.filterwarnings("ignore:This alignment is no better")
@pytest.mark.parametrize("side", [0, 1])
def test_a_sorted_population_is_not_spread_over_the_other_side(paired, use, side):
    part, whole = paired[side][:750], paired[1 - side][750:].copy()
    part = part[mature(part, "monocyte")].copy()
    scm.tl.align(part, whole)
    assert use.accuracy(whole, part) > 0.9
    assert whole.obs.query("cell_type == 'T cell'")["magan_confidence"].median() < 0.1
    assert np.mean(whole.obs["magan_support"][mature(whole, "monocyte")] > 0.3) > 0.9


@pytest.mark.filterwarnings("ignore:This alignment is no better")
def test_a_sorted_population_that_the_other_side_lacks_gets_no_label(paired):
    part, whole = paired[0][:750], paired[1][750:]
    part, whole = part[mature(part, "B cell")].copy(), whole[whole.obs["cell_type"] != "B cell"].copy()
    scm.tl.align(part, whole)
    scm.tl.transfer_labels(whole, part, "cell_type")
    assert part.obs["cell_type_transferred"].isna().mean() > 0.9


@pytest.mark.parametrize("side", [0, 1])
def test_sorted_t_cells_keep_their_kinds(marrow, use, side):
    part, whole = marrow[side], marrow[1 - side].copy()
    part = part[part.obs["cell_type"].isin(["CD4+ cells", "CD8+ T cells"])].copy()
    scm.tl.align(part, whole)
    assert whole.uns["magan"]["shares"] == "a is part of b"
    assert use.accuracy(whole, part) > 0.85
    scm.tl.transfer_labels(part, whole, "cell_type")
    unlabelled = whole.obs["cell_type_transferred"].isna().groupby(whole.obs["cell_type"], observed=True).mean()
    assert unlabelled[["CD4+ cells", "CD8+ T cells"]].max() < 0.15
    assert unlabelled["NK cells"] > 0.7
    assert unlabelled[["Monocytes", "Mature and memory B cells", "HSCs & MPPs"]].min() > 0.95


@pytest.mark.parametrize("cell_type", ["CD4+ cells", "Monocytes"])
def test_the_same_sorted_population_on_both_sides(data_dir, use, cell_type):
    protein, rna = (ad.read_h5ad(data_dir / f"triana_{kind}.h5ad") for kind in ("protein", "rna"))
    a, b = (x[x.obs["cellType_broad"] == cell_type].copy() for x in (protein[::2], rna[1::2]))
    scm.tl.align(a, b)
    assert min(use.accuracy(a, b, "cellType_refined"), use.accuracy(b, a, "cellType_refined")) > 0.8


def test_pairs_outweigh_weak_links(data_dir):
    protein, rna = (ad.read_h5ad(data_dir / f"triana_{kind}.h5ad")[::8].copy() for kind in ("protein", "rna"))
    links = ["CD69", "CD25", "CD62L", "CD95", "CD27", "CD28", "CCR7"]
    scm.tl.align(protein, rna, links, pairs=[(x, x) for x in rna.obs_names[:300]])
    assert protein.obs["magan_confidence"].mean() > 0.8


def test_shuffled_links_warn_with_a_sorted_side(paired):
    part, whole = paired[0][mature(paired[0], "T cell")].copy(), paired[1][750:].copy()
    genes = np.random.default_rng(0).permutation(whole.var_names[:12])
    with pytest.warns(UserWarning, match="no better than one with shuffled links"):
        scm.tl.align(part, whole, dict(zip(part.var_names, genes, strict=True)))


def test_a_type_that_is_scarce_on_the_other_side_keeps_its_label(data_dir):
    a, b = (ad.read_h5ad(data_dir / f"{name}_rna.h5ad") for name in ("wang", "zheng"))
    a.obs["kind"], b.obs["kind"] = a.obs["cell_type"].str[:3], b.obs["celltype"].str[:3]
    a = a[a.obs["kind"].isin(["CD4", "NK "]) | (np.arange(a.n_obs) % 5 == 0)].copy()
    b = b[(b.obs["kind"] != "CD3") & (~b.obs["kind"].isin(["CD4", "CD5"]) | (np.arange(b.n_obs) % 5 == 0))].copy()
    scm.tl.align(a, b)
    assert np.mean(np.r_[a.obs["magan_support"], b.obs["magan_support"]] < 0.3) < 0.05


@pytest.mark.parametrize("n_cells", [55, 90])
def test_a_small_mixed_sample_is_not_taken_for_a_sorted_one(data_dir, n_cells):
    cytof, blood = ad.read_h5ad(data_dir / "himc_plate3.h5ad")[::40].copy(), ad.read_h5ad(data_dir / "wang_rna.h5ad")
    few = blood[np.random.default_rng(0).choice(blood.n_obs, n_cells, replace=False)].copy()
    scm.tl.align(cytof, few)
    assert np.mean(cytof.obs["magan_support"] < 0.3) < 0.2
