"""A quick picture of an embedding: exact t-SNE of a few landmarks, with other points placed among them."""

from dataclasses import dataclass

import numpy as np
import torch

from .neighbors import nearest, nearest_others
from .sketch import sketch
from .threads import own_threads

N_LANDMARKS = 900
N_NEIGHBORS = 30
EXAGGERATIONS = [8.0] * 40 + [2.0] * 40 + [1.0] * 90  # lowered by stages, which keeps lineages in one piece


@dataclass(frozen=True)
class Layout:
    landmarks: np.ndarray
    places: np.ndarray

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """Two coordinates for each point."""
        found = nearest(points, self.landmarks, 6)
        places, squares = self.places[found.indices], found.distances**2
        # Neighbours that lie on another island would pull the point into the gap.
        gaps = np.square(places - places[:, :1]).sum(2)
        weights = np.exp(-2 * squares / (squares[:, -1:] + 1e-12)) / (1 + gaps / 4) ** 2
        return np.einsum("ij,ijk->ik", weights / weights.sum(1, keepdims=True), places)


@own_threads()
def fit_layout(points: np.ndarray, rng: np.random.Generator) -> Layout:
    landmarks = points[sketch(points, N_LANDMARKS, rng).rows].astype(np.float32)
    centred = np.pad(landmarks - landmarks.mean(0), ((0, 0), (0, 1)))
    start = centred @ np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    if len(landmarks) <= 3:
        return Layout(landmarks, start)
    places = torch.tensor(start / (start.std() + 1e-12))
    affinities, velocity = torch.tensor(_affinities(landmarks)), torch.zeros_like(places)
    for exaggeration in EXAGGERATIONS:
        kernel = torch.cdist(places, places).square_().add_(1).reciprocal_().fill_diagonal_(0)
        forces = torch.add(affinities, kernel, alpha=-1 / (exaggeration * float(kernel.sum()))).mul_(kernel)
        velocity = 0.8 * velocity + len(places) * (forces @ places - forces.sum(1, keepdim=True) * places)
        places += velocity
    return Layout(landmarks, places.numpy())


def _affinities(points: np.ndarray) -> np.ndarray:
    """Symmetric, with a total of 1."""
    found = nearest_others(points, min(N_NEIGHBORS, max(2, len(points) // 4)))
    squares = found.distances**2 - found.distances[:, :1] ** 2
    weights = np.exp(-2 * squares / (squares[:, -1:] + 1e-12))
    affinities = np.zeros((len(points), len(points)), np.float32)
    np.put_along_axis(affinities, found.indices, weights / weights.sum(1, keepdims=True), 1)
    return (affinities + affinities.T) / (2 * len(points))
