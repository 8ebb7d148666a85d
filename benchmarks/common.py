"""Data and timing shared by the benchmarks. Public data is read from the folder named by SCMANIFOLD_DATA."""

import os
import time
from collections.abc import Callable
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import scanpy as sc
import scipy.sparse as sp


def data_path(name: str) -> Path:
    return Path(os.environ["SCMANIFOLD_DATA"]) / name


def read(name: str) -> ad.AnnData:
    adata = ad.read_h5ad(data_path(f"{name}.h5ad"))
    adata.var_names_make_unique()
    return adata


def dense(x) -> np.ndarray:
    return np.asarray(x.toarray() if sp.issparse(x) else x, dtype=np.float32)


def log_normalised(counts: ad.AnnData) -> ad.AnnData:
    adata = counts[:, np.asarray((counts.X > 0).sum(0)).ravel() >= 3].copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata


def timed(function: Callable, *args, **options) -> tuple[object, float]:
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def show(title: str, rows) -> None:
    print(f"\n{title}\n{pd.DataFrame(rows).round(3).to_string()}", flush=True)
