from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData

import scmanifold as scm


def _dense(adata, layer=None):
    values = adata.X if layer is None else adata.layers[layer]
    return values.toarray() if sp.issparse(values) else np.asarray(values)


def _accuracy(source, target, key="cell_type", **options):
    scm.tl.transfer_labels(source, target, key, **options)
    return np.mean(target.obs[f"{key}_transferred"].astype(object) == target.obs[key].astype(object))


def _mean_r(x, y):
    return np.mean([np.corrcoef(a, b)[0, 1] for a, b in zip(np.asarray(x).T, np.asarray(y).T, strict=True)])


def _log_normalised(adata):
    counts = _dense(adata)
    values = np.log1p(counts * np.median(counts.sum(1)) / counts.sum(1, keepdims=True))
    return AnnData(sp.csr_matrix(values), adata.obs.copy(), adata.var.copy())


def _assert_same(adata, before):
    np.testing.assert_array_equal(_dense(adata), _dense(before))
    pd.testing.assert_frame_equal(adata.obs, before.obs)
    pd.testing.assert_frame_equal(adata.var, before.var)
    for slot in ("obsm", "layers", "uns"):
        assert set(getattr(adata, slot)) == set(getattr(before, slot))
    for key in before.obsm:
        np.testing.assert_array_equal(adata.obsm[key], before.obsm[key])


@pytest.fixture(scope="session")
def use():
    return SimpleNamespace(
        dense=_dense, accuracy=_accuracy, mean_r=_mean_r, log_normalised=_log_normalised, assert_same=_assert_same
    )


@pytest.fixture(scope="session")
def paired():
    """1,500 cells seen both ways. Read-only: the first 500 are side A's, the next 500 side B's, and the rest new."""
    return scm.datasets.simulate(1500, 150, rare_share=0.06, truth=True)


def _bare(adata, rows):
    part = adata[rows].copy()
    del part.layers["truth"]
    return part


@pytest.fixture
def panel(paired):
    return _bare(paired[0], slice(500))


@pytest.fixture
def rna(paired):
    return _bare(paired[1], slice(500, 1000))


@pytest.fixture
def other_panel(paired):
    """The cells of `rna`."""
    return _bare(paired[0], slice(500, 1000))


@pytest.fixture
def new_panel(paired):
    return _bare(paired[0], slice(1000, None))


@pytest.fixture
def new_rna(paired):
    return _bare(paired[1], slice(1000, None))


@pytest.fixture(scope="session")
def _aligned(paired):
    objects = _bare(paired[0], slice(500)), _bare(paired[1], slice(500, 1000))
    scm.tl.align(*objects)
    return objects


@pytest.fixture
def aligned(_aligned):
    """`panel` and `rna` after a default fit."""
    return _aligned[0].copy(), _aligned[1].copy()
