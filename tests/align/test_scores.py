import anndata as ad
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import scmanifold as scm


def embedded(aligned, a, b):
    aligned[0].obsm["X_magan"], aligned[1].obsm["X_magan"] = a, b
    return aligned


def test_foscttm(aligned):
    rng = np.random.default_rng(0)
    points, noise = rng.normal(size=(2, 500, 3))
    a, b = embedded(aligned, points, points + noise)
    pairs = list(zip(a.obs_names, b.obs_names, strict=True))
    distances = cdist(points, points + noise)
    ranks = [x.argsort(1).argsort(1).diagonal() for x in (distances, distances.T)]
    assert scm.metrics.foscttm(a, b, pairs=pairs) == pytest.approx(np.mean(ranks) / 499)
    with pytest.raises(ValueError, match="No cell name is on both sides"):
        scm.metrics.foscttm(a, b)
    b.obs_names = a.obs_names
    assert scm.metrics.foscttm(a, b[::-1]) == pytest.approx(np.mean(ranks) / 499)
    assert scm.metrics.foscttm(*embedded(aligned, points, points)) == 0
    assert scm.metrics.foscttm(*embedded(aligned, 0 * points, 0 * points)) == 0.5


def test_mixing(aligned):
    points, others = np.random.default_rng(0).normal(size=(2, 500, 3))
    a, b = embedded(aligned, points, others)
    assert scm.metrics.mixing(a, b) > 0.95
    assert scm.metrics.mixing(a[:100], b) > 0.9
    assert scm.metrics.mixing(*embedded(aligned, points, others + 50)) == 0
    with pytest.raises(ValueError, match="n_neighbors=30"):
        scm.metrics.mixing(a[:20], b)


def test_label_accuracy(aligned, use):
    a, b = aligned
    before = a.copy()
    plain, balanced = (scm.metrics.label_accuracy(b, a, "cell_type", balanced=x) for x in (False, True))
    use.assert_same(a, before)
    assert plain == use.accuracy(b, a)
    given = a.obs["cell_type_transferred"].astype(str)
    assert balanced == pytest.approx(
        np.mean([np.mean(given[a.obs["cell_type"] == x] == x) for x in set(a.obs["cell_type"])])
    )
    a.obs["gate"] = a.obs["cell_type"].str.upper().replace({"B CELL": "MONOCYTE", "T CELL": "unheard of"})
    share_b = np.sum(a.obs["cell_type"] == "B cell") / np.sum(a.obs["cell_type"] != "T cell")
    assert scm.metrics.label_accuracy(b, a, ("cell_type", "gate")) == pytest.approx(1 - share_b, abs=0.06)


def test_generated_cells_never_count(aligned):
    a, b = aligned
    b.obs_names = a.obs_names
    fake = a[:200].copy()
    fake.obs_names, fake.obsm["X_magan"] = fake.obs_names + "+", -fake.obsm["X_magan"]
    filled = ad.concat([a, fake], uns_merge="first")
    filled.obs["sugar_generated"] = np.arange(700) >= 500
    for score in (scm.metrics.mixing, scm.metrics.foscttm, lambda x, y: scm.metrics.label_accuracy(x, y, "cell_type")):
        assert score(filled, b) == score(a, b)
        assert score(b, filled) == score(b, a)


def test_held_out_markers_in_folds(panel, rna, use):
    before = panel.copy(), rna.copy()
    scores = scm.metrics.held_out_markers(rna, panel, n_folds=3)
    assert sorted(scores.index) == sorted(panel.var_names)
    assert scores["fold"].value_counts().tolist() == [4, 4, 4]
    assert scores.loc["CD19", "fold"] != scores.loc["CD20", "fold"]
    assert scores["r"].median() > 0.85
    use.assert_same(rna, before[1])
    use.assert_same(panel, before[0])


@pytest.mark.parametrize("hide_from", ["a", "b"])
def test_a_hidden_marker_cannot_leak(panel, other_panel, hide_from):
    """Nothing but its own values could predict this marker."""
    for seed, adata in enumerate((panel, other_panel)):
        adata.X[:, 0] = np.random.default_rng(seed).normal(2, 1, 500)
    scores = scm.metrics.held_out_markers(panel, other_panel, markers=["CD34", "cd3"], hide_from=hide_from)["r"]
    assert abs(scores["CD34"]) < 0.15
    assert scores["CD3"] > 0.9


def test_held_out_markers_with_signs_and_pairs(paired):
    panel, rna = (adata[:300].copy() for adata in paired)
    panel.X *= -1
    table = panel.var.assign(a=panel.var_names, b=rna.var_names[:12], sign=-1)
    pairs = [(cell, cell) for cell in panel.obs_names[100:110]]
    assert scm.metrics.held_out_markers(panel, rna, table, markers="CD3", pairs=pairs).loc["CD3", "r"] > 0.85


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": ["CD3"]}, "nothing is left"),
        ({"shared": []}, "no linked marker"),
        ({"shared": ["CD3", "CD4"], "markers": "CD19"}, "not linked"),
        ({"hide_from": "rna"}, "hide_from"),
    ],
)
def test_held_out_markers_refuses(panel, rna, options, message):
    with pytest.raises(ValueError, match=message):
        scm.metrics.held_out_markers(panel, rna, **options)
