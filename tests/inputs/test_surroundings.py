"""Results depend on the values and the seed, not on the process, torch's modes or the form of an array."""

import contextlib
import os
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import anndata as ad
import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import torch
import xarray as xr

import scmanifold as scm

SCRIPT = Path(__file__).with_name("three_tools.py")
three_tools = runpy.run_path(str(SCRIPT))
run_all, simulated = three_tools["run_all"], three_tools["simulated"]


@pytest.fixture(scope="module")
def expected():
    return run_all(*simulated())


def assert_same(found, expected, tolerance=0):
    for key in expected:
        np.testing.assert_allclose(found[key], expected[key], tolerance, tolerance, equal_nan=False, err_msg=key)


def test_the_same_seed_in_a_new_process(expected, tmp_path):
    environment = os.environ | {"PYTHONHASHSEED": "1", "OMP_NUM_THREADS": str(torch.get_num_threads())}
    subprocess.run([sys.executable, SCRIPT, tmp_path / "results.npz"], env=environment, check=True)
    with np.load(tmp_path / "results.npz") as found:
        assert_same(found, expected)


def test_global_state_is_left_alone(expected):
    def state():
        numpy_state = np.random.get_state()  # noqa: NPY002
        return numpy_state[1].tolist(), numpy_state[2], torch.get_rng_state().tolist(), torch.get_num_threads()

    torch.manual_seed(123)
    before = state()
    assert_same(run_all(*simulated()), expected)
    assert state() == before


@contextlib.contextmanager
def float64_default():
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("mode", [float64_default, torch.no_grad, torch.inference_mode])
def test_torch_modes_change_nothing(expected, mode):
    with mode():
        assert_same(run_all(*simulated()), expected)


def test_half_precision_is_refused():
    with torch.autocast("cpu"), pytest.raises(RuntimeError, match=r"outside `torch\.autocast`"):
        scm.tl.denoise(simulated()[0], device="cpu")


def read_only(values):
    values.flags.writeable = False
    return values


def with_stored_zeros(values):
    matrix = sp.csr_matrix(values + 1)
    matrix.data[:] = values.ravel()
    return matrix


@pytest.mark.parametrize(
    "convert", [read_only, np.asmatrix, np.ma.masked_array, with_stored_zeros, lambda x: x.astype(">f4", order="F")]
)
def test_unusual_arrays(expected, convert):
    with warnings.catch_warnings(action="ignore"):  # NumPy and anndata advise against some
        objects = [ad.AnnData(convert(sp.csr_matrix(x.X).toarray()), x.obs, x.var) for x in simulated()]
    assert_same(run_all(*objects), expected)


def test_masked_values_are_missing_values():
    panel = simulated()[0]
    panel.X = np.ma.masked_array(panel.X)
    panel.X[3, 0] = np.ma.masked
    with pytest.raises(ValueError, match=r"NaN.*1 cells \('cell3'\)"):
        scm.tl.denoise(panel)


def test_nullable_text(expected):
    objects = simulated()
    for adata in objects:
        adata.obs.index, adata.var.index = adata.obs.index.astype("string"), adata.var.index.astype("string")
        adata.obs["cell_type"] = adata.obs["cell_type"].astype("string")
    assert_same(run_all(*objects), expected, 1e-6)


@pytest.mark.filterwarnings("ignore:Writing zarr v2", "ignore:.*autosharding", "ignore:Consolidated metadata")
def test_objects_opened_with_read_lazy(expected, tmp_path):
    for name, adata in zip("ab", simulated(), strict=True):
        adata.write_zarr(tmp_path / name)
    panel, rna = (ad.experimental.read_lazy(tmp_path / name) for name in "ab")
    found = run_all(panel, rna)
    assert hasattr(rna.layers["mfcgan"], "compute")
    assert_same(found, expected, 1e-4)


@pytest.mark.filterwarnings("ignore:.*autosharding", "ignore:Consolidated metadata")
def test_every_entry_of_a_lazy_object_reaches_the_results(tmp_path, reload):
    panel, rna = simulated()
    rna.obsm["protein"], rna.obsm["X_umap"], rna.raw = panel.to_df(), panel.X[:, :2].copy(), rna.copy()
    rna.varm["PCs"], rna.varm["table"], rna.uns["table"] = np.ones((60, 3)), rna.var.assign(n=1)[["n"]], panel.to_df()
    rna.write_zarr(tmp_path / "rna")
    lazy = ad.experimental.read_lazy(tmp_path / "rna")
    found, expected = (reload(scm.tl.sugar(adata, n_cells=20)) for adata in (lazy, rna))
    for slot in ("obsm", "varm"):
        for key, values in getattr(expected, slot).items():
            np.testing.assert_array_equal(getattr(found, slot)[key], values)
    np.testing.assert_array_equal(found.uns["table"], panel.X)
    assert list(found.raw.var_names) == list(rna.var_names)
    for adata in (lazy, rna):
        scm.tl.denoise(adata, use_rep="protein", max_steps=0)
    np.testing.assert_array_equal(lazy.obsm["X_mfcgan"], rna.obsm["X_mfcgan"])
    np.testing.assert_array_equal(scm.tl.denoised(lazy, "CD4").obsm["X_umap"], rna.obsm["X_umap"])
    with pytest.warns(ad.ImplicitModificationWarning, match="parent gets nothing"):
        scm.tl.denoise(ad.experimental.read_lazy(tmp_path / "rna")[:100], max_steps=0)


def test_an_xarray(expected):
    panel, rna = simulated()
    panel.X = xr.DataArray(panel.X)
    np.testing.assert_array_equal(scm.tl.sugar(panel).X, scm.tl.sugar(simulated()[0]).X)
    assert_same(run_all(panel, rna), expected)


def test_the_edges_of_dask_chunks_change_no_fit():
    panel, rna = scm.datasets.simulate(2001, 60)
    lazy = ad.AnnData(da.from_array(panel.X, (333, -1)), var=panel.var)
    for adata in (panel, lazy):
        scm.tl.align(adata, rna, max_steps=10)
    np.testing.assert_allclose(lazy.obsm["X_magan"], panel.obsm["X_magan"], atol=1e-6)


def test_numbers_for_names_and_text_for_values_are_refused_early():
    panel, _ = simulated()
    panel.layers["notes"] = np.full(panel.shape, "x", object)
    with pytest.raises(TypeError, match=r"layers\['notes'\] holds object"):
        scm.tl.sugar(panel)
    with ad.settings.override(restrict_index_types=False):
        panel.obs.index = range(300)
        with pytest.raises(TypeError, match="numbers for cell names"):
            scm.tl.sugar(panel)


def test_sugar_does_not_depend_on_the_order_of_cells_or_features():
    panel = scm.datasets.simulate(1500, 12)[0]
    rng = np.random.default_rng(0)
    shuffled = panel[rng.permutation(panel.n_obs), rng.permutation(panel.n_vars)].copy()
    shares = [scm.tl.sugar(x).obs["cell_type"].value_counts(normalize=True, sort=False) for x in (panel, shuffled)]
    assert panel.obs["sugar_density"].corr(shuffled.obs["sugar_density"]) > 0.99
    np.testing.assert_allclose(*shares, atol=0.015)
