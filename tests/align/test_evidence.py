"""The ways of saying what corresponds, and the recipes."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import scmanifold as scm

OPPOSITE = ["CD3", "CD7", "CD19", "CD20"]


def one_of_each(adata, n):
    mature = adata.obs[(adata.obs["pseudotime"] > 0.6) | (adata.obs["cell_type"] == "progenitor")]
    return list(mature.groupby("cell_type", observed=True).head(n).index)


def test_a_list_restricts_the_links_and_a_mapping_overrides_them(panel, rna, use):
    scm.tl.align(panel, rna, ["cd3", "CD19", "CD14", "cd34", "CD123"])
    assert list(panel.uns["magan"]["links"]["b"]) == ["CD3E", "CD19", "CD14", "CD34", "IL3RA"]
    assert use.accuracy(rna, panel) > 0.9
    scm.tl.align(panel, rna, {"CD3": "CD7", "CD20": ["CD19", "MS4A1"], "CD14": "CD33", "CD34": "KIT"})
    assert list(panel.uns["magan"]["links"]["b"]) == ["CD7", "CD19, MS4A1", "CD33", "KIT"]
    assert use.accuracy(rna, panel) > 0.85


def test_few_links_warn_and_name_the_others(panel, rna, use):
    with pytest.warns(UserWarning, match="Only 2 links.*could be linked too.*CD19") as caught:
        scm.tl.align(panel, rna, ["CD3", "CD4"])
    assert caught[0].filename == __file__
    assert use.accuracy(rna, panel) > 0.75


def test_signed_links(panel, rna, aligned, use):
    panel.X[:, panel.var_names.isin(OPPOSITE)] *= -1
    signs = np.where(panel.var_names.isin(OPPOSITE), -1, 1)
    scm.tl.align(panel, rna, pd.DataFrame({"a": panel.var_names, "b": rna.var_names[:12], "sign": signs}))
    assert use.accuracy(rna, panel) > 0.92
    assert use.mean_r(rna.obsm["magan_translated"] * signs, aligned[1].obsm["magan_translated"]) > 0.95


def test_ten_pairs_and_no_links(paired, use):
    panel, rna = (adata[:500].copy() for adata in paired)
    pairs = [(cell, cell) for cell in one_of_each(panel, 2)]
    scm.tl.align(panel, rna, [], pairs=pairs)
    assert use.accuracy(rna, panel) > 0.88
    assert len(panel.uns["magan"]["translated"]) == 50


@pytest.mark.parametrize("crossed", [False, True])
@pytest.mark.filterwarnings("ignore:Only 1 pair")
def test_one_pair_decides_between_two_like_populations(crossed, use):
    rng, groups = np.random.default_rng(0), np.arange(200) % 2
    a, b = (AnnData((rng.normal(size=(200, n)) + 6 * groups[:, None]).astype("f4")) for n in (5, 7))
    a.obs["group"], b.obs["group"] = groups, groups ^ crossed
    scm.tl.align(a, b, [], pairs=[("0", str(int(crossed)))])
    assert use.accuracy(a, b, "group") > 0.95


def test_unnamed_columns_are_not_replicates_without_links(paired):
    a, b = (AnnData(paired[0].X[:100, columns]) for columns in (slice(6), slice(6, 12)))
    scm.tl.align(a, b, [], pairs=[(cell, cell) for cell in a.obs_names], max_steps=3)
    assert "magan" not in b.layers


@pytest.mark.parametrize("form", [dict, pd.DataFrame, np.array, iter])
def test_forms_of_pairs(form, panel, rna):
    pairs = [("cell3", "cell503"), ("cell1", "cell507")]
    found = scm.tl._align_inputs.find_pairs((panel, rna), form(pairs))
    np.testing.assert_array_equal(found, [[3, 3], [1, 7]])


def test_equal_cell_names_are_not_pairs(panel, rna, aligned):
    rna.obs_names = panel.obs_names
    scm.tl.align(panel, rna)
    np.testing.assert_array_equal(rna.obsm["X_magan"], aligned[1].obsm["X_magan"])


def test_labels_on_a_few_cells_and_no_links(panel, rna, use):
    panel.obs["gate"] = panel.obs["cell_type"].str.upper().where(panel.obs_names.isin(one_of_each(panel, 5)))
    rna.obs["known"] = rna.obs["cell_type"].where(rna.obs_names.isin(one_of_each(rna, 5)))
    scm.tl.align(panel, rna, [], labels_key=("gate", "known"))
    assert use.accuracy(rna, panel) > 0.88


def test_labels_of_some_types_add_to_a_link(panel, rna, use):
    for adata in (panel, rna):
        adata.obs["known"] = adata.obs["cell_type"].where(adata.obs["cell_type"].isin(["B cell", "monocyte"]))
    scm.tl.align(panel, rna, ["CD3"], labels_key="known")
    assert use.accuracy(rna, panel) > 0.85


def test_a_custom_loss(panel, rna, use):
    def loss(a, b):
        return sum((a[x] / 2 - b[y]) ** 2 for x, y in [("CD7", "CD7"), ("CD20", "MS4A1"), ("CD14", "CD14")])

    scm.tl.align(panel, rna, [], correspondence=loss)
    assert use.accuracy(rna, panel) > 0.8


@pytest.mark.parametrize("guide", ["links", "pairs"])
def test_the_papers_recipe(paired, use, guide):
    panel, rna = (adata[:300].copy() for adata in paired)
    options = {} if guide == "links" else {"shared": [], "pairs": [(cell, cell) for cell in one_of_each(panel, 6)]}
    scm.tl.align(panel, rna, recipe="paper", max_steps=40, **options)
    history = panel.uns["magan"]["history"]
    assert {term: len(x) for term, x in history.items()} == dict.fromkeys(
        ["correspondence", "reconstruction", "adversarial", "discriminator"], 40
    )
    assert history["correspondence"][-5:].mean() < 0.8 * history["correspondence"][:5].mean()
    assert use.accuracy(rna, panel) > 0.7


@pytest.mark.parametrize("weights", [{"reconstruction": 0}, {"adversarial": 0}, {"adversarial": 0.05}])
def test_loss_weights(panel, rna, use, weights):
    scm.tl.align(panel, rna, loss_weights=weights, max_steps=60)
    assert weights.items() <= panel.uns["magan"]["loss_weights"].items()
    assert len(panel.uns["magan"]["history"]["correspondence"]) == 60
    assert use.accuracy(rna, panel) > 0.9


def test_no_evidence_is_needed_without_the_correspondence_loss(panel, rna):
    scm.tl.align(panel, rna, [], loss_weights={"correspondence": 0, "adversarial": 0}, max_steps=40)
    losses = panel.uns["magan"]["history"]["reconstruction"]
    assert losses[-1] < 0.7 * losses[0]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"shared": []}, ValueError, "nothing says which cells correspond"),
        ({"shared": ["CD1999"]}, ValueError, "nearest names are 'CD19'"),
        ({"pairs": [("cell1", "nobody")]}, KeyError, "adata_b.obs_names: 'nobody'"),
        ({"pairs": [("cell1", "cell501")] * 2}, ValueError, "twice"),
        ({"pairs": ("cell1", "cell501")}, ValueError, "even for one pair"),
        ({"labels_key": "missing"}, KeyError, "labels_key='missing'"),
        ({"labels_key": "pseudotime"}, ValueError, "not labels"),
        ({"correspondence": lambda a, b: (a["CD4"] - b["CD4"]).sum()}, TypeError, "without summing"),
        ({"correspondence": lambda a, b: a["CD4"] - b["CD444"]}, ValueError, "CD444"),
        ({"correspondence": lambda a, b: a["CD4"] / b["CD4"]}, FloatingPointError, "not finite"),
        ({"layer": (None, "counts")}, KeyError, "adata_b.layers"),
        ({"use_rep": "X_pca"}, KeyError, "adata_a.obsm"),
        ({"scale": ("auto", "auto", "auto")}, ValueError, "a pair"),
        ({"scale": "log"}, ValueError, "scale='log'"),
        ({"batch_key": "donor"}, KeyError, "batch_key='donor'.*give a pair"),
        ({"fit_on": "cell_type"}, ValueError, "True or False"),
        ({"recipe": "fast"}, ValueError, "recipe='fast'"),
        ({"max_steps": 0}, ValueError, "max_steps"),
        ({"loss_weights": {"cycle": 1}}, ValueError, "no term 'cycle'"),
        ({"loss_weights": dict.fromkeys(["correspondence", "reconstruction", "adversarial"], 0)}, ValueError, "is 0"),
        ({"key_added": "a/b"}, ValueError, "slashes"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(panel, rna, use, options, error, message):
    before = panel.copy(), rna.copy()
    with pytest.raises(error, match=message):
        scm.tl.align(panel, rna, **options)
    use.assert_same(panel, before[0])
    use.assert_same(rna, before[1])
