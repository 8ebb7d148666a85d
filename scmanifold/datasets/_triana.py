"""Triana et al. 2021: protein and RNA of the same bone-marrow cells."""

import os
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ._download import fetch

URL = (
    "https://raw.githubusercontent.com/HsiaoChiLiao/EXTruvIIInb/"
    "eaeb835ce2420fd58e97a7019769c3e9cf898894/data/triana_data.rda"
)
SHA256 = "cf7f34f2cec98cdde536265d2ad49dc43e794bb14266d1fdd8b3ca41c66c0a37"


def triana2021(*, folder: str | os.PathLike[str] | None = None) -> tuple[ad.AnnData, ad.AnnData]:
    """Human bone marrow by Abseq: 97 antibodies and 422 genes in the same 9,663 cells (Triana et al. 2021).

    The cells are a random draw from the study's 49,057, made by the author of the EXTruvIIInb package. The first call
    downloads 2 MB. Reading it needs an optional package: ``pip install rdata``.

    Parameters
    ----------
    folder
        Where ``triana_data.rda`` is, or is downloaded to. By default it is taken from the folder named by the
        environment variable ``SCMANIFOLD_DATA`` if it is there, and otherwise kept in the user's cache.

    Returns
    -------
    protein, rna
        Raw counts, with the same cells in the same order. ``obs`` has the authors' cell types in ``cellType_broad``
        and ``cellType_refined``, the donor in ``sample_batch`` and the donor's age group in ``sample_class``.

    Examples
    --------
    >>> import scmanifold as scm
    >>> protein, rna = scm.datasets.triana2021()  # doctest: +SKIP
    """
    try:
        import rdata
    except ImportError as error:
        raise ImportError("triana2021 reads an R file, which needs: pip install rdata") from error

    study = rdata.read_rda(fetch("triana_data.rda", URL, folder, sha256=SHA256))["triana_data"]
    metadata = study["metadata"]
    # Plain objects, since anndata does not write pandas' nullable strings by default.
    obs = pd.DataFrame(
        {str(column): pd.Categorical(metadata[column].tolist()) for column in metadata}, index=_names(metadata.index)
    )
    return _counts(study["adt_raw"], obs, "mod2_"), _counts(study["rna_raw"], obs, "mod1_")


def _names(labels: Any) -> list[str]:
    return [str(label) for label in np.asarray(labels)]


def _counts(table: Any, obs: pd.DataFrame, prefix: str) -> ad.AnnData:
    cells, features = (_names(table[dimension]) for dimension in table.dims)
    var = pd.DataFrame({"source_name": features}, index=[name.removeprefix(prefix) for name in features])
    return ad.AnnData(sp.csr_matrix(table.to_numpy().astype(np.float32)), obs=obs.loc[cells].copy(), var=var)
