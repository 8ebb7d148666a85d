"""New objects that carry the annotations of the cells that they stand for."""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

MAX_EMBEDDING_WIDTH = 128


def like_cells(adata: AnnData, rows: np.ndarray | slice, values: np.ndarray, var: pd.DataFrame) -> AnnData:
    """`values`, with the `obs`, embeddings and colours of those rows."""
    entries: dict[str, Any] = dict(adata.obsm)
    embeddings = {
        key: np.array(points[rows])
        for key, points in entries.items()
        if isinstance(getattr(points, "_meta", points), np.ndarray)  # which for Dask is an empty chunk
        and len(points.shape) == 2
        and points.shape[1] <= MAX_EMBEDDING_WIDTH
    }
    colors = {key: np.array(value) for key, value in adata.uns.items() if str(key).endswith("_colors")}
    result = AnnData(values, obsm=embeddings, uns=colors)
    result.obs, result.var = (
        adata.obs.iloc[rows].copy(),
        var.copy(),
    )  # set afterwards, as repeated names would warn again
    return result
