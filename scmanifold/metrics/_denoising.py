"""Scoring denoising on molecules that it did not see."""

from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData

from .._adata.cells import read_cells
from .._geometry.arrays import row_sums, with_data
from .._geometry.sketch import uniform_rows
from ..tl._denoise import MIN_CELLS, denoise
from ..tl._fitted import Reading

MAX_CELLS = 10_000
AVERAGE_SHARE = 0.01  # mixed into each prediction, so that a molecule of an unseen gene has a finite cost


def held_out_molecules(
    adata: AnnData,
    *,
    share: float = 0.1,
    layer: str | None = None,
    rng: int | np.random.Generator | None = 0,
    **options: Any,
) -> pd.Series:
    """Hide some molecules, denoise the rest, and score how well each cell's hidden molecules are predicted.

    This is molecular cross-validation (Batson, Royer and Webber 2019), on at most 10,000 cells.

    Parameters
    ----------
    adata
        Raw or log-normalised counts. It is not changed.
    share
        The share of molecules to hide.
    layer
        The layer to use in place of `X`.
    rng
        A seed or a generator.
    options
        Passed to :func:`~scmanifold.tl.denoise`, such as `batch_key` or `n_dims`.

    Returns
    -------
    Bits gained per hidden molecule over predicting the average cell, for the `"denoised"` and the `"raw"` counts.
    Denoising helps if the first is above both zero and the second.

    Examples
    --------
    >>> import scmanifold as scm
    >>> _, rna = scm.datasets.simulate(1000)
    >>> bits = scm.metrics.held_out_molecules(rna)
    >>> bool(bits["denoised"] > max(bits["raw"], 0))
    True
    """
    if not 0 < share < 1:
        raise ValueError(f"share must be between 0 and 1, not {share!r}.")
    if fixed := sorted({"use_rep", "write_layer", "key_added"} & set(options)):
        raise TypeError(f"{fixed} cannot be set here: the score needs a layer fitted on the visible molecules alone.")
    cells = read_cells(adata, layer=layer, scale=options.pop("scale", "auto"), min_cells=MIN_CELLS)
    rng = np.random.default_rng(rng)
    rows = cells.real[uniform_rows(len(cells.real), MAX_CELLS, rng)]
    measured = Reading.of(cells)(cells.raw(rows))
    counts = sp.csr_matrix(measured.values)
    if measured.depths is None or np.mean(np.abs(counts.data - np.rint(counts.data)) > 0.05) > 0.1:
        raise ValueError(f"{cells.label} holds no molecule counts, raw or log-normalised. Name them with `layer`.")
    whole = np.rint(counts.data).astype(np.int64)
    n_hidden = rng.binomial(whole, share)
    visible, hidden = (with_data(counts, x.astype(np.float32)) for x in (whole - n_hidden, n_hidden))

    training = AnnData(visible, pd.DataFrame(adata.obs.iloc[rows]).set_axis(rows.astype(str)))
    denoise(training, scale="counts", rng=rng, **options)
    average = row_sums(visible.T) / visible.sum()
    predictions = {"denoised": training.layers["mfcgan"], "raw": visible}
    return pd.Series({name: _bits(values, hidden, average) for name, values in predictions.items()}, name="bits")


def _bits(predicted: Any, hidden: sp.csr_matrix, average: np.ndarray) -> float:
    found = hidden.tocoo()
    scored = (found.data > 0) & (average[found.col] > 0)
    rows, genes, numbers = found.row[scored], found.col[scored], found.data[scored]
    shares = np.asarray(predicted[rows, genes]).ravel() / np.maximum(row_sums(predicted), 1e-12)[rows]
    return float(np.average(np.log2((1 - AVERAGE_SHARE) * shares / average[genes] + AVERAGE_SHARE), weights=numbers))
