"""Neighbours among all the cells, in linear time."""

import numpy as np
import scipy.sparse as sp
import torch

from .._geometry.neighbors import Neighbors, nearest
from .._geometry.sketch import uniform_rows
from .._training.loop import progress

MAX_EXACT = 6000
REGION_SIZE = 600
MAX_REGIONS = 1024
N_LISTINGS = 3  # a point can be found from this many regions


class Search:
    """Exact up to 6,000 points. Beyond that, a query sees the points in and around its own region of the space."""

    def __init__(self, points: np.ndarray, rng: np.random.Generator, device: torch.device | str) -> None:
        self.points, self.rng, self.device = points, rng, device
        if len(points) <= MAX_EXACT:
            return
        n_regions = min(len(points) // REGION_SIZE, MAX_REGIONS)
        sample = points[uniform_rows(len(points), 40 * n_regions + 1000, rng)]
        centres = sample[uniform_rows(len(sample), n_regions, rng)]
        for _ in range(2):
            members = split(nearest(sample, centres, 1, device=device).indices[:, 0])
            centres = np.array([sample[rows].mean(0) for rows in members.values()])
        self.centres = centres
        self.listings = nearest(points, centres, N_LISTINGS, device=device).indices

    def graph(self, n_neighbors: int) -> Neighbors:
        """Each point, followed by its nearest others."""
        found = self(self.points, n_neighbors)
        rows = np.arange(len(self.points))
        for row in np.flatnonzero(found.indices[:, 0] != rows):  # among identical points, any may come first
            others = found.indices[row]
            found.indices[row] = [row, *others[others != row][: len(others) - 1]]
        return found

    def __call__(self, queries: np.ndarray, n_neighbors: int) -> Neighbors:
        if len(self.points) <= MAX_EXACT:
            return nearest(queries, self.points, n_neighbors, device=self.device)
        homes = self.listings
        if queries is not self.points:
            homes = nearest(queries, self.centres, 1, device=self.device).indices
        listed = split(self.listings.ravel())
        shape = len(queries), min(n_neighbors, MAX_EXACT)
        found = Neighbors(np.empty(shape, np.int32), np.empty(shape, np.float32))
        for region, rows in progress(split(homes[:, 0]).items(), "Neighbours"):
            candidates = listed.get(region, rows[:0]) // self.listings.shape[1]
            if len(candidates) < shape[1]:
                candidates = np.union1d(candidates, uniform_rows(len(self.points), MAX_EXACT, self.rng))
            candidates = candidates[uniform_rows(len(candidates), 3 * MAX_EXACT, self.rng)]
            near = nearest(queries[rows], self.points[candidates], shape[1], device=self.device)
            found.indices[rows], found.distances[rows] = candidates[near.indices], near.distances
        return found


def split(codes: np.ndarray) -> dict[int, np.ndarray]:
    """The sorted positions of each code that occurs."""
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-np.inf))
    return dict(zip(codes[order[starts]].tolist(), np.split(order, starts[1:]), strict=False))


def weight_matrix(indices: np.ndarray, weights: np.ndarray | float, n_columns: int) -> sp.csr_array:
    """A sparse matrix with `weights` at each row's `indices`."""
    n_rows, width = indices.shape
    kind = np.int32 if indices.size < 2**31 else np.int64
    data = np.ascontiguousarray(np.broadcast_to(weights, indices.shape), np.float32).ravel()
    starts = np.arange(n_rows + 1, dtype=kind) * width
    return sp.csr_array((data, indices.astype(kind, copy=False).ravel(), starts), shape=(n_rows, n_columns))


def neighbor_mean(values: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    return weight_matrix(neighbors, 1 / neighbors.shape[1], len(values)) @ values
