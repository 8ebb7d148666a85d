"""Results that look right and are not."""

import warnings

import numpy as np
import pytest

import scmanifold as scm


def test_a_rare_type_is_matched_as_well_among_many_common_ones():
    panel, rna = scm.datasets.simulate(102_000, 100, rare_share=0.03)
    rna, panel = rna[:2000].copy(), panel[2000:]
    rare = np.flatnonzero((panel.obs["cell_type"] == "pDC") & (panel.obs["pseudotime"] > 0.5))[:100]
    common, recalls = np.flatnonzero(panel.obs["cell_type"] != "pDC"), []
    for n_common in (3000, len(common)):
        cells = panel[np.r_[rare, common[:n_common]]].copy()
        scm.tl.align(cells, rna)
        recalls.append(scm.metrics.label_accuracy(rna, cells[:100], "cell_type"))
    assert recalls[1] > max(0.9, recalls[0] - 0.05)


def test_sizes_of_a_hundred_to_one(use):
    panel, rna = scm.datasets.simulate(15_150, 100)
    a, b = panel[150:].copy(), rna[:150].copy()
    scm.tl.align(a, b)
    assert use.accuracy(b, a) > 0.85
    assert use.accuracy(a, b) > 0.9


@pytest.mark.parametrize(
    "earliest",
    [0.5, pytest.param(0, marks=pytest.mark.xfail(reason="A common lineage is stretched over the progenitors."))],
)
def test_reversed_proportions(paired, earliest):
    types, order = paired[0].obs["cell_type"], np.arange(1500)
    a = paired[0][(order < 750) & ((types == "T cell") | (order % 6 == 0))].copy()
    b = paired[1][(order >= 750) & ((types != "T cell") | (order % 8 == 0))].copy()
    scm.tl.align(a, b)
    for source, target in ((a, b), (b, a)):
        assert scm.metrics.label_accuracy(source, target[target.obs["pseudotime"] > earliest], "cell_type") > 0.88


@pytest.mark.parametrize("side", ["panel", "rna"])
@pytest.mark.parametrize("missing", ["T cell", "B cell", "monocyte"])
def test_a_population_on_one_side_gets_low_confidence_and_no_label(panel, rna, missing, side):
    whole, lacking = (panel, rna) if side == "panel" else (rna, panel)
    lacking = lacking[lacking.obs["cell_type"] != missing].copy()
    scm.tl.align(whole, lacking)
    scm.tl.transfer_labels(lacking, whole, "cell_type")
    orphans, others = (
        whole.obs.query("cell_type == @missing and pseudotime > 0.5"),
        whole.obs.query("cell_type != @missing"),
    )
    assert orphans["magan_confidence"].median() < 0.3
    assert np.mean(others["cell_type_transferred"].astype(object) == others["cell_type"].astype(object)) > 0.85
    assert orphans["cell_type_transferred"].isna().mean() > 0.8


@pytest.mark.parametrize("n_cells", [150, 300, 500])
def test_chance_differences_in_small_samples_cost_no_labels(n_cells):
    panel, rna = scm.datasets.simulate(3 * n_cells, 150, rare_share=0.06, rng=10 * (n_cells < 500))
    panel, rna = panel[:n_cells].copy(), rna[n_cells : 2 * n_cells].copy()
    scm.tl.align(panel, rna)
    assert np.mean(np.r_[panel.obs["magan_support"], rna.obs["magan_support"]] < 0.3) < 0.01


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_links_warn(panel, rna, seed):
    genes = np.random.default_rng(seed).permutation(rna.var_names[:12])
    with pytest.warns(UserWarning, match="no better than one with shuffled links"):
        scm.tl.align(panel, rna, dict(zip(panel.var_names, genes, strict=True)))


def test_links_to_unrelated_genes_warn(panel, rna):
    with pytest.warns(UserWarning, match="no better than one with shuffled links"):
        scm.tl.align(panel, rna, dict(zip(panel.var_names, rna.var_names[20:], strict=False)))


def test_populations_that_the_links_cannot_tell_apart_are_not_surely_wrong(panel, rna):
    for seed in range(3):
        with warnings.catch_warnings(action="ignore"):
            scm.tl.align(panel, rna, ["CD3"], rng=seed)
        scm.tl.transfer_labels(rna, panel, "cell_type")
        wrong = panel.obs["cell_type_transferred"].astype(object) != panel.obs["cell_type"].astype(object)
        assert np.mean(wrong & (panel.obs["cell_type_probability"] > 0.9)) < 0.05


def test_next_to_nothing_to_go_on_gives_low_confidence(paired, panel):
    rna = paired[1][:500].copy()
    with pytest.warns(UserWarning, match="Only 3 pairs can say little"):
        scm.tl.align(panel, rna, [], pairs=[(name, name) for name in panel.obs_names[:3]])
    assert panel.obs["magan_confidence"].max() < 0.5
    scm.tl.align(panel, rna, loss_weights={"correspondence": 0}, max_steps=10)
    assert panel.obs["magan_confidence"].max() < 0.4
