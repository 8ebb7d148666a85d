"""Adam on one flat buffer. `torch.optim` imports the compiler stack, which takes longer than a whole fit."""

from collections.abc import Sequence

import torch


class Adam:
    """Moves `parameters` into one buffer and makes them require gradients."""

    def __init__(self, parameters: Sequence[torch.Tensor], betas: tuple[float, float] = (0.9, 0.99)) -> None:
        self.parameters, self.betas, self.n_steps = list(parameters), betas, 0
        self.flat = torch.cat([parameter.detach().flatten() for parameter in parameters])
        for parameter, part in zip(parameters, self.flat.split([p.numel() for p in parameters]), strict=True):
            parameter.data = part.view(parameter.shape)
            parameter.requires_grad_()
        self.mean, self.square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)

    def step(self, loss: torch.Tensor, rate: float) -> None:
        """One step down `loss`, for these parameters only."""
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in gradients])
        self.n_steps += 1
        first, second = (1 - beta**self.n_steps for beta in self.betas)
        self.mean.lerp_(gradient, 1 - self.betas[0])
        # The floor keeps unused weights out of the denormal range, where a CPU is many times slower.
        self.square.lerp_(gradient.square_().add_(1e-16), 1 - self.betas[1])
        self.flat.addcdiv_(self.mean, self.square.sqrt(), value=-rate * second**0.5 / first)
