"""How far each cell's match, and the alignment as a whole, can be trusted."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from .._geometry.neighbors import nearest_tensors
from .._geometry.sketch import spread_out
from .._training.device import to_array
from .guide import Guide
from .matching import Match, blend
from .model import Landmarks
from .transport import transport

N_LANDMARKS = 1200
N_SHUFFLES = 200
DEBUG = []


@dataclass(frozen=True)
class Assessment:
    landmarks: tuple[Landmarks, Landmarks]
    mixtures: tuple[np.ndarray, np.ndarray]  # weights that give both sketches the same shares of populations
    link_agreement: float  # correlation between the two sides' tables of link-link correlations
    shuffled_as_good: float  # share of shuffles of the links that agree as well
    doubtful: bool = False


def assess(guide: Guide, embedded: tuple[Tensor, Tensor], first: Match | None, rng: np.random.Generator) -> Assessment:
    domains = guide.domains
    (rows_a, mass_a), (rows_b, mass_b) = (domain.sample(N_LANDMARKS, rng) for domain in domains)
    rows, masses = (rows_a, rows_b), (mass_a, mass_b)
    smooth = [normalize(domain.smooth(x, 0.5), dim=1)[r] for domain, x, r in zip(domains, embedded, rows, strict=True)]
    cost = blend(guide.cost(rows_a, rows_b), *smooth)
    plan = transport(cost.clone(), mass_a, mass_b, 0.04, 0.2)
    free = transport(cost.clone(), mass_a, mass_b, 0.03, 0.02)
    levels = [d.smooth(d.smooth(x))[r] for d, x, r in zip(domains, (guide.a, guide.b), rows, strict=True)]
    w = torch.maximum(*guide.reliabilities)
    G = [
        torch.cdist(levels[0] * v, levels[1] * v) ** 2
        / ((levels[0] * v).var(0) + (levels[1] * v).var(0)).sum().add(1e-9)
        for v in (guide.weights, w)
    ]
    landmarks = []
    for side, domain in enumerate(domains):
        points = domain.coordinates[rows[side]]
        near, distances = nearest_tensors(points, points, 8)
        f = {}
        for n, P in (("mass", plan), ("free", free)):
            f[n] = (P.sum(1 - side) / P.sum() / masses[side]).log()
        for n, C in (("g", G[0]), ("h", G[1]), ("c", cost)):
            C = C.T if side else C
            m = C.topk(3, dim=0, largest=False).values.mean(0)
            best = C.topk(3, largest=False)
            f[n + "c"] = best.values.mean(1)
            f[n + "m"] = (C - m).topk(3, largest=False).values.mean(1)
        other = normalize(domains[1 - side].smooth(domains[1 - side].coordinates)[rows[1 - side]], dim=1)
        found = nearest_tensors(smooth[side], smooth[1 - side], 10)[0]
        image = other[found].mean(1)
        f["pure"] = image.norm(dim=1)
        if first is not None:
            runs = (first.a, first.b)
            v = torch.stack(
                [
                    (
                        normalize(other[nearest_tensors(x[rows[side]], y[rows[1 - side]], 10)[0]].mean(1), dim=1)
                        * normalize(image, dim=1)
                    ).sum(1)
                    for x, y in zip(runs[side], runs[1 - side])
                ]
            )
            f["stab"] = v.mean(0)
            f["vote"] = torch.sigmoid((v - 0.5) / 0.1).mean(0)
        DEBUG.append(
            (
                side,
                to_array(points),
                {k: to_array(v[near].mean(1)) for k, v in f.items()},
                to_array(masses[side]),
                first.schedule.balance[0] if first else 0,
            )
        )
        reach = float(distances[:, 1:4].mean(1).quantile(0.9)) + 1e-6
        landmarks.append(Landmarks(to_array(points), np.ones((len(points), 2), np.float32), reach))
    return Assessment(
        (landmarks[0], landmarks[1]), (domains[0].side.weights, domains[1].side.weights), *_against_shuffled(guide, rng)
    )


def _against_shuffled(guide: Guide, rng: np.random.Generator) -> tuple[float, float]:
    """True links rise and fall together in the same way on both sides; shuffled links do not."""
    n_links = len(guide.weights)
    if guide.few:
        return np.nan, np.nan
    tables = []
    for domain, links in zip(guide.domains, (guide.a, guide.b), strict=True):
        scores = domain.standardise(domain.smooth(links))
        tables.append(to_array((scores.T * domain.mass) @ scores))
    orders = rng.permuted(np.tile(np.arange(n_links), (N_SHUFFLES + 1, 1)), axis=1)
    orders[0] = np.arange(n_links)
    i, j = np.triu_indices(n_links, 1)
    own, others = tables[0][i, j], tables[1][orders[:, i], orders[:, j]]
    own, others = own - own.mean(), others - others.mean(1, keepdims=True)
    agreement = others @ own / (np.linalg.norm(own) * np.linalg.norm(others[0]) + 1e-12)
    return float(agreement[0]), float(np.mean(agreement[1:] > agreement[0] + 1e-6))
