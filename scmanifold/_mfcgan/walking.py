"""Drawing points from a fitted manifold, paths along it, and its tangents."""

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import dijkstra

from .._geometry.neighbors import nearest, nearest_others
from .._training.device import to_array, to_tensor
from .atlas import Charts
from .model import Manifold

PARTNERS = 10
PATH_NEIGHBORS = 30
SMOOTHING_ROUNDS = 8


def draw(manifold: Manifold, n_points: int, rng: np.random.Generator) -> np.ndarray:
    """Points with the density of the fitted cells: each is drawn between two close anchors and then generated."""
    charts, anchors = Charts(manifold.atlas), manifold.anchors
    if manifold.atlas.is_published:
        return _generated(charts, rng.uniform(-1, 1, (n_points, manifold.atlas.n_dims)))
    ends = np.cumsum(manifold.masses, dtype=np.float64)
    strata = (np.arange(n_points) + rng.random(n_points)) / n_points  # one draw in each, so no part goes without
    first = rng.permutation(np.searchsorted(ends, strata * ends[-1]))
    used, places = np.unique(first, return_inverse=True)
    near = nearest(anchors[used], anchors, min(PARTNERS, max(2, len(anchors) // 10)) + 1).indices
    second = near[places, rng.integers(1, near.shape[1], n_points)]
    shares = rng.uniform(0, 0.5, (n_points, 1)).astype(np.float32)
    return charts.project(anchors[first] + shares * (anchors[second] - anchors[first]))


def walk(manifold: Manifold, start: np.ndarray, end: np.ndarray, n_points: int) -> np.ndarray | None:
    """Evenly spaced points of a short path on the manifold, or None if no path joins the two."""
    charts = Charts(manifold.atlas)
    if manifold.atlas.is_published:
        ends = to_array(charts.encode(to_tensor(np.stack([start, end])[None], "cpu")))[0]
        return _generated(charts, np.linspace(ends[0], ends[1], n_points))
    nodes = np.vstack([start, end, manifold.anchors])
    lengths, before = dijkstra(_support_graph(manifold, nodes), directed=False, indices=1, return_predecessors=True)
    if np.isinf(lengths[0]):
        return None
    route = [0]
    while route[-1] != 1:
        route.append(before[route[-1]])
    path = _evenly(nodes[route], max(4 * len(route), 3))
    for _ in range(SMOOTHING_ROUNDS):
        path[1:-1] = charts.project((path[:-2] + path[1:-1] + path[2:]) / 3)
    path = _evenly(path, n_points)
    path[1:-1] = charts.project(path[1:-1])
    return path


def tangent_loadings(manifold: Manifold, points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each tangent: the row of its point, its direction in the coordinates, and its orthonormal loadings."""
    charts, found = Charts(manifold.atlas), []
    for row, point in enumerate(points):
        directions = charts.tangents(point)
        loadings, mixing = np.linalg.qr(_slopes(manifold, point, directions).T)
        signs = np.sign(loadings[np.abs(loadings).argmax(0), np.arange(loadings.shape[1])])
        directions = np.linalg.pinv(mixing).T @ directions
        directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-30
        found.append((np.full(len(signs), row), signs[:, None] * directions, (loadings * signs).T))
    rows, directions, loadings = map(np.concatenate, zip(*found, strict=True))
    return rows, directions, loadings


def _slopes(manifold: Manifold, point: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """How the transformed features change along each direction."""
    if manifold.readout.bumps is None:
        return directions @ manifold.readout.coefficients
    depth = manifold.coordinates.typical_depth
    ahead, behind = (np.log1p(manifold.expected(point + step * directions, depth)) for step in (0.1, -0.1))
    return (ahead - behind) / 0.2


def _support_graph(manifold: Manifold, nodes: np.ndarray) -> sp.csr_matrix:
    """Joins near points, unless the gap is wide for both their surroundings and their charts.

    A step costs more the fewer neighbours its ends share, so that a stray cell or a doublet makes no shortcut.
    """
    near = nearest_others(nodes, PATH_NEIGHBORS)
    spacing = near.distances[:, min(PARTNERS, near.distances.shape[1]) - 1]
    radii = manifold.atlas.radii[nearest(nodes, manifold.atlas.centres, 1).indices[:, 0]]
    reach = np.maximum(
        2 * (spacing[:, None] + spacing[near.indices]), 2 * np.minimum(radii[:, None], radii[near.indices])
    )
    rows, places = np.nonzero(near.distances <= reach)
    edges, shape = (rows, near.indices[rows, places]), (len(nodes),) * 2
    joined = sp.csr_matrix((np.ones(len(rows), np.float32), edges), shape)
    shared = np.asarray((joined @ joined.T)[edges]).ravel() + 1
    costs = (near.distances[rows, places] + 1e-12) / shared**3  # a sparse graph reads zero as no edge
    return sp.csr_matrix((costs, edges), shape)


def _evenly(path: np.ndarray, n_points: int) -> np.ndarray:
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1), dtype=np.float64)]
    places = np.linspace(0, along[-1], n_points)
    return np.column_stack([np.interp(places, along, column) for column in path.T]).astype(np.float32)


def _generated(charts: Charts, latent: np.ndarray) -> np.ndarray:
    with torch.no_grad():
        return np.vstack([to_array(charts.generate(part[None]))[0] for part in to_tensor(latent, "cpu").split(2**15)])
