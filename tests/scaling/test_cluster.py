"""Dask-backed objects on a real cluster: two worker processes on loopback."""

import os
import tracemalloc

import anndata as ad
import dask
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import zarr
from distributed import Client, LocalCluster

import scmanifold as scm
from scmanifold._adata.matrix import BLOCK_ENTRIES, map_rows

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore:Writing zarr v2", "ignore:.*autosharding", "ignore:Consolidated metadata"
)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        dask.config.set({"temporary-directory": str(tmp_path_factory.mktemp("dask"))}),
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            memory_limit=None,  # a limit counts the mapped libraries too, and can pause a worker for good
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def fitted():
    panel, rna = scm.datasets.simulate(600, 600)
    scm.tl.align(panel, rna, max_steps=20)
    scm.tl.denoise(rna, max_steps=0)
    scm.tl.denoise(panel, max_steps=0)
    return panel, rna


def streamed(array, path):
    assert isinstance(array, da.Array)
    array.to_zarr(str(path))
    return zarr.open(path)


def test_sparse_chunks_from_a_file_give_the_values_of_memory(client, fitted, tmp_path):
    panel, rna = fitted
    ad.AnnData(rna.X).write_zarr(tmp_path / "counts")
    counts = ad.experimental.read_elem_lazy(zarr.open(tmp_path / "counts")["X"], chunks=(200, rna.n_vars))
    denoised, projected = (ad.AnnData(counts, rna.obs[[]], rna.var[[]]) for _ in range(2))
    scm.tl.denoise(denoised, max_steps=0)
    scm.tl.project(projected, rna)
    for name, found, expected in [
        ("denoised", denoised.layers["mfcgan"], rna.layers["mfcgan"]),
        ("projected", projected.layers["mfcgan"], rna.layers["mfcgan"]),
        ("translated", scm.tl.translate(projected, reference=panel).X, rna.obsm["magan_translated"]),
    ]:
        np.testing.assert_allclose(streamed(found, tmp_path / name)[:], expected, rtol=1e-3, atol=1e-3, err_msg=name)


def test_workers_hold_a_small_part_of_large_data(client, fitted, tmp_path):
    """Wide cells, of which the model reads twelve features, make 2.2 GB quickly."""
    panel, n_chunks, width = fitted[0], 46, 20_000

    def read_chunk(values):
        return np.pad(values, ((0, 0), (0, width - values.shape[1])), constant_values=1)

    cells = da.from_array(np.tile(panel.X, (n_chunks, 1)), chunks=(panel.n_obs, -1))
    values = cells.map_blocks(read_chunk, chunks=(panel.n_obs, width), dtype=np.float32)
    wide = ad.AnnData(values, var=pd.DataFrame(index=[*panel.var_names, *map(str, range(panel.n_vars, width))]))
    workers = set(client.nthreads())
    client.run(tracemalloc.start)
    scm.tl.project(wide, panel)
    stored = streamed(wide.layers["mfcgan"], tmp_path / "layer")
    peaks = [peak for _, peak in client.run(tracemalloc.get_traced_memory).values()]
    client.run(tracemalloc.stop)
    assert min(values.nbytes, stored.nbytes) > 2e9
    assert set(client.nthreads()) == workers  # a restarted one would have lost its peak
    assert values.nbytes / n_chunks < max(peaks) < values.nbytes / 3
    np.testing.assert_allclose(stored[-panel.n_obs :], read_chunk(panel.layers["mfcgan"]), atol=1e-3)


def test_a_worker_lost_half_way(client, fitted, tmp_path):
    panel, armed, lost = fitted[0], tmp_path / "armed", tmp_path / "lost"

    def read_chunk(values, block_id=None):
        if block_id[0] == 5 and armed.exists():
            armed.rename(lost)
            os._exit(1)
        return values

    values = da.from_array(panel.X, chunks=(60, -1)).map_blocks(read_chunk, meta=panel.X[:0])
    cells = ad.AnnData(values, var=panel.var[[]])
    scm.tl.project(cells, panel)
    workers = set(client.nthreads())
    armed.touch()
    stored = streamed(cells.layers["mfcgan"], tmp_path / "layer")
    assert lost.exists()
    assert len(workers - set(client.nthreads())) == 1
    np.testing.assert_allclose(stored[:], panel.layers["mfcgan"], atol=1e-3)


@pytest.mark.parametrize("container", [sp.csr_matrix, sp.csr_array, sp.csc_matrix])
def test_tall_sparse_chunks_are_cut_before_they_become_dense(container):
    matrix = sp.eye(20_000, dtype=np.float32, format="csr")
    lazy = da.from_array(container(matrix), chunks=(10_000, 10_000), asarray=False)
    result = map_rows(lazy, lambda block: block.toarray(), 20_000, lazy=True)
    assert np.prod(result.chunksize) <= BLOCK_ENTRIES
    np.testing.assert_array_equal(result[9998:10_002].compute(scheduler="sync"), matrix[9998:10_002].toarray())
