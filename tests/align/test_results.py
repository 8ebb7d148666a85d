"""What align and transfer_labels write."""

import logging
import subprocess
import sys

import mudata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

import scmanifold as scm
from scmanifold._adata import write
from scmanifold._training import adam


def test_every_field(aligned, panel, rna, use):
    a, b = aligned
    assert a.obsm["X_magan"].shape == b.obsm["X_magan"].shape
    assert list(a.uns["magan"]["translated"]) == list(rna.var_names[:12])
    assert list(b.uns["magan"]["translated"]) == list(panel.var_names)
    assert (a.uns["magan"]["scale"], b.uns["magan"]["scale"]) == ("transformed", "counts")
    assert a.uns["magan"]["fit_id"] == b.uns["magan"]["fit_id"]
    assert pd.DataFrame(a.uns["magan"]["links"]).set_index("name").loc["CD20"].tolist() == ["CD20", "MS4A1", 1]
    for fitted, before in ((a, panel), (b, rna)):
        assert fitted.obs["magan_confidence"].between(0, 1).all()
        assert fitted.obs["magan_confidence"].median() > 0.8
        assert "magan" not in fitted.layers
        np.testing.assert_array_equal(use.dense(fitted), use.dense(before))


def test_translations_are_right_and_in_the_other_sides_units(aligned, paired, use):
    a, b = aligned
    proteins, genes = paired[0].layers["truth"][500:1000], paired[1].layers["truth"][:500]
    assert use.mean_r(b.obsm["magan_translated"], proteins) > 0.9
    assert np.abs(b.obsm["magan_translated"] - proteins).mean() < 0.3
    at_median_depth = (genes * np.median(b.X.sum(1).A) / genes.sum(1, keepdims=True))[:, :12]
    assert use.mean_r(a.obsm["magan_translated"], at_median_depth) > 0.85
    np.testing.assert_allclose(a.obsm["magan_translated"].mean(0), at_median_depth.mean(0), rtol=0.3)


def test_labels_go_both_ways(aligned, use):
    a, b = aligned
    assert use.accuracy(a, b) > 0.92
    assert use.accuracy(b, a) > 0.92
    assert a.obs["cell_type_probability"].between(0, 1).all()


def test_rna_may_come_first(panel, rna, use, caplog):
    with caplog.at_level(logging.INFO, "scmanifold"):
        scm.tl.align(rna, panel)
    assert use.accuracy(rna, panel) > 0.92
    assert list(rna.uns["magan"]["translated"]) == list(panel.var_names)
    assert "'CD303'" in caplog.text
    assert "scale='counts'" in caplog.text


def test_two_rna_data_sets(rna, new_rna, use):
    new_rna.X = sp.csr_matrix(np.random.default_rng(0).binomial(use.dense(new_rna).astype(int), 0.4), dtype="f4")
    scm.tl.align(rna, new_rna)
    assert use.accuracy(rna, new_rna) > 0.92
    assert use.mean_r(new_rna.layers["magan"].T, use.dense(new_rna).T) > 0.9


@pytest.mark.parametrize("kind", ["integers", "floats", "booleans", "text", "unused"])
def test_kinds_of_labels(aligned, kind, reload):
    a, b = aligned
    codes = b.obs["cell_type"].cat.codes.to_numpy()
    forms = {
        "integers": lambda x: 10 * x.astype(int),
        "floats": lambda x: x.astype(float),
        "booleans": lambda x: x == 1,
        "text": lambda x: np.array(["a/b", "$é$", "c", "d", "e"], object)[x],
        "unused": lambda x: pd.Categorical(x, [9, 4, 3, 2, 1, 0], ordered=True),
    }
    b.obs["label"] = forms[kind](codes)
    if kind in ("floats", "text"):
        b.obs.loc[b.obs_names[::3], "label"] = np.nan
    scm.tl.transfer_labels(b, a, "label")
    expected = np.asarray(forms[kind](a.obs["cell_type"].cat.codes.to_numpy()), object)
    assert np.mean(reload(a).obs["label_transferred"].to_numpy(object) == expected) > 0.92


def test_a_label_with_few_cells_is_transferred_and_an_unlabelled_type_is_not(aligned):
    a, b = aligned
    types, mature = b.obs["cell_type"], b.obs["pseudotime"] > 0.5
    few = b.obs_names[(types == "B cell") & mature][:5]
    b.obs["label"] = types.where((types == "T cell") | b.obs_names.isin(few))
    scm.tl.transfer_labels(b, a, "label")
    given = a.obs[a.obs["pseudotime"] > 0.5].groupby("cell_type", observed=True)["label_transferred"]
    assert (given.get_group("B cell") == "B cell").mean() > 0.9
    assert given.get_group("monocyte").isna().mean() > 0.9


def test_colours_follow_the_labels(aligned):
    a, b = aligned
    b.obs["cell_type"] = b.obs["cell_type"].cat.set_categories(["none", *b.obs["cell_type"].cat.categories])
    b.uns["cell_type_colors"] = ["black", "red", "green", "blue", "cyan", "pink"]
    scm.tl.transfer_labels(b, a, "cell_type")
    colors = dict(
        zip(a.obs["cell_type_transferred"].cat.categories, a.uns["cell_type_transferred_colors"], strict=True)
    )
    assert colors["T cell"] == "green"


def test_results_survive_saving(aligned, reload, new_panel):
    a, b = aligned
    scm.tl.transfer_labels(b, a, "cell_type")
    saved_a, saved_b = reload(a), reload(b)
    scm.tl.transfer_labels(saved_b, saved_a, "cell_type")
    pd.testing.assert_frame_equal(saved_a.obs, a.obs)
    np.testing.assert_array_equal(*(scm.tl.translate(new_panel, reference=x).X for x in (a, saved_a)))
    np.testing.assert_array_equal(scm.tl.combine(saved_a, b).X, scm.tl.combine(a, b).X)


def test_nothing_of_the_users_is_lost(panel, rna, aligned, use):
    panel.raw = panel[:, ::-1].copy()
    panel.layers["mine"], panel.obsm["X_pca"], panel.obsp["graph"] = panel.X * 2, panel.X[:, :2], sp.eye(500).tocsr()
    panel.uns["cell_type_colors"] = ["red"] * 5
    scm.tl.align(panel, rna, key_added="joint")
    assert {*panel.obsm, *panel.uns, *panel.obsp} == {
        *("X_pca", "cell_type_colors", "graph"),
        *("X_joint", "joint_translated", "joint"),
    }
    np.testing.assert_array_equal(panel.layers["mine"], panel.X * 2)
    np.testing.assert_array_equal(panel.obsm["X_joint"], aligned[0].obsm["X_magan"])
    assert use.accuracy(rna, panel, fit_key="joint") > 0.92
    with pytest.raises(KeyError, match="fit_key"):
        scm.tl.translate(panel)


@pytest.mark.filterwarnings("ignore:var_names are not unique")
def test_modalities_of_a_mudata(paired, use):
    both = mudata.MuData({"protein": paired[0][:400].copy(), "rna": paired[1][:400].copy()})
    scm.tl.align(both["protein"], both["rna"])
    assert use.accuracy(both["rna"], both["protein"]) > 0.92
    with pytest.raises(TypeError, match="one modality"):
        scm.tl.align(both, both["rna"])


def test_fits_are_never_mixed(aligned, new_panel):
    panel, rna = aligned
    scm.tl.align(rna, new_panel, max_steps=3)
    for call in (scm.tl.combine, scm.pl.alignment, scm.metrics.mixing, scm.metrics.foscttm):
        with pytest.raises(ValueError, match="different fits"):
            call(rna, panel)
    for call in (scm.tl.transfer_labels, scm.metrics.label_accuracy):
        with pytest.raises(ValueError, match="different fits"):
            call(rna, panel, "cell_type")


def test_keep_space_joins_several_data_sets(aligned, new_panel, use, reload):
    panel, rna = aligned
    before, later = rna.copy(), new_panel[:, 1:].copy()
    scm.tl.align(rna, later, keep_space=True)
    use.assert_same(rna, before)
    later = reload(later)
    assert use.accuracy(rna, later) > 0.9
    assert use.accuracy(panel, later) > 0.9
    both = scm.tl.combine(rna, later)
    assert use.mean_r(both.X[:500, 11:], scm.tl.translate(rna).X[:, 1:]) > 0.9
    with pytest.raises(ValueError, match="not aligned with each other"):
        scm.tl.combine(panel, later)


def test_keep_space_gives_no_label_to_a_population_that_a_guest_lacks(aligned, new_panel, reload):
    first, rna = aligned
    later = new_panel[new_panel.obs["cell_type"] != "B cell"].copy()
    scm.tl.align(rna, later, keep_space=True)
    for target in (rna, first):
        scm.tl.transfer_labels(reload(later), target, "cell_type")
        mature = target.obs.query("pseudotime > 0.6")
        unlabelled = mature["cell_type_transferred"].isna()
        assert unlabelled[mature["cell_type"] == "B cell"].mean() > 0.9
        assert unlabelled[mature["cell_type"] != "B cell"].mean() < 0.05


def test_two_guests_with_the_references_features_are_not_combined(panel, other_panel, new_panel):
    for guest in (other_panel, new_panel):
        scm.tl.align(panel, guest, keep_space=True, max_steps=3)
    with pytest.raises(ValueError, match="not aligned with each other"):
        scm.tl.combine(other_panel, new_panel)


def test_global_state_is_left_alone(panel, rna, aligned):
    def state():
        numpy_state = np.random.get_state()[1].tolist()  # noqa: NPY002
        return numpy_state, torch.get_rng_state().tolist(), torch.get_num_threads(), torch.is_grad_enabled()

    with torch.inference_mode():
        before = state()
        scm.tl.align(panel, rna, rng=1)
        scm.tl.transfer_labels(rna, panel, "cell_type")
        scm.tl.combine(panel, rna)
        assert state() == before
    assert not np.array_equal(panel.obsm["X_magan"], aligned[0].obsm["X_magan"])


def test_a_new_process_gives_the_same_fit(aligned):
    script = (
        "import scmanifold as scm; a, b = scm.datasets.simulate(1500, 150, rare_share=0.06); "
        "a = a[:500].copy(); scm.tl.align(a, b[500:1000].copy()); print(a.uns['magan']['fit_id'])"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.strip() == aligned[0].uns["magan"]["fit_id"]


@pytest.mark.parametrize(("owner", "name", "n_calls"), [(adam.Adam, "step", 2), (write, "_set", 9)])
def test_an_interrupt_leaves_the_earlier_fit(aligned, monkeypatch, use, owner, name, n_calls):
    original, calls = getattr(owner, name), iter(range(1000))

    def interrupted(*arguments):
        if next(calls) == n_calls:
            raise KeyboardInterrupt
        return original(*arguments)

    before = [adata.copy() for adata in aligned]
    monkeypatch.setattr(owner, name, interrupted)
    with pytest.raises(KeyboardInterrupt):
        scm.tl.align(*aligned, rng=1, max_steps=6)
    for adata, earlier in zip(aligned, before, strict=True):
        use.assert_same(adata, earlier)
        assert adata.uns["magan"]["fit_id"] == earlier.uns["magan"]["fit_id"]


def test_divergence_writes_nothing(panel, rna):
    with pytest.raises(FloatingPointError, match="diverged"):
        scm.tl.align(panel, rna, loss_weights={"correspondence": 1e300})
    assert not {*panel.uns, *rna.uns, *panel.obsm}
