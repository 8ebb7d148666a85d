"""The local dimension of the cells' manifold."""

import numpy as np
import torch
from anndata import AnnData

from .._adata.annotations import require_key
from .._adata.cells import read_cells
from .._adata.reduce import reduce_cells, sketch_rows
from .._adata.units import Scale
from .._adata.write import write_results
from .._geometry.dimension import REFERENCE_SIZE, local_dimension
from .._geometry.neighbors import nearest
from .._training.device import pick_device

MIN_CELLS = 10
N_COMPONENTS = 40


def intrinsic_dimension(
    adata: AnnData,
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    scale: Scale = "auto",
    key_added: str = "intrinsic_dimension",
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device | None = None,
) -> None:
    """Estimate in how many directions the cells spread around each cell, beyond noise. It needs no earlier fit.

    The estimate is 1 along a trajectory, 2 on a sheet, and rises where branches meet. It counts the principal
    directions of a neighbourhood that have over 15% of the widest one's variance, among at most 40 components.

    Parameters
    ----------
    adata
        At least 10 cells.
    layer, use_rep
        The values to use in place of `X`.
    scale
        What the values are. By default this is detected.
    key_added
        The `obs` column to write.
    rng
        A seed or a generator.
    device
        A torch device; by default a GPU if there is one.

    Returns
    -------
    Nothing. Writes `obs["intrinsic_dimension"]`, a whole number; 0 among identical cells.

    Examples
    --------
    >>> import scmanifold as scm
    >>> panel, _ = scm.datasets.simulate(1000)
    >>> scm.tl.intrinsic_dimension(panel)
    """
    require_key(key_added)
    device, rng = pick_device(device), np.random.default_rng(rng)
    cells = read_cells(adata, layer=layer, use_rep=use_rep, scale=scale, min_cells=MIN_CELLS)
    _, coordinates = reduce_cells(cells, N_COMPONENTS, rng, standardize=False)
    reference = coordinates[sketch_rows(coordinates, cells.real, REFERENCE_SIZE, rng).rows]
    dimensions = local_dimension(reference, rng, device)[
        nearest(coordinates, reference, 1, device=device).indices[:, 0]
    ]
    write_results((adata, {"obs": {key_added: dimensions.astype(np.int32)}}))
