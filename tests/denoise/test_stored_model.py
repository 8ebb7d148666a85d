"""Everything that reads a fit: new cells, a few features, saved, subset and reordered objects."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData

import scmanifold as scm


def bare(adata):
    return AnnData(adata.X.copy(), adata.obs[["cell_type"]].copy(), adata.var[[]].copy())


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=2e-3, atol=2e-3)


def test_everything_works_after_saving(fitted, reload):
    def results(adata):
        new = bare(adata)
        scm.tl.project(new, adata)
        path = scm.tl.interpolate(adata, "progenitor", "T cell", groupby="cell_type")
        made = scm.tl.denoised(adata, "CD4"), scm.tl.sample(adata, 9), scm.tl.tangents(adata, "cell3"), path
        return [new.layers["mfcgan"], *(reload(result).X for result in made)]

    for found, expected in zip(results(reload(fitted)), results(fitted), strict=True):
        np.testing.assert_array_equal(found, expected)


def test_project_matches_features_by_name(fitted):
    rng = np.random.default_rng(0)
    shuffled = fitted[rng.permutation(600)[:50], rng.permutation(fitted.n_vars)].copy()
    new = bare(shuffled)
    scm.tl.project(new, fitted)
    assert_close(new.layers["mfcgan"], shuffled.layers["mfcgan"])
    assert_close(new.obs["mfcgan_distance"], shuffled.obs["mfcgan_distance"])
    pd.testing.assert_frame_equal(new.var, shuffled.var)
    assert new.uns["mfcgan"]["fit_id"] == fitted.uns["mfcgan"]["fit_id"]
    for adata in (new, shuffled):
        assert_close(scm.tl.denoised(adata, ["CD7", "CD4"]).X, shuffled[:, ["CD7", "CD4"]].layers["mfcgan"])


def test_project_one_cell(fitted):
    new = bare(fitted[:1])
    scm.tl.project(new, fitted)
    assert_close(new.layers["mfcgan"], fitted.layers["mfcgan"][:1])


@pytest.mark.parametrize("total", [300, 10_000])
def test_project_unseen_cells_normalised_to_another_total(rna, make, total):
    reference, new = make.log_normalised(rna[:450]), make.log_normalised(rna[450:], total)
    scm.tl.denoise(reference)
    scm.tl.project(new, reference)
    truth = rna.layers["truth"][450:] * total / rna.X[450:].sum(1).A
    before, after = (np.square(np.expm1(x) - truth).sum() for x in (new.X.toarray(), new.layers["mfcgan"]))
    assert after < 0.3 * before


def test_project_keeps_the_difference_of_a_new_batch(panel):
    panel.obs["batch"] = np.repeat(["a/1", "b", "new"], 200)
    reference, new = panel[:400].copy(), panel[400:].copy()
    new.X[:, 3] += 0.5
    scm.tl.denoise(reference, batch_key="batch")
    scm.tl.project(new, reference)
    assert (new.layers["mfcgan"] - new.layers["truth"])[:, 3].mean() == pytest.approx(0.5, abs=0.1)
    assert_close(scm.tl.denoised(new, "CD4").X, new[:, "CD4"].layers["mfcgan"])


def test_project_refuses_other_features_or_another_scale(fitted):
    with pytest.raises(ValueError, match=r"lacks 1 of the .*'CD34'"):
        scm.tl.project(bare(fitted[:, 1:]), fitted)
    new = bare(fitted)
    new.X = np.random.default_rng(0).lognormal(3, 1.5, new.shape) if new.n_vars == 12 else new.X.toarray() / 99 - 0.5
    with pytest.raises(ValueError, match="Prepare the new cells"):
        scm.tl.project(new, fitted)
    assert not new.uns


def test_denoised_notices_changed_values(fitted):
    fitted.X = np.log1p(fitted.X)
    with pytest.raises(ValueError, match="has changed since the fit"):
        scm.tl.denoised(fitted, "CD4")


def test_new_objects_follow_a_subset_of_features(fitted):
    names = ["CD7", "CD34", "CD4"]
    subset = fitted[:, names].copy()
    for function, argument in ((scm.tl.sample, 20), (scm.tl.tangents, "cell5")):
        pd.testing.assert_frame_equal(function(subset, argument).to_df(), function(fitted, argument).to_df()[names])


def test_samples_carry_annotations_and_stay_out_of_fits(fitted):
    fitted.obsm["X_umap"], fitted.uns["cell_type_colors"] = fitted.obsm["X_mfcgan"][:, :2], ["red"] * 5
    drawn = scm.tl.sample(fitted, 300)
    parents = fitted[drawn.obs["mfcgan_parent"]]
    np.testing.assert_array_equal(drawn.obsm["X_umap"], parents.obsm["X_umap"])
    assert list(drawn.obs["cell_type"]) == list(parents.obs["cell_type"])
    assert "cell_type_colors" in drawn.uns
    np.testing.assert_allclose(drawn.X.mean(0), np.asarray(fitted.X.mean(0)).ravel(), rtol=0.2, atol=0.1)
    with pytest.raises(ValueError, match="0 measured cells"):
        scm.tl.denoise(drawn)


def test_tangents_are_orthonormal_and_follow_a_lineage(fitted):
    lineage = fitted[(fitted.obs["cell_type"] == "T cell") & (fitted.obs["pseudotime"] - 0.7).abs().lt(0.2)]
    found = scm.tl.tangents(fitted, lineage.obs_names[(lineage.obs["pseudotime"] - 0.7).abs().argmin()])
    np.testing.assert_allclose(found.X @ found.X.T, np.eye(found.n_obs), atol=1e-4)
    truth = lineage.layers["truth"]
    truth = truth if fitted.n_vars == 12 else np.log1p(1500 * truth / truth.sum(1, keepdims=True))
    slope = np.polyfit(lineage.obs["pseudotime"], truth, 1)[0]
    assert abs(found.X[0] @ slope) / np.linalg.norm(slope) > 0.8


def test_path_between_lineages_passes_through_their_root(fitted):
    path = scm.tl.interpolate(fitted, "B cell", "T cell", groupby="cell_type")
    assert list(path.obs["cell_type"].iloc[[0, -1]]) == ["B cell", "T cell"]
    assert path.obs["pseudotime"].min() < 0.25


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: scm.tl.sample(a, 0), ValueError, "n_cells"),
        (lambda a: scm.tl.sample(a, None), ValueError, "n_cells"),
        (lambda a: scm.tl.sample(a, 10**12), MemoryError, "GB"),
        (lambda a: scm.tl.sample(a, 5, fit_key="other"), KeyError, "scm.tl.denoise"),
        (lambda a: scm.tl.interpolate(a, "cell1", "nobody"), KeyError, "end names"),
        (lambda a: scm.tl.interpolate(a, "NK", "pDC", groupby="cell_type"), KeyError, "start='NK'"),
        (lambda a: scm.tl.tangents(a, []), ValueError, "cells is empty"),
        (lambda a: scm.tl.denoised(a, "CD444"), ValueError, "nearest names"),
    ],
)
def test_bad_requests(fitted, call, error, message):
    with pytest.raises(error, match=message):
        call(fitted)
