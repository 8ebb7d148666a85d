import os
import warnings
from pathlib import Path

import anndata as ad
import hypothesis
import matplotlib
import numpy as np
import pytest
import scipy.sparse as sp

matplotlib.use("Agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    if not os.environ.get("SCMANIFOLD_DATA"):
        pytest.skip("SCMANIFOLD_DATA is not set")
    return Path(os.environ["SCMANIFOLD_DATA"])


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(params=["h5ad", "zarr"])
def reload(request, tmp_path_factory):
    """Save an object and read it back."""

    def saved_and_read(adata):
        path = tmp_path_factory.mktemp("saved") / f"cells.{request.param}"
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Writing zarr v2")
            getattr(adata.copy(), f"write_{request.param}")(path)
        return getattr(ad, f"read_{request.param}")(path)

    return saved_and_read


@pytest.fixture(params=["dense", "float64", "csr_matrix", "csc_matrix", "csr_array", "backed", "backed_sparse", "dask"])
def contain(request, tmp_path_factory):
    """A copy of an object with X in one of the containers that users bring."""

    def contained(adata):
        import dask.array as da

        kind, adata = request.param, adata.copy()
        values = adata.X.toarray() if sp.issparse(adata.X) else adata.X
        converters = {
            "float64": lambda x: x.astype(np.float64),
            "backed_sparse": sp.csr_matrix,
            "dask": lambda x: da.from_array(x, chunks=(len(x) // 3 + 1, x.shape[1] // 2 + 1)),
        }
        adata = ad.AnnData(
            converters.get(kind, getattr(sp, kind, np.asarray))(values), adata.obs, adata.var, uns=adata.uns
        )
        if not kind.startswith("backed"):
            return adata
        path = tmp_path_factory.mktemp("backed") / "cells.h5ad"
        adata.write_h5ad(path)
        return ad.read_h5ad(path, backed="r")

    return contained
