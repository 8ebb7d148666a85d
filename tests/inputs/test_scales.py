"""What each kind of measurement is read as, raw and after the transforms that users apply."""

import anndata as ad
import flowio
import numpy as np
import pandas as pd
import pytest
import readfcs
import scanpy as sc
import scipy.sparse as sp

import scmanifold as scm
from scmanifold._adata.cells import read_cells
from scmanifold._geometry.arrays import dense

FILES = {
    "fcs/cytonorm_control.fcs": "ion_counts",
    "fcs/helios_treg.fcs": "ion_counts",
    "fcs/facscalibur.fcs": "transformed",
    "shaham.h5ad": "ion_counts",
    "himc_plate3.h5ad": "transformed",
    "setty_thymus.h5ad": "transformed",
    "paul_facs.h5ad": "fluorescence",
    "reap_protein.h5ad": "antibody_counts",
    "triana_protein.h5ad": "antibody_counts",
    "wang_protein.h5ad": "antibody_counts",
    "triana_rna.h5ad": "counts",
    "paul_rna.h5ad": "counts",
}


def z_scores(x):
    return (x - x.mean(0)) / (x.std(0) + 1e-9)


def log_ratios(x):
    return np.log1p(x) - np.log1p(x).mean(1, keepdims=True)


def per_million(x):
    return 1e6 * x / np.maximum(x.sum(1, keepdims=True), 1)


TRANSFORMS = [
    lambda x: np.arcsinh(x / 5),
    lambda x: np.log1p(per_million(x) / 100),
    lambda x: np.log2(1 + per_million(x)),
    lambda x: z_scores(np.log1p(x)),
    lambda x: x - x.mean(0),
    log_ratios,
    z_scores,
]


def scale_of(values, var):
    var = var if isinstance(var, pd.DataFrame) else pd.DataFrame(index=var)
    return read_cells(ad.AnnData(values, var=var)).units.scale


def read(path):
    adata = readfcs.read(str(path)) if path.suffix == ".fcs" else ad.read_h5ad(path)
    values = dense(adata.X[:: max(1, adata.n_obs // 400)]).astype(np.float32)
    return values[np.isfinite(values).all(1)], adata.var


@pytest.fixture(scope="module")
def simulated():
    return scm.datasets.simulate(500, 100)


@pytest.mark.filterwarnings("ignore:::readfcs", "ignore:::flowio", "ignore:Transforming to str index")
@pytest.mark.parametrize(("file", "scale"), FILES.items())
def test_public_files_raw_and_transformed(data_dir, file, scale):
    values, var = read(data_dir / file)
    assert scale_of(values, var) == scale
    assert {scale_of(transform(np.maximum(values, 0)), var) for transform in TRANSFORMS} == {"transformed"}
    if scale == "counts" or file.startswith(("triana", "wang")):
        assert scale_of(per_million(values), var) == scale


@pytest.mark.parametrize("file", ["himc_plate4.h5ad", "setty_thymus.h5ad"])
def test_rounded_ion_counts_with_plain_names(data_dir, file):
    values, var = read(data_dir / file)
    counts = np.rint(5 * np.sinh(values))
    with pytest.warns(UserWarning, match="scale='ion_counts'; pass that, or scale='antibody_counts'"):
        assert scale_of(counts, var) == "ion_counts"
    assert scale_of(np.column_stack([counts, counts[:, 0]]), [*var.index, "Event_length"]) == "ion_counts"


def test_shallow_antibody_counts_need_their_tags_to_be_certain(data_dir):
    values, var = read(data_dir / "reap_protein.h5ad")
    plain = [f"{name.rsplit('_', 1)[0]}|{i}" for i, name in enumerate(var.index)]
    with pytest.warns(UserWarning, match="scale='antibody_counts'; pass that, or scale='ion_counts'"):
        assert scale_of(values, plain) == "antibody_counts"
    assert scale_of(values, pd.DataFrame({"feature_types": "Antibody Capture"}, plain)) == "antibody_counts"


def test_two_flow_channels_clipped_at_zero(data_dir):
    values, var = read(data_dir / "paul_facs.h5ad")
    assert scale_of(np.maximum(values, 0), var) == "fluorescence"


def test_channel_numbers_without_their_header_are_ambiguous(simulated):
    panel = simulated[0]
    with pytest.warns(UserWarning, match="scale='transformed'; pass that, or scale='fluorescence'"):
        assert scale_of(np.rint(1023 * panel.X / panel.X.max()), panel.var) == "transformed"


def test_counts_that_end_at_255_by_chance(simulated):
    rng = np.random.default_rng(0)
    counts = rng.poisson(5 * rng.lognormal(0, 0.7, (500, 1)) * rng.lognormal(0, 0.3, (500, 12))).clip(0, 200)
    counts[0, 0] = 255
    assert scale_of(counts, simulated[0].var) == "antibody_counts"


@pytest.mark.parametrize("n_markers", [1, 2, 3, 12])
def test_small_z_scored_panels(simulated, n_markers):
    panel = simulated[0][:, :n_markers]
    assert scale_of(z_scores(np.sinh(np.asarray(panel.X))), list(panel.var_names)) == "transformed"


def test_a_table_of_other_measurements_is_left_alone():
    table = np.random.default_rng(0).gamma(2, 1, (300, 6)) * [1, 5, 20, 3, 1, 2] + [70, 100, 300, 20, 0, 50]
    assert scale_of(table, list("abcdef")) == "transformed"


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
def test_counts_are_transformed_as_scanpy_does(simulated, container):
    rna = ad.AnnData(container(simulated[1].X.toarray()), var=simulated[1].var)
    found = dense(read_cells(rna).values(slice(None)))
    sc.pp.normalize_total(rna)
    np.testing.assert_allclose(found, np.log1p(dense(rna.X)), rtol=1e-5)


@pytest.mark.parametrize(
    ("scale", "transform"),
    [
        ("antibody_counts", log_ratios),
        ("ion_counts", lambda x: np.arcsinh(x / 5)),
        ("fluorescence", lambda x: np.arcsinh(x / 150)),
        ("counts", lambda x: np.log1p(x * np.median(x.sum(1)) / x.sum(1, keepdims=True))),
    ],
)
def test_each_transform_and_its_inverse(simulated, scale, transform):
    raw = np.rint(20 * np.sinh(simulated[0].X))
    units = read_cells(ad.AnnData(raw), scale=scale).units
    np.testing.assert_allclose(units.forward(raw), transform(raw), atol=1e-5)
    np.testing.assert_allclose(units.inverse(units.forward(raw), units.sizes(raw)), raw, rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore:Transforming to str index")
@pytest.mark.parametrize("keyword", ["SPILLOVER", "SPILL"])
def test_a_flow_file_with_a_spillover_matrix(keyword, tmp_path):
    panel = scm.datasets.simulate(300, 12)[0][:, 2:5]
    with open(tmp_path / "flow.fcs", "wb") as file:
        events, matrix = 150 * np.sinh(panel.X).ravel(), "3,FL1,FL2,FL3,1,0.1,0,0.1,1,0,0,0,1"
        flowio.create_fcs(file, events, ["FL1", "FL2", "FL3"], list(panel.var_names), {keyword: matrix})
    with pytest.warns(UserWarning, match="spillover matrix.*neither compensates nor gates.*pytometry") as caught:
        scm.tl.denoise(readfcs.read(tmp_path / "flow.fcs"))
    assert [warning.filename for warning in caught if "spillover" in str(warning.message)] == [__file__]
