"""Whether the links say more than the same links shuffled."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from .guide import Guide

N_SHUFFLES = 100
SAMPLE_SIZE = 200
MAX_LINKS = 100


@dataclass(frozen=True)
class Shuffling:
    fit: float  # mean cosine between a cell's links and those of its best match
    shuffled_as_good: float  # share of shuffles that fit as well
    doubtful: bool


def against_shuffled(guide: Guide, rng: np.random.Generator) -> Shuffling:
    """With true links, the combinations of levels seen on one side are seen on the other too."""
    if guide.few:
        return Shuffling(np.nan, np.nan, doubtful=False)
    a, b = (normalize(x[:, :MAX_LINKS], dim=1) for x in _profiles(guide, rng))
    n_links = a.shape[1]
    orders = rng.permuted(np.tile(np.arange(n_links), (N_SHUFFLES + 1, 1)), axis=1)
    orders[0] = np.arange(n_links)
    cosines = a @ b.T[torch.tensor(orders, device=a.device)]
    fits = torch.stack([cosines.amax(2).mean(1), cosines.amax(1).mean(1)])
    fits = fits[1 - guide.part.whole] if guide.part else fits.mean(0)
    as_good = float((fits[1:] > fits[0] + 1e-6).float().mean())
    # Among four or five links, a few shuffles fit as well as the truth, by swapping populations.
    return Shuffling(float(fits[0]), as_good, doubtful=as_good > max(0.015, 0.2 / 2 ** (n_links - 4)))


def _profiles(guide: Guide, rng: np.random.Generator) -> list[Tensor]:
    """Some cells or regions of each side, by links."""
    only_markers = guide.n_markers == len(guide.weights)
    if guide.shares and only_markers:  # z-scores need like mixtures, and masses that the links chose would flatter them
        return [x.levels - x.levels.mean(1, keepdim=True) for x in guide.shares.regions]
    # Between two RNA sides, links may be pooled into components, which only their sizes tell apart.
    sized = only_markers and all(domain.side.is_rna for domain in guide.domains)
    profiles = []
    for domain, links, reliability in zip(guide.domains, (guide.a, guide.b), guide.reliabilities, strict=True):
        smooth = domain.smooth(domain.markers if sized else links)
        scores = (smooth - domain.mass @ smooth if sized else domain.standardise(smooth)) * reliability.sqrt()
        profiles.append(scores[domain.sample(SAMPLE_SIZE, rng)[0]])
    return profiles
