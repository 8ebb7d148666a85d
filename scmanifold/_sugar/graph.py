"""Neighbours among all the cells, in linear time."""

import copy

import numpy as np
import scipy.sparse as sp
import torch

from .._geometry.arrays import rows_of, slices
from .._geometry.blocks import map_blocks
from .._geometry.neighbors import Neighbors, nearest
from .._geometry.sketch import uniform_rows

REGION_SIZE, CENTRE_REGION_SIZE = 600, 40
MIN_REGIONS = 10  # with fewer, an exact search is as fast
N_LISTINGS = 3  # a point can be found from this many regions
MAX_CANDIDATES = 20_000  # only identical points make so large a region


class Search:
    """Exact up to 6,000 points. Beyond that, a query sees the points in and around its own region of the space.

    The regions' centres are searched in the same way, so that the cost per point does not grow with their number.
    """

    def __init__(
        self, points: np.ndarray, rng: np.random.Generator, device: torch.device | str, region_size: int = REGION_SIZE
    ) -> None:
        self.points, self.rng, self.device = np.ascontiguousarray(points), rng, device
        self.centres: Search | None = None
        if len(points) <= MIN_REGIONS * region_size:
            return
        n_regions = len(points) // region_size
        sample = points[uniform_rows(len(points), 30 * n_regions + 1000, rng)]
        self.centres = Search(sample[uniform_rows(len(sample), n_regions, rng)], rng, device, CENTRE_REGION_SIZE)
        for _ in range(2):
            members = split(self.centres(sample, 1).indices[:, 0]).values()
            self.centres = Search(np.array([sample[rows].mean(0) for rows in members]), rng, device, CENTRE_REGION_SIZE)
        self.listings = self.centres(self.points, N_LISTINGS).indices

    def by_region(self, rows: np.ndarray) -> np.ndarray:
        """`rows` with near points near each other, which keeps sparse products over their graph in the cache."""
        return rows if self.centres is None else rows[np.argsort(self.listings[rows, 0], kind="stable")]

    def among(self, kept: np.ndarray) -> Search:
        """The same search over the points in a mask."""
        smaller = copy.copy(self)
        smaller.points = self.points[kept]
        if self.centres is not None:
            smaller.listings = self.listings[kept]
        return smaller

    def graph(self, n_neighbors: int) -> Neighbors:
        """Each point, followed by its nearest others."""
        found = self(self.points, n_neighbors)
        rows = np.arange(len(self.points))
        for row in np.flatnonzero(found.indices[:, 0] != rows):  # among identical points, any may come first
            others = found.indices[row]
            found.indices[row] = [row, *others[others != row][: len(others) - 1]]
        return found

    def __call__(self, queries: np.ndarray, n_neighbors: int) -> Neighbors:
        if self.centres is None:
            return nearest(queries, self.points, n_neighbors, device=self.device)
        queries = np.ascontiguousarray(queries)
        homes = self.listings if queries is self.points else self.centres(queries, 1).indices
        listed = split(self.listings.ravel())
        shape = len(queries), min(n_neighbors, len(self.points))
        found = Neighbors(np.empty(shape, np.int32), np.empty(shape, np.float32))
        regions = []
        for region, rows in split(homes[:, 0]).items():
            candidates = listed.get(region, rows[:0]) // self.listings.shape[1]
            candidates = candidates[uniform_rows(len(candidates), MAX_CANDIDATES, self.rng)]
            if len(candidates) < shape[1]:
                others = uniform_rows(len(self.points), max(MAX_CANDIDATES, shape[1]), self.rng)
                candidates = np.union1d(candidates, others)
            regions.append((rows, candidates))

        def search(region: tuple[np.ndarray, np.ndarray]) -> None:
            rows, candidates = region
            near = nearest(queries.take(rows, 0), self.points.take(candidates, 0), shape[1], device=self.device)
            found.indices[rows], found.distances[rows] = candidates[near.indices], near.distances

        map_blocks(search, regions, "Neighbours")
        return found


def subgraph(graph: Neighbors, rows: np.ndarray) -> Neighbors:
    """The graph of the points at `rows`, in that order. One that loses neighbours repeats its nearest other ones."""
    places = np.full(len(graph.indices), -1, np.int32)
    places[rows] = np.arange(len(rows))
    indices, distances = places[graph.indices[rows]], graph.distances[rows]
    hurt = np.flatnonzero((indices < 0).any(1))
    lost = indices[hurt] < 0
    n_left = np.sum(~lost, axis=1, keepdims=True)
    order = np.take_along_axis(lost.argsort(1, kind="stable"), np.arange(lost.shape[1]) % n_left, axis=1)
    indices[hurt] = indices[hurt[:, None], order]
    distances[hurt] = np.maximum.accumulate(distances[hurt[:, None], order], axis=1)
    return Neighbors(indices, distances)


def split(codes: np.ndarray) -> dict[int, np.ndarray]:
    """The sorted positions of each code that occurs."""
    narrow = codes.astype(np.int16) if codes.max() < 2**15 else codes  # which NumPy sorts in linear time
    order = np.argsort(narrow, kind="stable")
    starts = np.r_[0, np.flatnonzero(np.diff(narrow[order])) + 1]
    return dict(zip(codes[order[starts]].tolist(), np.split(order, starts[1:]), strict=False))


def weight_matrix(indices: np.ndarray, weights: np.ndarray | float, n_columns: int) -> sp.csr_array:
    """A sparse matrix with `weights` at each row's `indices`."""
    n_rows, width = indices.shape
    kind = np.int32 if indices.size < 2**31 else np.int64
    data = np.ascontiguousarray(np.broadcast_to(weights, indices.shape), np.float32).ravel()
    starts = np.arange(n_rows + 1, dtype=kind) * width
    return sp.csr_array((data, indices.astype(kind, copy=False).ravel(), starts), shape=(n_rows, n_columns))


def neighbor_mean(values: np.ndarray, neighbors: np.ndarray) -> np.ndarray:
    return product(weight_matrix(neighbors, 1 / neighbors.shape[1], len(values)), values)


def product(weights: sp.csr_array, values: np.ndarray) -> np.ndarray:
    """`weights @ values`, on all cores."""
    values = np.ascontiguousarray(values)
    result = np.empty((weights.shape[0], *values.shape[1:]), np.result_type(weights.dtype, values.dtype))

    def multiply(rows: slice) -> None:
        result[rows] = rows_of(weights, rows) @ values

    map_blocks(multiply, slices(len(result), 2**14), "Mixing neighbours")
    return result
