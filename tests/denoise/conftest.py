from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from anndata import AnnData

import scmanifold as scm


def _ring(turns):
    return np.column_stack([np.cos(2 * np.pi * turns), np.sin(2 * np.pi * turns)])


def _noisy(clean, sigma, seed=0):
    noise = np.random.default_rng(seed + 100).normal(0, sigma, clean.shape)
    return AnnData((clean + noise).astype(np.float32), layers={"truth": clean})


def _log_normalised(adata, total=1000):
    counts = sp.csr_matrix(adata.X)
    values = sp.csr_matrix(counts.multiply(total / counts.sum(1).A), dtype=np.float32).log1p()
    return AnnData(values, adata.obs.copy(), adata.var.copy())


@pytest.fixture(scope="session")
def make():
    return SimpleNamespace(ring=_ring, noisy=_noisy, log_normalised=_log_normalised)


@pytest.fixture(scope="session")
def _simulated():
    return scm.datasets.simulate(600, 200, truth=True)


@pytest.fixture(scope="session")
def _fitted(_simulated):
    objects = [adata.copy() for adata in _simulated]
    for adata in objects:
        scm.tl.denoise(adata)
    return objects


@pytest.fixture
def panel(_simulated):
    return _simulated[0].copy()


@pytest.fixture
def rna(_simulated):
    return _simulated[1].copy()


@pytest.fixture(params=[0, 1], ids=["panel", "rna"])
def fitted(request, _fitted):
    return _fitted[request.param].copy()


@pytest.fixture(scope="session")
def _circle():
    adata = _noisy(_ring(np.random.default_rng(0).random(3000)), 0.01)
    scm.tl.denoise(adata)
    return adata


@pytest.fixture
def circle(_circle):
    return _circle.copy()
