"""The settings that tell the published algorithm from ours."""

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

from .._geometry.kernels import BANDWIDTH_RULES


@dataclass(frozen=True)
class Recipe:
    bandwidth: str | float  # of the degree
    smooth: bool  # measure the degree on denoised coordinates
    bound: str  # "lower" raises the target density until the total is reached; "midpoint" is scaled to the total
    screen: bool  # never multiply outliers and doublets
    n_neighbors: int  # points behind each local covariance, its centre included
    noise: float  # in local standard deviations
    group_noise: float  # the same within a labelled group, where no neighbour is of another type
    n_anchors: int  # real points in each row of the sparse diffusion kernel
    diffusion_bandwidth: str | float
    anchored: bool  # the walk may also end at a real point, so that even a lone new point is pulled back
    n_steps: int
    pull: float  # how far a point moves to where diffusion takes it, from 0 to 1
    group_pull: float  # the same within a labelled group
    rescale: str  # "quantiles", "percentile" or "none"
    decay: float = 2.0

    def within_groups(self) -> Recipe:
        return replace(self, noise=self.group_noise, pull=self.group_pull)


RECIPES = {
    "default": Recipe(
        bandwidth="population",
        smooth=True,
        bound="lower",
        screen=True,
        n_neighbors=30,
        noise=0.75,
        group_noise=1.25,
        n_anchors=30,
        diffusion_bandwidth="knn",
        anchored=True,
        n_steps=1,
        pull=0.45,
        group_pull=0.38,
        rescale="quantiles",
    ),
    "paper": Recipe(
        bandwidth="std",
        smooth=False,
        bound="midpoint",
        screen=False,
        n_neighbors=5,
        noise=1.0,
        group_noise=1.0,
        n_anchors=100,
        diffusion_bandwidth="knn",
        anchored=False,
        n_steps=1,
        pull=1.0,
        group_pull=1.0,
        rescale="percentile",
    ),
}
MIN_NEIGHBORS = 8
RESCALINGS = ("quantiles", "percentile", "none")


def choose_recipe(name: str, n_features: int, **overrides: Any) -> Recipe:
    """The named recipe, with each override that is not None."""
    if name not in list(RECIPES):
        raise ValueError(f"recipe={name!r} is not one of {list(RECIPES)}.")
    given = {option: value for option, value in overrides.items() if value is not None}
    for option, rules in {"bandwidth": BANDWIDTH_RULES, "diffusion_bandwidth": BANDWIDTH_RULES, "decay": ()}.items():
        value = given.get(option, 1)
        if not (value in rules or (isinstance(value, numbers.Real) and 0 < float(value) < math.inf)):
            raise ValueError(f"{option}={value!r} must be a positive number{f' or one of {rules}' * bool(rules)}.")
    if given.get("rescale", "none") not in RESCALINGS:
        raise ValueError(f"rescale={given['rescale']!r} is not one of {RESCALINGS}.")
    # More neighbours than features add no direction to a covariance, and only cut across the manifold's bends.
    given.setdefault("n_neighbors", min(RECIPES[name].n_neighbors, max(n_features + 1, MIN_NEIGHBORS)))
    recipe = replace(RECIPES[name], **given)
    return replace(recipe, n_anchors=max(recipe.n_neighbors, recipe.n_anchors * (name == "paper")))
