"""Batch effects between the sides and within one."""

import anndata as ad
import numpy as np
import pytest

import scmanifold as scm


def distorted(adata):
    """Another day's run: each channel has its own gain and background."""
    rng, result = np.random.default_rng(1), adata.copy()
    result.X = (adata.X * rng.uniform(0.6, 1.4, adata.n_vars) + rng.uniform(0, 1, adata.n_vars)).astype("f4")
    return result


def error(values, truth):
    return np.abs(np.asarray(values) - truth).mean()


def test_the_layer_removes_the_batch_effect(panel, other_panel, new_panel, use, reload):
    run = distorted(other_panel)[:, ::-1].copy()
    scm.tl.align(panel, run)
    np.testing.assert_array_equal(panel.layers["magan"], panel.X)
    assert not np.shares_memory(panel.layers["magan"], panel.X)
    assert error(run.layers["magan"][:, ::-1], other_panel.X) < 0.3 * error(run.X[:, ::-1], other_panel.X)
    assert use.mean_r(run.layers["magan"], run.X) > 0.95
    later = scm.tl.translate(distorted(new_panel), reference=reload(run))
    assert error(later.layers["magan"], new_panel.X) < 0.2


def test_the_layer_is_the_same_in_every_container(panel, other_panel, contain):
    a, b, plain = contain(panel[:100]), contain(other_panel[:100]), other_panel[:100].copy()
    scm.tl.align(a, b, max_steps=3)
    scm.tl.align(panel[:100].copy(), plain, max_steps=3)
    np.testing.assert_allclose(np.asarray(b.layers["magan"]), plain.layers["magan"], atol=0.01)
    assert a.layers["magan"].sum() == pytest.approx(panel.X[:100].sum(), rel=1e-4)


def test_raw_values_are_corrected_into_the_first_sides_units(panel, other_panel):
    run = distorted(other_panel)
    panel.X = np.sinh(panel.X) * 5
    scm.tl.align(panel, run, scale=("ion_counts", "transformed"))
    assert error(np.arcsinh(run.layers["magan"] / 5), other_panel.X) < 0.2


def test_different_shares_of_populations_are_no_batch_effect(panel, other_panel):
    keep = (other_panel.obs["cell_type"] != "T cell") | (np.arange(500) % 8 == 0)
    run = distorted(other_panel[keep])
    scm.tl.align(panel, run)
    assert error(run.layers["magan"], other_panel.X[keep]) < 0.25


def test_a_marker_that_dropped_out_is_restored(panel, other_panel, use):
    run = distorted(other_panel)
    run.X[:, 4] = np.random.default_rng(0).random(500) * 0.2
    scm.tl.align(panel, run)
    assert use.accuracy(panel, run) > 0.92
    assert error(run.layers["magan"][:, 4], other_panel.X[:, 4]) < 0.5
    with pytest.warns(UserWarning, match="'CD7' marks populations in adata_b but not in adata_a") as caught:
        scm.tl.align(run, panel)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(("marker", "shift"), [("CD33", 1.5), ("CD3", 1.5), ("CD7", -1.5)])
def test_fit_on_keeps_a_treatment_effect(panel, other_panel, new_panel, marker, shift):
    responding = ((new_panel.obs["cell_type"] == "T cell") & (new_panel.obs["pseudotime"] > 0.4)).to_numpy()
    treated, column = new_panel.copy(), panel.var_names.get_loc(marker)
    treated.X[responding, column] += shift
    run = distorted(ad.concat([other_panel, treated, new_panel], index_unique="-"))
    run.obs["control"] = np.arange(1500) < 500
    scm.tl.align(panel, run, fit_on=(None, "control"))
    after, before = run.layers["magan"][500:1000][responding], run.layers["magan"][1000:][responding]
    assert (after - before)[:, column].mean() == pytest.approx(shift, rel=0.2)
    assert np.abs(np.delete((after - before).mean(0), column)).max() < 0.2 * abs(shift)


def test_a_gene_specific_bias_is_removed_from_counts(use):
    rna = scm.datasets.simulate(1000, 600)[1]
    a, b, rng = rna[:500].copy(), rna[500:].copy(), np.random.default_rng(0)
    b.layers["counts"] = rng.binomial(use.dense(b).astype(int), rng.uniform(0.2, 1, 600))
    b.X = None
    scm.tl.align(a, b, layer=(None, "counts"), max_steps=20)
    expected = use.dense(a).mean(0)
    before, after = (x.mean(0) * expected.sum() / x.mean(0).sum() for x in (b.layers["counts"], b.layers["magan"]))
    assert error(after, expected) < 0.6 * error(before, expected)
    assert b.layers["magan"].mean() == pytest.approx(expected.mean(), rel=0.1)


def test_a_stale_layer_is_removed(panel, other_panel):
    scm.tl.align(panel, other_panel, max_steps=3)
    scm.tl.align(panel, other_panel, max_steps=3, write_layer=False)
    assert "magan" not in {*panel.layers, *other_panel.layers}


def test_donors_mix_with_batch_key(panel, new_panel, rna, use, reload):
    donors = ad.concat({1: panel, 2: distorted(new_panel)}, label="donor")
    mixing = []
    for key in (None, "donor"):
        scm.tl.align(donors, rna, batch_key=(key, None))
        mixing.append(scm.metrics.mixing(donors[:500], donors[500:]))
    assert mixing[1] > max(0.85, mixing[0])
    assert use.accuracy(rna, donors) > 0.92

    known = scm.tl.translate(donors[500:], reference=reload(donors))
    np.testing.assert_allclose(known.obsm["X_magan"], donors.obsm["X_magan"][500:], atol=1e-4)
    unseen = scm.tl.translate(distorted(panel), reference=donors)
    assert scm.metrics.mixing(unseen, donors) > 0.85
    donors.obs["donor"] = donors.obs["donor"].to_numpy()[::-1]
    with pytest.raises(ValueError, match=r"obs\['donor'\] has changed"):
        scm.tl.combine(donors, rna)


def test_a_batch_outside_fit_on_is_refused(panel, rna):
    panel.obs["donor"] = np.arange(500) % 2
    panel.obs["control"] = panel.obs["donor"] == 0
    with pytest.raises(ValueError, match="'1' have no cells to fit on"):
        scm.tl.align(panel, rna, batch_key=("donor", None), fit_on=("control", None))
