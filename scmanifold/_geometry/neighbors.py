"""Exact neighbour search. Every search is against a bounded reference, so time is linear in the queries."""

from dataclasses import dataclass

import numpy as np
import torch

from .arrays import slices
from .blocks import block_entries, map_blocks, shared_tensor

GROUP = 8


@dataclass(frozen=True)
class Neighbors:
    """Queries by neighbours, nearest first."""

    indices: np.ndarray
    distances: np.ndarray


def nearest(
    queries: np.ndarray, reference: np.ndarray, n_neighbors: int, *, device: torch.device | str = "cpu"
) -> Neighbors:
    """The nearest reference points of each query, at most as many as there are. A query finds itself."""
    tensors = (
        torch.tensor(x, dtype=torch.float32, device=device) for x in map(np.ascontiguousarray, (queries, reference))
    )
    indices, distances = nearest_tensors(next(tensors), next(tensors), n_neighbors)
    return Neighbors(indices.cpu().numpy(), distances.cpu().numpy())


def nearest_others(points: np.ndarray, n_neighbors: int, *, device: torch.device | str = "cpu") -> Neighbors:
    """The nearest other points of each point."""
    found = nearest(points, points, n_neighbors + 1, device=device)
    other = found.indices != np.arange(len(points))[:, None]
    other[other.all(1), -1] = False  # among many identical points, a point may not find itself
    shape = len(points), found.indices.shape[1] - 1
    return Neighbors(found.indices[other].reshape(shape), found.distances[other].reshape(shape))


def nearest_tensors(
    queries: torch.Tensor, reference: torch.Tensor, n_neighbors: int
) -> tuple[torch.Tensor, torch.Tensor]:
    """Indices and distances, on the tensors' device."""
    n_neighbors = min(n_neighbors, len(reference))
    centre = reference.mean(0)  # far from the origin, float32 loses the distances
    padding = -len(reference) % GROUP
    columns = torch.nn.functional.pad(reference - centre, (0, 0, 0, padding)).T.contiguous()
    norms = columns.square().sum(0)
    norms[len(reference) :] = torch.inf
    indices, distances = (
        shared_tensor((len(queries), n_neighbors), dtype, queries.device) for dtype in (torch.int64, queries.dtype)
    )

    def search(rows: slice) -> None:
        block = queries[rows] - centre
        smallest, indices[rows] = _smallest(torch.addmm(norms, block, columns, alpha=-2), n_neighbors)
        distances[rows] = smallest.add_(block.square().sum(1, keepdim=True)).clamp_(min=0).sqrt_()

    map_blocks(search, slices(len(queries), max(64, block_entries(queries.device) // len(norms))), "Neighbours")
    return indices, distances


def _smallest(scores: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The k smallest of a row lie in the k groups with the smallest minima, and minima are cheaper than sorting."""
    n_groups = scores.shape[1] // GROUP
    if n_groups < 4 * k or k == 1:
        chosen = _first(scores, k)
        return scores.gather(1, chosen), chosen
    groups = _first(scores.unflatten(1, (GROUP, n_groups)).amin(1), k)
    candidates = (groups[:, None] + n_groups * torch.arange(GROUP, device=scores.device)[:, None]).flatten(1)
    chosen = candidates.gather(1, _first(scores.gather(1, candidates), k))
    return scores.gather(1, chosen), chosen


def _first(scores: torch.Tensor, k: int) -> torch.Tensor:
    """The columns of each row's k smallest, in order. On a CPU, NumPy selects several times faster."""
    if scores.device.type != "cpu" or scores.dtype != torch.float32 or k == 2:
        return scores.topk(k, largest=False).indices
    if k == 1:
        return torch.from_numpy(scores.detach().numpy().argmin(1)[:, None])
    keys = np.empty((*scores.shape, 2), "<i4")  # the low and high halves of one 64-bit key
    bits = scores.detach().numpy().view(np.int32)
    keys[..., 0], keys[..., 1] = np.arange(scores.shape[1]), bits ^ ((bits >> 31) & 0x7FFFFFFF)  # ordered as floats
    keys = keys.view("<i8")[..., 0]
    keys.partition(k - 1, axis=1)
    return torch.from_numpy(np.sort(keys[:, :k], axis=1) & 0xFFFFFFFF)
