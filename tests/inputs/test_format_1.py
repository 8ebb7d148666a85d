"""Models saved in format version 1 still give the results that were saved with them."""

import lzma
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import scmanifold as scm


@pytest.fixture(scope="module")
def from_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "panel.h5ad"
    path.write_bytes(lzma.decompress(Path(__file__).with_name("format_1.h5ad.xz").read_bytes()))
    return ad.read_h5ad(path)


@pytest.fixture
def saved(from_file):
    return from_file.copy()


@pytest.fixture
def new(saved):
    """The saved cells without their results, and with their features reversed."""
    return ad.AnnData(saved.X[:, ::-1].copy(), var=saved.var[[]][::-1])


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-3)


def test_the_manifold(saved, new):
    scm.tl.project(new, saved)
    assert_close(new.layers["mfcgan"][:, ::-1], saved.layers["mfcgan"])
    assert_close(new.obsm["X_mfcgan"], saved.obsm["X_mfcgan"])


def test_both_sides_of_the_alignment(saved, new):
    rna = saved.uns["rna"]
    new_rna = ad.AnnData(rna["counts"], var=pd.DataFrame(index=rna["genes"]))
    for cells, expected in [(new, saved.obsm), (new_rna, rna)]:
        translated = scm.tl.translate(cells, reference=saved)
        assert_close(translated.X, expected["magan_translated"])
        assert_close(translated.obsm["X_magan"], expected["X_magan"])


def change_a_number(entry):
    part = entry["model"].get("a") or entry["model"]["reading"]
    part["units"]["median_size"] += 1


@pytest.mark.parametrize("key", ["magan", "mfcgan"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda entry: entry.update(format_version=2), "format version 2.*Upgrade scmanifold"),
        (lambda entry: entry.update(format_version=np.ones(2)), "damaged"),
        (lambda entry: entry.pop("model"), "damaged"),
        (lambda entry: entry["model"].popitem(), "damaged"),
        (change_a_number, "damaged"),
    ],
)
def test_a_newer_or_damaged_model(saved, new, key, spoil, message):
    spoil(saved.uns[key])
    with pytest.raises(ValueError, match=message):
        (scm.tl.translate if key == "magan" else scm.tl.project)(new, reference=saved)
    assert not new.uns
