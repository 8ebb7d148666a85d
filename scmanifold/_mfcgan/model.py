"""A fitted manifold, and what it does to cells."""

from dataclasses import dataclass

import numpy as np
import torch

from .._training.device import to_tensor
from .atlas import Atlas, Charts
from .batches import BatchEffects
from .measured import MAX_NARROW, Coordinates, Measured
from .noise import Noise, Prior, count_posterior, gaussian_posterior
from .outliers import shares_kept
from .programmes import Programmes
from .readout import Readout


@dataclass(frozen=True)
class Manifold:
    coordinates: Coordinates
    atlas: Atlas
    readout: Readout
    noise: Noise
    signal: np.ndarray
    anchors: np.ndarray  # fitted cells on the manifold, which mark where it has support
    masses: np.ndarray  # how many cells each anchor stands for
    programmes: Programmes | None = None
    contrasts: Programmes | None = None  # given back after those

    @property
    def only_projects(self) -> bool:
        """As published; and for many Gaussian features, where large residuals are mostly single molecules, scaled."""
        return self.atlas.is_published or (self.noise.kept is not None and len(self.signal) > MAX_NARROW)

    def locate(self, cells: Measured, device: torch.device | str = "cpu") -> np.ndarray:
        """Each cell's point on the manifold, and in a last column its distance from there."""
        coordinates = self.coordinates(cells)
        points = Charts(self.atlas, device).project(coordinates)
        return np.column_stack([points, np.linalg.norm(coordinates - points, axis=1)])

    def expected(self, points: np.ndarray, depth: float) -> np.ndarray:
        """All features at these points: Gaussian values, or the counts of a cell of this depth."""
        prior = Prior(self.readout, slice(None), "cpu")
        result = np.empty((len(points), len(self.signal)), np.float32)
        for rows, levels in prior.blocks(points):
            result[rows] = levels.numpy()
        if self.readout.bumps is not None:
            result *= self.readout.means * np.float32(depth)
        return result

    def denoise(
        self,
        cells: Measured,
        points: np.ndarray,
        features: np.ndarray | slice = slice(None),
        batches: tuple[BatchEffects, np.ndarray] | None = None,
        device: torch.device | str = "cpu",
    ) -> np.ndarray:
        """Posterior means of `features`, for cells at these points and, if given, in these batches."""
        asked = np.arange(len(self.signal))[features]
        needed, stages = np.unique(asked), []
        for stage in filter(None, (self.contrasts, self.programmes)):
            stages.append(stage.bearing_on(needed))
            needed = np.union1d(needed, stages[-1].features)
        if not stages:
            return self._posterior(cells, points, features, batches, device)
        whole = np.array_equal(asked, needed) and len(needed) == len(self.signal)
        result = self._posterior(cells, points, slice(None) if whole else needed, batches, device)
        chosen = cells if whole else Measured(cells.values[:, needed], cells.depths)
        for stage in reversed(stages):
            stage.give_back(result, chosen, points, needed)
        return result if whole else result[:, np.searchsorted(needed, asked)]

    def _posterior(
        self,
        cells: Measured,
        points: np.ndarray,
        features: np.ndarray | slice,
        batches: tuple[BatchEffects, np.ndarray] | None,
        device: torch.device | str,
    ) -> np.ndarray:
        spreads = to_tensor(self.noise.spreads[features], device)
        kept = None if self.noise.kept is None else to_tensor(self.noise.kept[features], device)
        if batches is not None:
            groups, effects = batches[0].groups(points, batches[1]), batches[0].effects[:, features]
        chosen = cells if isinstance(features, slice) else Measured(cells.values[:, features], cells.depths)
        result = np.empty(chosen.shape, np.float32)
        for rows, values, expected, levels in Prior(self.readout, features, device).beside(chosen, points):
            if batches is not None:
                effect = to_tensor(effects[groups[rows]], device)
                expected = expected * effect if kept is None else expected + effect
            if self.only_projects:
                posterior = expected
            elif kept is None:
                posterior = count_posterior(values, expected, levels.rsqrt_().mul_(spreads))
            else:
                posterior = gaussian_posterior(values, expected, spreads, kept)
            result[rows] = posterior.cpu().numpy()
        if self.noise.recurring is not None and not self.only_projects:
            shares = shares_kept(self.readout, self.noise.recurring, cells, points)[:, features]
            shares.eliminate_zeros()
            if shares.nnz:
                at = shares.nonzero()
                result[at] += shares.data * (np.asarray(chosen.values[at]).ravel() - result[at])
        return result
