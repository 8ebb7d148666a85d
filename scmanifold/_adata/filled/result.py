"""The AnnData that `sugar` returns."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from anndata import AnnData

from ..._geometry.arrays import Block
from ..._geometry.threads import own_threads
from ..._sugar.outliers import Evidence
from ..._sugar.plan import Generation
from ..cells import Cells, read_cells
from ..events import suspect_events
from ..matrix import in_memory
from ..scales import MAX_PANEL
from .annotations import extend_obs, extend_obsm
from .doublets import simulate_doublets
from .matrices import Matrix, read_matrices
from .mixed import mix_matrices
from .molecules import Molecules, find_molecules
from .space import Space, fit_space
from .spliced import splice_matrices

logger = logging.getLogger("scmanifold")


@dataclass(frozen=True)
class Source:
    """An object in memory. `geometry` is what new cells are placed in; `main` holds the values that lead the rest."""

    matrices: list[Matrix]
    main: Matrix | None
    cells: Cells | None  # of `main`
    molecules: Molecules | None  # of `main`
    geometry: Cells
    space: Space

    def evidence(self, adata: AnnData, rng: np.random.Generator) -> Evidence:
        real = self.geometry.real
        flagged = np.zeros(len(real), bool) if self.cells is None else suspect_events(adata, self.cells)[real]
        molecules = self.molecules if self.geometry is self.cells else None
        doublets, depths = simulate_doublets(self.geometry, molecules, self.space, rng)
        amounts = self.geometry.units.nonnegative and self.space.misfits is not None
        contrasts = self.space.contrasts() if amounts else None
        return Evidence(self.space.residuals, self.space.misfits, contrasts, flagged, doublets, depths)


@own_threads()
def load_source(
    adata: AnnData,
    geometry: Cells,
    n_new: int,
    layer: str | None,
    use_rep: str | None,
    scale: str,
    rng: np.random.Generator,
) -> Source:
    matrices = read_matrices(adata, n_new)
    in_var = [matrix for matrix in matrices if matrix.slot[0] != "raw"]
    main = next((matrix for matrix in in_var if matrix.slot[1] == layer), in_var[0] if in_var else None)
    cells = molecules = None
    if main is not None:
        cells = geometry if use_rep is None else read_cells(adata, layer=main.slot[1], scale=scale)
        cells = replace(cells, matrix=main.values)
        molecules = find_molecules(main.values, cells.units.scale)
    geometry = cells if use_rep is None and cells is not None else geometry
    return Source(matrices, main, cells, molecules, geometry, fit_space(geometry, rng))


def describe_real_cells(adata: AnnData, real: np.ndarray, generation: Generation, key: str) -> dict[str, np.ndarray]:
    """The `obs` columns that the input gains. Cells generated earlier have no density and no offspring."""
    density = np.full(adata.n_obs, np.nan, np.float32)
    density[real] = generation.degree
    outlier = np.zeros(adata.n_obs, bool)
    outlier[real] = generation.outliers
    level = np.bincount(real[generation.parents], minlength=adata.n_obs).astype(np.int32)
    return {f"{key}_density": density, f"{key}_level": level, f"{key}_outlier": outlier}


@own_threads()
def with_generated_cells(
    adata: AnnData,
    source: Source,
    generation: Generation,
    *,
    labels: set[str | None],
    use_rep: str | None,
    key: str,
    rng: np.random.Generator,
) -> AnnData:
    """A new object in memory: the cells of `adata`, then the generated ones."""
    real, space = source.geometry.real, source.space
    blocks = _new_values(source, generation, rng)
    joined = {matrix.slot: matrix.extended(blocks.pop(0)) for matrix in source.matrices}

    obs = extend_obs(adata, real[generation.parents], labels, key)
    for name, values in describe_real_cells(adata, real, generation, key).items():
        blank = np.nan if values.dtype.kind == "f" else 0
        obs[name] = np.pad(values, (0, len(generation.parents)), constant_values=blank)
    obsm = extend_obsm(adata, real, generation, use_rep, obs.index, rng)
    old = (
        space.points if len(real) == adata.n_obs else source.geometry.map_values(space.reduction, space.points.shape[1])
    )
    obsm[f"X_{key}"] = np.vstack([old, generation(space.points)])

    graphs = [name for name, entry in adata.uns.items() if isinstance(entry, Mapping) and "connectivities_key" in entry]
    if dropped := [*(f"obsp[{name!r}]" for name in adata.obsp), *(f"uns[{name!r}]" for name in graphs)]:
        logger.info("The result has no %s: they do not hold with new cells. Run `sc.pp.neighbors`.", ", ".join(dropped))
    raw = adata.raw
    return AnnData(
        joined.get(("X", None)),
        obs=obs,
        var=adata.var.copy(),
        uns={name: copy.deepcopy(in_memory(entry)) for name, entry in adata.uns.items() if name not in graphs},
        obsm=obsm,
        varm=_copies(adata.varm),
        varp=_copies(adata.varp),
        layers={name: values for (slot, name), values in joined.items() if slot == "layers"},
        raw=None
        if raw is None
        else {"X": joined["raw", None], "var": in_memory(raw.var).copy(), "varm": _copies(raw.varm)},
    )


def _new_values(source: Source, generation: Generation, rng: np.random.Generator) -> list[list[Block]]:
    """Genes and counts are spliced from real cells. Panels of markers, and other small tables, are mixed."""
    matrices, cells = source.matrices, source.cells
    if cells is None or source.main is None:
        return [[matrix.values[source.geometry.real[generation.parents]]] for matrix in matrices]
    if source.molecules or cells.units.scale == "counts" or any(matrix.shape[1] > MAX_PANEL for matrix in matrices):
        own_space = source.space if cells is source.geometry else fit_space(cells, rng)
        molecules = [source.molecules if each is source.main else find_molecules(each.values) for each in matrices]
        return splice_matrices(matrices, molecules, cells, own_space, generation, rng)
    return mix_matrices(matrices, source.main, cells, generation, rng)


def _copies(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: in_memory(values).copy() for name, values in entries.items()}
