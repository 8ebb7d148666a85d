"""Where the new cells go."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.stats import kstest

import scmanifold as scm

pytestmark = pytest.mark.filterwarnings("ignore:Over 95%")


@pytest.fixture(scope="module")
def simulated():
    return dict(zip(["panel", "rna"], scm.datasets.simulate(1500, 400, rare_share=0.015), strict=True))


def new(filled):
    return filled[filled.obs["sugar_generated"].to_numpy()]


@pytest.mark.parametrize("side", ["panel", "rna"])
def test_the_rare_lineage_is_filled_without_labels(simulated, side):
    adata = ad.AnnData(simulated[side].X, var=simulated[side].var)
    made = new(scm.tl.sugar(adata))
    rare = (simulated[side].obs["cell_type"] == "pDC").to_numpy()
    born_rare = rare[made.obs["sugar_parent"].astype(int)]
    assert made.n_obs == adata.n_obs
    assert born_rare.mean() > 5 * rare.mean()
    real, values = (sp.csr_matrix(x.X)[:, 10].toarray().ravel() for x in (adata, made))  # the pDC marker
    assert values[born_rare].mean() == pytest.approx(real[rare].mean(), rel=0.35)
    assert values[born_rare].mean() > 2 * values[~born_rare].mean()


def test_rare_cells_are_filled_as_well_among_many_common_ones():
    panel, _ = scm.datasets.simulate(25_000, 12, rare_share=0.002)
    made = new(scm.tl.sugar(panel))
    assert (made.obs["cell_type"] == "pDC").sum() > 15 * (panel.obs["cell_type"] == "pDC").sum()


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_an_uneven_circle_becomes_even_and_stays_a_circle(recipe):
    angles = np.random.default_rng(0).vonmises(0, 1.5, 500)
    adata = ad.AnnData(np.column_stack([np.cos(angles), np.sin(angles)]))
    filled = scm.tl.sugar(adata, n_cells=1000, recipe=recipe)
    before, after = (
        kstest(np.arctan2(x[:, 1], x[:, 0]), "uniform", (-np.pi, 2 * np.pi))[0] for x in (adata.X, filled.X)
    )
    assert after < before * {"default": 0.3, "paper": 0.7}[recipe]
    assert np.abs(np.linalg.norm(filled.X, axis=1) - 1).mean() < 0.02


def test_groupby_balances_and_keeps_cells_within_their_group(simulated):
    panel = simulated["panel"].copy()
    panel.layers["group"] = np.repeat(panel.obs["cell_type"].cat.codes.to_numpy()[:, None] + 0.5, 12, axis=1)
    with pytest.warns(UserWarning, match="Over 95%.*'pDC'"):
        filled = scm.tl.sugar(panel, groupby="cell_type")
    assert set(filled.obs["cell_type"].value_counts()) == {panel.obs["cell_type"].value_counts().max()}
    np.testing.assert_allclose(filled.layers["group"][:, 0], filled.obs["cell_type"].cat.codes + 0.5, atol=1e-4)
    for rows in (filled.obs["cell_type"] == name for name in ["pDC", "B cell"]):
        made, real = (filled.X[rows & (filled.obs["sugar_generated"] == flag)] for flag in (True, False))
        assert made.var(0).sum() == pytest.approx(real.var(0).sum(), rel=0.35)
        assert len(np.unique(made, axis=0)) == len(made)


def test_n_cells_goes_to_the_smallest_groups_first(simulated):
    panel = simulated["panel"].copy()
    sizes = scm.tl.sugar(panel, groupby="cell_type", n_cells=201).obs["cell_type"].value_counts()
    before = panel.obs["cell_type"].value_counts()
    grown = sizes[sizes > before[sizes.index]]
    assert sizes.sum() == panel.n_obs + 201
    assert grown.max() - grown.min() <= 1
    assert grown.max() <= sizes.drop(grown.index).min()


@pytest.mark.parametrize("side", ["panel", "rna"])
def test_groups_are_filled_evenly_along_themselves(simulated, side):
    obs = simulated[side].obs
    thinned = (obs["cell_type"] == "T cell") & (obs["pseudotime"] < 0.6) & (np.arange(len(obs)) % 5 > 0)
    adata = simulated[side][~thinned].copy()
    made = new(scm.tl.sugar(adata, groupby="cell_type", groups="T cell", n_cells=400))
    assert set(made.obs["cell_type"]) == {"T cell"}
    real = adata.obs.loc[adata.obs["cell_type"] == "T cell", "pseudotime"]
    after = np.r_[real, adata.obs.loc[made.obs["sugar_parent"], "pseudotime"]]
    assert np.mean(real < 0.6) < 0.12
    assert 0.35 < np.mean(after < 0.6) < 0.65


@pytest.mark.parametrize("side", ["panel", "rna"])
@pytest.mark.parametrize("groupby", [None, "cell_type"])
def test_donors_are_never_mixed(simulated, side, groupby):
    adata = simulated[side].copy()
    adata.obs["donor"] = (np.arange(adata.n_obs) % 3 == 0).astype(int)
    adata.layers["donor"] = np.repeat(adata.obs["donor"].to_numpy()[:, None] - 0.5, adata.n_vars, axis=1)
    made = new(scm.tl.sugar(adata, batch_key="donor", groupby=groupby, n_cells=600))
    np.testing.assert_allclose(made.layers["donor"].T + 0.5 - made.obs["donor"].to_numpy(), 0, atol=1e-4)
    assert made.obs["donor"].mean() == pytest.approx(1 / 3, abs=0.1)


def test_use_rep_and_layer_decide_what_is_rare():
    rng = np.random.default_rng(0)
    noise, signal = rng.normal(size=(2, 600, 4)).astype(np.float32)
    signal[:15] += 12
    adata = ad.AnnData(noise, layers={"signal": signal}, obsm={"latent": signal})
    for options, low, high in [({}, 0, 0.08), ({"layer": "signal"}, 0.12, 1), ({"use_rep": "latent"}, 0.12, 1)]:
        made = new(scm.tl.sugar(adata, **options))
        rare = made.obs["sugar_parent"].astype(int).to_numpy() < 15
        assert low <= rare.mean() < high
    assert made.obsm["latent"][rare].mean() > 10


def junk(x, kind, rng):
    n, width = x.shape
    if kind == "doublets":
        return x[rng.integers(n, size=(2, n * 3 // 100))].sum(0)
    if kind == "shuffled":
        return rng.permuted(x[: n // 100], axis=1)
    if kind == "scrambled":
        return x[rng.integers(n, size=(n // 100, width)), np.arange(width)]
    return rng.poisson(
        x.mean() * (1 if kind == "flat" else 0) + x.mean(0) * (kind == "ambient") / 10, (n // 100, width)
    )


@pytest.mark.parametrize("kind", ["doublets", "shuffled", "scrambled", "flat", "ambient"])
def test_junk_among_counts_is_not_multiplied(simulated, kind):
    x = simulated["rna"].X.toarray()
    adata = ad.AnnData(np.vstack([x, junk(x, kind, np.random.default_rng(0))]))
    scm.tl.sugar(adata)
    assert adata.obs["sugar_level"][len(x) :].mean() <= 1
    assert adata.obs["sugar_outlier"][: len(x)].mean() < 0.04


@pytest.mark.parametrize("kind", ["doublets", "shuffled", "scrambled"])
def test_junk_in_a_panel_is_multiplied_only_without_the_screen(simulated, kind):
    x = np.sinh(simulated["panel"].X)
    adata = ad.AnnData(np.arcsinh(np.vstack([x, junk(x, kind, np.random.default_rng(0))])))
    scm.tl.sugar(adata)
    scm.tl.sugar(adata, screen=False, key_added="unscreened")
    planted = adata.obs[len(x) :]
    assert planted["sugar_level"].mean() <= 1 < planted["unscreened_level"].mean()


def test_beads_and_dead_cells_are_not_multiplied(simulated):
    panel, rng = simulated["panel"], np.random.default_rng(0)
    markers = 5 * np.sinh(panel.X)
    technical = rng.poisson([1, 8, 500], (len(markers), 3)).astype(np.float32)
    markers[:20], technical[:20] = rng.poisson([900, 0, 0] * 4, (20, 12)), rng.poisson([1500, 8, 2], (20, 3))
    markers[20:40], technical[20:40, 1] = rng.poisson(60, (20, 12)), 900
    names = [*panel.var_names, "140Ce_Beads", "195Pt_Cisplatin", "191Ir_DNA1"]
    adata = ad.AnnData(np.hstack([markers, technical]), var=pd.DataFrame(index=names))
    made = new(scm.tl.sugar(adata, scale="ion_counts"))
    assert adata.obs["sugar_level"][:40].sum() == 0
    assert made.X[:, 12:14].max() < 50
    bare = adata[:, :12].copy()
    scm.tl.sugar(bare, scale="ion_counts")
    assert bare.obs["sugar_level"][:40].mean() > 2  # to the markers alone they are two rare types


def test_new_cells_do_not_pile_up_on_the_values_of_a_few_parents():
    filled = scm.tl.sugar(scm.datasets.simulate(4000)[0])
    new = filled[filled.obs["sugar_generated"] & (filled.obs["cell_type"] == "pDC"), ["CD34", "CD303"]].X
    for values in np.asarray(new).T:
        gaps = np.diff(np.sort(values[values > 0])[::10])
        assert np.quantile(gaps, 0.05) > 0.25 * np.median(gaps)
