"""The training loop's guards and history."""

import math
import numbers
from collections.abc import Mapping

import numpy as np
import torch


class History:
    """Each loss term at each step. Raises at the first one that is not finite."""

    def __init__(self) -> None:
        self.terms: dict[str, list[float]] = {}

    def record(self, **losses: torch.Tensor) -> None:
        values = torch.stack([loss.detach() for loss in losses.values()]).tolist()
        for name, value in zip(losses, values, strict=True):
            steps = self.terms.setdefault(name, [])
            if not math.isfinite(value):
                raise FloatingPointError(
                    f"Training diverged: the {name} loss is {value} at step {len(steps) + 1}. Nothing was written. "
                    "Check `scale` and `loss_weights`, and look for extreme values in the data."
                )
            steps.append(value)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: np.array(values, np.float32) for name, values in self.terms.items()}


def merge_loss_weights(defaults: Mapping[str, float], given: Mapping[str, float] | None) -> dict[str, float]:
    """The defaults, overridden by the user's checked `loss_weights`."""
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"loss_weights must be a dict with some of the keys {list(defaults)}.")
    for name, weight in (given or {}).items():
        if name not in defaults:
            raise ValueError(f"loss_weights has no term {name!r}. The terms are {list(defaults)}.")
        if not (isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf):
            raise ValueError(f"loss_weights[{name!r}] must be a finite number of 0 or more, not {weight!r}.")
    return {name: float(weight) for name, weight in {**defaults, **(given or {})}.items()}
