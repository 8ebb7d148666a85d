"""Stacks of equally shaped networks that run as one batched product."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch

from .device import to_array, to_tensor

LEAK = 0.2


@dataclass(frozen=True)
class Weights:
    """A stack of networks as plain arrays."""

    matrices: list[np.ndarray]  # networks by inputs by outputs
    biases: list[np.ndarray]  # networks by 1 by outputs

    @classmethod
    def random(cls, n_networks: int, widths: Sequence[int], rng: np.random.Generator, *, last: float = 1) -> Weights:
        """`last` scales the last layer: with 0 the networks start as the zero function."""
        matrices = [rng.uniform(-1, 1, (n_networks, i, o)) * np.sqrt(3 / i) for i, o in pairwise(widths)]
        matrices[-1] *= last
        biases = [np.zeros((n_networks, 1, width), np.float32) for width in widths[1:]]
        return cls([matrix.astype(np.float32) for matrix in matrices], biases)

    def __getitem__(self, index: int) -> Weights:
        """One network, as a stack of one."""
        return Weights(*([x[index : index + 1] for x in arrays] for arrays in (self.matrices, self.biases)))


class Networks:
    """Leaky-ReLU networks on a device: (networks, cells, inputs) to (networks, cells, outputs)."""

    def __init__(self, weights: Weights, device: torch.device | str = "cpu") -> None:
        self.matrices = [to_tensor(x, device) for x in weights.matrices]
        self.biases = [to_tensor(x, device) for x in weights.biases]

    @property
    def parameters(self) -> list[torch.Tensor]:
        return [*self.matrices, *self.biases]

    def __call__(
        self, x: torch.Tensor, which: slice | None = None, hidden: Callable[[torch.Tensor], torch.Tensor] | None = None
    ) -> torch.Tensor:
        """Run all the networks, or those in `which`. `hidden`, such as dropout, acts on each hidden layer."""
        matrices, biases = (xs if which is None else [x[which] for x in xs] for xs in (self.matrices, self.biases))
        for matrix, bias in zip(matrices[:-1], biases[:-1], strict=True):
            x = torch.nn.functional.leaky_relu_(torch.baddbmm(bias, x, matrix), LEAK)
            x = x if hidden is None else hidden(x)
        return torch.baddbmm(biases[-1], x, matrices[-1])

    def weights(self) -> Weights:
        return Weights([to_array(x) for x in self.matrices], [to_array(x) for x in self.biases])
