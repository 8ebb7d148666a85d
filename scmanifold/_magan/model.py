"""A fitted side as plain arrays, and applying it to cells."""

from dataclasses import dataclass

import numpy as np
import torch

from .._geometry.neighbors import nearest_tensors
from .._training.device import to_array, to_tensor
from .._training.networks import Networks, Weights
from .training import join
from .transport import Projection

N_LANDMARKS_USED = 6
STRANGE = 2.5  # times the usual distance between landmarks, where a cell's support is halved


@dataclass(frozen=True)
class Affine:
    slopes: np.ndarray
    intercept: np.ndarray

    def __call__(self, x: np.ndarray, columns: np.ndarray | slice = slice(None)) -> np.ndarray:
        return x @ self.slopes[:, columns] + self.intercept[columns]


@dataclass(frozen=True)
class Landmarks:
    """Cells whose trust scores are known. Other cells take those of the nearest."""

    coordinates: np.ndarray
    scores: np.ndarray  # columns: support, confidence
    reach: float  # the distance between neighbouring landmarks that few exceed


@dataclass(frozen=True)
class Mapped:
    embedding: np.ndarray
    images: np.ndarray  # the other side's inputs
    support: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class Mapper:
    """From one side's principal components and markers to the embedding and the other side."""

    to_inputs: Affine
    generator: Weights
    linear: np.ndarray
    centre: np.ndarray
    axes: np.ndarray
    landmarks: Landmarks

    @property
    def n_outputs(self) -> int:
        return self.axes.shape[1] + self.linear.shape[1] + 2

    def __call__(self, features: np.ndarray, device: torch.device | str = "cpu") -> np.ndarray:
        """One row for each cell, which `split` takes apart."""
        inputs, images = self._generate(features, device)
        embedding = Projection(to_tensor(self.centre, device), to_tensor(self.axes, device))(join(inputs, images))
        known = to_tensor(self.landmarks.coordinates, device)
        found, distances = nearest_tensors(to_tensor(features[:, : known.shape[1]], device), known, N_LANDMARKS_USED)
        strangeness = (distances[:, :3].mean(1, keepdim=True) / (STRANGE * self.landmarks.reach)) ** 8
        scores = to_tensor(self.landmarks.scores, device)[found].mean(1) / (1 + strangeness)
        return to_array(torch.cat([embedding, images, scores.clamp(0, 1)], 1))

    def images(self, features: np.ndarray) -> np.ndarray:
        return to_array(self._generate(features, "cpu")[1])

    def _generate(self, features: np.ndarray, device: torch.device | str) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = to_tensor(self.to_inputs(features), device)
        return inputs, Networks(self.generator, device)(inputs[None])[0].addmm_(inputs, to_tensor(self.linear, device))

    def split(self, outputs: np.ndarray) -> Mapped:
        n_axes = self.axes.shape[1]
        return Mapped(outputs[:, :n_axes], outputs[:, n_axes:-2], outputs[:, -2], outputs[:, -1])
