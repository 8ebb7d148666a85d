"""Velten et al. 2017: index-sorted haematopoietic stem and progenitor cells, from GEO."""

import gzip
import logging
import os
import zlib
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scipy.sparse as sp

from ._download import fetch

URL = "https://www.ncbi.nlm.nih.gov/geo/download/?acc=GSE75478&format=file&file="

logger = logging.getLogger("scmanifold")


def velten2017(individual: int = 1, *, folder: str | os.PathLike[str] | None = None) -> tuple[ad.AnnData, ad.AnnData]:
    """Human marrow stem and progenitor cells, each measured by FACS and scRNA-seq (Velten et al. 2017, GSE75478).

    This loader is tested on files in the layout that GEO's are reported to have, but has not yet met the real ones.

    Parameters
    ----------
    individual
        The donor, 1 or 2. They were stained with different panels.
    folder
        Where the two ``.csv.gz`` files are, or are downloaded to. By default they are taken from the folder named by
        the environment variable ``SCMANIFOLD_DATA`` if they are there, and otherwise kept in the user's cache.

    Returns
    -------
    facs, rna
        The cells that are in both tables, in the same order. ``facs`` has linear intensities under their published
        names, such as ``FACS_cd34``. ``rna`` has raw counts under gene symbols, made unique, with Ensembl ids in
        ``var["gene_ids"]``. The files have no cell types.

    Examples
    --------
    >>> import scmanifold as scm
    >>> facs, rna = scm.datasets.velten2017(individual=1)  # doctest: +SKIP
    """
    if individual not in (1, 2):
        raise ValueError(f"`individual` must be 1 or 2, not {individual!r}.")
    facs, counts = (_load(kind, int(individual), folder) for kind in ("facs_indeces", "raw"))
    cells = counts.index.intersection(facs.index, sort=False)
    if cells.empty:
        raise ValueError(
            f"The two tables have no cell in common: FACS starts with {facs.index[0]!r} and RNA with "
            f"{counts.index[0]!r}. Check that both files are individual {individual}'s, as GEO serves them."
        )
    logger.info("Kept %d cells that have both FACS (%d) and RNA (%d).", len(cells), len(facs), len(counts))
    facs, counts = facs.loc[cells], counts.loc[cells]
    for kind, table in (("FACS", facs), ("RNA", counts)):
        if n_missing := table.isna().any(axis=1).sum():
            logger.warning("%d cells have missing %s values. Drop them before an analysis.", n_missing, kind)
    rna = ad.AnnData(sp.csr_matrix(counts.to_numpy()), obs=pd.DataFrame(index=cells), var=_genes(counts.columns))
    return ad.AnnData(facs), rna


def _load(kind: str, individual: int, folder: str | os.PathLike[str] | None) -> pd.DataFrame:
    name = f"GSE75478_transcriptomics_{kind}_filtered_I{individual}.csv.gz"
    path = fetch(name, URL + name, folder, check=_read_table)
    try:
        return _read_table(path)
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error} Delete the file, and it will be downloaded.") from error


def _read_table(path: Path) -> pd.DataFrame:
    """A table of features by cells, as cells by features."""
    expected = "GEO's file is a gzipped, comma-separated table of features by cells."
    try:
        table = pd.read_csv(path, index_col=0, compression="gzip")
        table = table[table.index.notna() | table.notna().any(axis=1)]
        values = table.to_numpy(dtype=np.float32).T
    except (ValueError, EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(f"{str(error).strip().rstrip('.')}. {expected}") from error
    if table.empty:
        raise ValueError(f"it holds no values. {expected}")
    for row, name in enumerate(table.index, start=1):
        if not isinstance(name, str):
            raise ValueError(f"its row {row} has no name. {expected}")
    cells, features = ([str(name).strip() for name in names] for names in (table.columns, table.index))
    return pd.DataFrame(values, index=cells, columns=features)


def _genes(names: pd.Index) -> pd.DataFrame:
    """Split names such as 'KEL (ENSG00000197993)'. Rows in another form, such as spike-ins, keep their names."""
    parts = names.str.extract(r"^(?P<symbol>.*?)\s*\((?P<gene_id>ENS\w+)\)$").fillna("")
    symbols = [
        symbol or gene_id or name for symbol, gene_id, name in zip(parts.symbol, parts.gene_id, names, strict=True)
    ]
    return pd.DataFrame({"gene_ids": parts.gene_id.tolist()}, index=ad.utils.make_index_unique(pd.Index(symbols)))
