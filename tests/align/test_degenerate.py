"""Whatever the numbers, the results are finite."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st

import scmanifold as scm
from scmanifold._magan.reading import fit_decoder

KINDS = {
    "counts": lambda rng, n, width: rng.poisson(2, (n, width)),
    "booleans": lambda rng, n, width: rng.random((n, width)) < 0.5,
    "two distinct cells": lambda rng, n, width: rng.normal(size=(2, width))[np.arange(n) % 2],
    "rank one": lambda rng, n, width: rng.normal(size=(n, 1)) @ rng.normal(size=(1, width)),
    "minute": lambda rng, n, width: rng.normal(size=(n, width)) * 1e-9,
    "nearly empty": lambda rng, n, width: sp.eye(n, width, format="csr"),
}
OPTIONS = [{}, {"shared": [], "pairs": [("0", "1")]}, {"labels_key": "group"}, {"batch_key": "group"}]


@st.composite
def tables(draw):
    n_cells, width = draw(st.sampled_from([20, 21, 70])), draw(st.sampled_from([1, 2, 30, 600]))
    values = KINDS[draw(st.sampled_from(sorted(KINDS)))](np.random.default_rng(0), n_cells, width)
    groups = np.arange(n_cells) % draw(st.sampled_from([1, 3, n_cells]))
    return AnnData(values, {"group": groups}, pd.DataFrame(index=[f"f{i}" for i in range(width)]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=30)
@given(tables(), tables(), st.sampled_from(OPTIONS))
def test_results_are_finite(a, b, options):
    scm.tl.align(a, b, max_steps=2, **options)
    scm.tl.transfer_labels(a, b, "group")
    assert b.obs[["magan_confidence", "group_probability"]].stack().between(0, 1).sum() == 2 * b.n_obs
    for values in (*a.obsm.values(), *b.obsm.values(), b.layers.get("magan", 0), scm.tl.combine(a, b).X):
        assert np.isfinite(values).all()


def test_constant_inputs_decode_to_the_mean():
    inputs = np.zeros((4, 2), np.float32)
    decoder = fit_decoder(inputs, np.arange(4, dtype=np.float32)[:, None], np.ones(4))
    np.testing.assert_allclose(decoder(inputs, slice(None)), 1.5)
