import anndata as ad
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score

import scmanifold as scm


@pytest.fixture(scope="module")
def filled():
    return scm.tl.sugar(scm.datasets.simulate(800)[0])


def test_evenness_of_labels():
    obs = pd.DataFrame(
        {"type": list("aaab") + list("bb") + [None], "sugar_generated": [False] * 4 + [True] * 3}, index=list("tuvwxyz")
    )
    scores = scm.metrics.evenness(ad.AnnData(obs=obs), "type")
    assert scores.to_dict() == pytest.approx({"before": 0.75**-0.75 * 0.25**-0.25 / 2, "after": 1})


def test_evenness_of_density():
    angles = np.random.default_rng(0).vonmises(0, 1.5, 600)
    uneven, even = (
        scm.metrics.evenness(scm.tl.sugar(ad.AnnData(np.column_stack([np.cos(x), np.sin(x)])), n_cells=1500))
        for x in (angles, np.linspace(0, 2 * np.pi, 600, endpoint=False))
    )
    assert uneven["before"] < 0.7 < 0.85 < uneven["after"]
    assert even["before"] == pytest.approx(1, abs=0.01)


def test_module_coherence_matches_other_implementations(filled):
    scores = scm.metrics.module_coherence(filled, {"pDC": ["CD123", "cd303"], "T": ["CD3", "CD4", "CD7"]}).loc["pDC"]
    values = filled[:, ["CD123", "CD303"]].X
    edges = [np.linspace(column.min(), column.max(), 9)[1:-1] for column in values[:800].T]
    for stage, x in {"before": values[:800], "after": values}.items():
        assert scores[f"correlation_{stage}"] == pytest.approx(np.corrcoef(x.T)[0, 1], abs=1e-5)
        bits = mutual_info_score(*map(np.digitize, x.T, edges, strict=False)) / np.log(2)
        assert scores[f"mutual_information_{stage}"] == pytest.approx(bits, abs=1e-3)
    assert scores["correlation_after"] > scores["correlation_before"] + 0.1


def test_bad_modules(filled):
    with pytest.raises(ValueError, match=r"modules\['T'\] needs at least 2"):
        scm.metrics.module_coherence(filled, {"T": "CD3"})
    with pytest.raises(ValueError, match="No feature is called 'CD999'"):
        scm.metrics.module_coherence(filled, {"T": ["CD3", "CD999"]})


def test_sugar_plot_shows_a_flatter_density_on_one_scale(filled):
    axes = scm.pl.sugar(filled)
    cells, before, after = (ax.collections[0] for ax in axes)
    assert [len(drawn.get_offsets()) for drawn in (cells, before, after)] == [1600, 800, 1600]
    assert before.get_clim() == after.get_clim()
    assert np.log(after.get_array()).std() < np.log(before.get_array()).std()
    axes[0].figure.canvas.draw()


def test_composition_shows_the_shares(filled):
    adata = filled.copy()
    adata.obs["cell_type"] = adata.obs["cell_type"].cat.rename_categories({"pDC": "$p_{$DC"})
    ax = scm.pl.composition(adata, "cell_type")
    before = adata.obs["cell_type"][:800].value_counts(normalize=True)
    after = adata.obs["cell_type"].value_counts(normalize=True)[before.index]
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], [*before, *after])
    ax.figure.canvas.draw()


@pytest.mark.parametrize("call", [scm.pl.sugar, scm.metrics.evenness, lambda x: scm.pl.composition(x, "cell_type")])
def test_the_input_is_told_from_the_result(call):
    panel, _ = scm.datasets.simulate(100)
    with pytest.raises(KeyError, match=r"Run `tl.sugar` first"):
        call(panel)
    scm.tl.sugar(panel)
    with pytest.raises(KeyError, match="Pass what it returned"):
        call(panel)
