"""A side that holds one sorted population, which transport would otherwise spread over all of the other's."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from .._geometry.neighbors import nearest_tensors
from .domain import Domain

MIN_MARKERS = 8
MAX_DIVERSITY = 0.33  # of the other side's
MAX_SPREAD = 0.4  # share of the other side's variance that the nearest cells of sorted RNA span
# Smoothing makes any few RNA cells look alike. Up to the second size, no markers may follow the neighbours either.
MIN_RNA_CELLS, SURE_RNA_CELLS, MAX_RELIABILITY = 50, 100, 0.38
MIN_UNREACHED = 0.3  # share of the other side's cells


def focus_on_sorted_side(domains: tuple[Domain, Domain]) -> list[Tensor] | None:
    """If one side's markers vary far less than the other's, take the mass from the other's cells that it never nears.

    The result is then each side's marker profiles, which stay comparable where ranges and z-scores do not.
    """
    if domains[0].markers.shape[1] < MIN_MARKERS or all(domain.side.is_rna for domain in domains):
        return None
    weights = (domains[0].reliability(domains[0].markers) * domains[1].reliability(domains[1].markers)).sqrt()
    profiles = [normalize(above_background(domain) * weights, dim=1) for domain in domains]
    diversity = [float(1 - (domain.mass @ x).square().sum()) for domain, x in zip(domains, profiles, strict=True)]
    broad = int(diversity[1] > diversity[0])
    narrow, domain = domains[1 - broad], domains[broad]
    uniform = diversity[1 - broad] <= MAX_DIVERSITY * diversity[broad]
    if _may_be_a_small_mixture(narrow) if narrow.side.is_rna else not uniform:
        return None
    found = nearest_tensors(profiles[1 - broad], profiles[broad], 10)[0]
    # Sampling noise makes even one population's RNA profiles diverse, but their nearest cells still lie together.
    images = domain.coordinates[found].mean(1)
    if not uniform and (narrow.mass @ (images - narrow.mass @ images).square()).sum() > MAX_SPREAD:
        return None
    visits = torch.bincount(found.flatten(), minlength=len(domain.mass)).float() * (len(domain.mass) / found.numel())
    reached = domain.smooth(domain.smooth(domain.smooth(visits[:, None])))[:, 0]
    if domain.mass @ (reached < 0.1).float() < MIN_UNREACHED:
        return None
    domain.relevance = reached**4 / (reached**4 + 0.6**4)
    domain.mass = normalize(domain.mass * (domain.relevance + 1e-4), p=1, dim=0)
    return profiles


def _may_be_a_small_mixture(rna: Domain) -> bool:
    structured = float(rna.reliability(rna.markers).topk(5).values.mean()) > MAX_RELIABILITY
    return len(rna.mass) < (SURE_RNA_CELLS if structured else MIN_RNA_CELLS)


def above_background(domain: Domain, keep: float = 0) -> Tensor:
    """Marker levels from 0 for off to 1 for on, where a marker may be on in every cell.

    They are smoothed, but for a share `keep` of each cell's own value.
    """
    if not domain.markers.shape[1]:
        return domain.markers
    values, _, levels, low, high, noise = domain.marker_ranges
    if domain.side.is_rna:
        off = torch.where(low > 0.25 * high, 0, low)
        span = torch.maximum(high - off, noise)
    else:
        off = torch.where(low - low.quantile(0.3) > 0.5 * (high - low), low.quantile(0.3), low)
        span = (high - off).clamp(min=(high - off).quantile(0.8))
    return (levels.lerp(values, keep) - off) / (span + 1e-6)
