"""Public data, exactly as they are read."""

import anndata as ad
import numpy as np
import pytest
import readfcs

import scmanifold as scm

pytestmark = pytest.mark.filterwarnings("ignore:.*names are not unique", "ignore:Transforming to str index")
GATES = {"CD4-": "CD4+ T cells", "CD8-": "CD8+ T cells", "B-": "B cells", "Non-B cells_NK": "NK cells"}


@pytest.fixture
def blood(data_dir):
    return ad.read_h5ad(data_dir / "wang_rna.h5ad")


@pytest.fixture
def marrow(data_dir):
    protein, rna = (ad.read_h5ad(data_dir / f"triana_{kind}.h5ad") for kind in ("protein", "rna"))
    return protein[::2].copy(), rna[1::2].copy()


def test_cytof_against_rna(data_dir, blood, tmp_path):
    cytof = ad.read_h5ad(data_dir / "himc_plate3.h5ad")
    gates = cytof.obs.pop("cell_type")
    scm.tl.align(cytof, blood)
    scm.tl.transfer_labels(blood, cytof, "cell_type")
    cytof.write_h5ad(tmp_path / "cytof.h5ad")
    saved = ad.read_h5ad(tmp_path / "cytof.h5ad")
    assert [name[:6] for name in saved.uns["magan"]["left_out"]] == ["CD45BC"] * 5
    for gate, label in GATES.items():
        assert np.mean(saved.obs["cell_type_transferred"][gates.str.startswith(gate)] == label) > 0.75
    cd79a = scm.tl.translate(saved, features="CD79A").X[:, 0]
    assert cd79a[gates.str.startswith("B-")].mean() > 10 * cd79a[gates.str.startswith("CD4-")].mean()


def test_an_fcs_file_goes_straight_in(data_dir, blood):
    cytof = readfcs.read(data_dir / "fcs" / "cytonorm_control.fcs")
    scm.tl.align(cytof, blood)
    scm.tl.transfer_labels(blood, cytof, "cell_type")
    assert cytof.uns["magan"]["scale"] == "ion_counts"
    assert {"Time", "DNA1", "BC1", "beadDist"} <= set(cytof.uns["magan"]["left_out"])
    values, labels = cytof.to_df(), cytof.obs["cell_type_transferred"]
    for marker, label in (("CD4", "CD4+ T cells"), ("CD8a", "CD8+ T cells")):
        assert np.mean(labels[(values["CD3"] > 100) & (values[marker] > 50)] == label) > 0.8


@pytest.mark.filterwarnings("ignore:This alignment is no better")
def test_logarithmic_flow_channels_are_taken_as_they_are(data_dir, blood):
    flow = readfcs.read(data_dir / "fcs" / "facscalibur.fcs")
    scm.tl.align(flow, blood, max_steps=10)
    assert flow.uns["magan"]["scale"] == "transformed"
    assert {"FSC-Height", "SSC-Height"} <= set(blood.uns["magan"]["translated"])


def test_marrow_is_calibrated_and_raw_scores_as_transformed(marrow, use):
    protein, rna = marrow
    ratios, logged = protein.copy(), use.log_normalised(rna)
    ratios.X = np.log1p(use.dense(protein))
    ratios.X -= ratios.X.mean(1, keepdims=True)
    scm.tl.align(protein, rna)
    scm.tl.align(ratios, logged)
    accuracy = use.accuracy(rna, protein, "cellType_broad")
    assert accuracy > 0.8
    assert accuracy == pytest.approx(use.accuracy(logged, ratios, "cellType_broad"), abs=0.02)
    right = protein.obs["cellType_broad_transferred"].astype(object) == protein.obs["cellType_broad"].astype(object)
    for column in ("magan_confidence", "cellType_broad_probability"):
        assert right[protein.obs[column].between(0.85, 0.95)].mean() == pytest.approx(0.9, abs=0.08)


def test_stem_cells_get_no_label_from_blood(data_dir):
    cytof, rna = ad.read_h5ad(data_dir / "himc_plate3.h5ad")[::8].copy(), ad.read_h5ad(data_dir / "zheng_rna.h5ad")
    scm.tl.align(cytof, rna)
    scm.tl.transfer_labels(cytof, rna, "cell_type")
    unlabelled, stem = rna.obs["cell_type_transferred"].isna(), rna.obs["celltype"] == "CD34+"
    assert unlabelled[stem].mean() > 0.7
    assert unlabelled[~stem].mean() < 0.05


@pytest.mark.parametrize(("missing", "other"), [("CD4+ cells", "CD8+ T cells"), ("CD8+ T cells", "CD4+ cells")])
def test_t_cells_do_not_take_the_label_of_the_other_kind(marrow, missing, other):
    protein, rna = marrow
    rna = rna[rna.obs["cellType_broad"] != missing].copy()
    scm.tl.align(protein, rna)
    scm.tl.transfer_labels(rna, protein, "cellType_broad")
    types, given = protein.obs["cellType_broad"], protein.obs["cellType_broad_transferred"]
    assert given[types == missing].isna().mean() > 0.75
    assert np.mean(given[types == other] == other) > 0.75


def test_a_missing_population_that_is_half_of_the_other_side(data_dir, blood):
    cytof = ad.read_h5ad(data_dir / "himc_plate3.h5ad")[::8]
    scm.tl.align(cytof[cytof.obs["cell_type"].str.match("CD8-|B-|Mono|Non-B cells_NK")].copy(), blood)
    assert np.mean(blood.obs.query("cell_type == 'CD4+ T cells'")["magan_support"] < 0.3) > 0.7


def test_cd8_t_cells_keep_their_label_where_the_other_side_has_few(data_dir, blood):
    cytof = ad.read_h5ad(data_dir / "himc_plate3.h5ad")[::8]
    cytof = cytof[~cytof.obs["cell_type"].str.startswith("CD4") | (np.arange(cytof.n_obs) % 5 == 0)].copy()
    blood = blood[(blood.obs["cell_type"] != "CD8+ T cells") | (np.arange(blood.n_obs) % 5 == 0)].copy()
    scm.tl.align(cytof, blood)
    scm.tl.transfer_labels(blood, cytof, "cell_type")
    given = cytof.obs["cell_type_transferred"][cytof.obs["cell_type"].str.startswith("CD8-")]
    assert given.value_counts().idxmax() == "CD8+ T cells"


def test_two_whole_transcriptomes_keep_cd4_and_cd8_t_cells_apart(data_dir, blood):
    other = ad.read_h5ad(data_dir / "zheng_rna.h5ad")
    other = other[other.obs["celltype"] != "CD34+"].copy()
    other.obs["kind"] = other.obs["celltype"].str[:3]
    scm.tl.align(blood, other)
    scm.tl.transfer_labels(other, blood, "kind")
    for kind in ("CD4", "CD8"):
        assert np.mean(blood.obs["kind_transferred"][blood.obs["cell_type"] == f"{kind}+ T cells"] == kind) > 0.8


@pytest.mark.filterwarnings("ignore:Only 1 link")
def test_the_population_that_one_link_marks_keeps_its_label(data_dir, blood):
    cytof = ad.read_h5ad(data_dir / "himc_plate3.h5ad")[::20].copy()
    scm.tl.align(cytof, blood, ["CD19"])
    scm.tl.transfer_labels(blood, cytof, "cell_type")
    assert np.mean(cytof.obs["cell_type_transferred"][cytof.obs["cell_type"].str.startswith("B-")] == "B cells") > 0.9
    assert cytof.obs["cell_type_probability"].max() <= 0.5


@pytest.mark.filterwarnings("ignore:This alignment is no better")
def test_forty_mixed_cells_are_not_taken_for_a_sorted_population(data_dir, blood):
    cytof, few = ad.read_h5ad(data_dir / "himc_plate3.h5ad")[::20].copy(), blood[::30].copy()
    scm.tl.align(cytof, few)
    scm.tl.transfer_labels(few, cytof, "cell_type")
    assert np.mean(cytof.obs["cell_type_transferred"][cytof.obs["cell_type"].str.startswith("B-")] == "B cells") > 0.9


def test_sorted_rna_is_matched_with_its_own_kind(marrow, use):
    protein, rna = marrow
    monocytes = rna[rna.obs["cellType_broad"] == "Monocytes"].copy()
    scm.tl.align(protein, monocytes)
    assert use.accuracy(protein, monocytes, "cellType_broad") > 0.8
    assert protein.obs.query("cellType_broad == 'NK cells'")["magan_confidence"].median() < 0.1


def test_the_papers_recipe_does_not_collapse_on_ten_pairs(data_dir):
    protein, rna = (ad.read_h5ad(data_dir / f"triana_{kind}.h5ad")[::10].copy() for kind in ("protein", "rna"))
    scm.tl.align(protein, rna, [], pairs=[(x, x) for x in rna.obs_names[::97]], recipe="paper", max_steps=100)
    reconstruction = protein.uns["magan"]["history"]["reconstruction"]
    assert reconstruction[-5:].mean() < 0.75 * reconstruction[:5].mean()


@pytest.mark.parametrize("marker", ["CD45RA", "CD4"])
def test_a_marker_that_dropped_out_of_one_run_is_restored(data_dir, marker):
    first, second = (ad.read_h5ad(data_dir / f"himc_plate{plate}.h5ad")[::40].copy() for plate in (3, 4))
    column = np.flatnonzero(second.var_names.str.endswith(marker))[0]
    measured = second.X.copy()
    second.X[:, column] = np.arcsinh(np.random.default_rng(0).poisson(0.5, second.n_obs) / 5)
    scm.tl.align(first, second)
    r = np.array([np.corrcoef(x, y)[0, 1] for x, y in zip(second.layers["magan"].T, measured.T, strict=True)])
    assert r[column] > 0.7
    assert np.median(r) > 0.95
    assert np.mean(np.r_[first.obs["magan_support"], second.obs["magan_support"]] < 0.8) < 0.05
