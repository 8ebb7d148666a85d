"""The two generators and two discriminators. Tensors are 2 by cells by width: side A's cells, then side B's."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss, softplus

from .._training.adam import Adam
from .._training.device import torch_generator
from .._training.loop import History
from .._training.networks import Networks, Weights
from .recipes import Recipe

N_MINIBATCH_FEATURES = 16
N_WATCHED = 64  # cells of a batch behind a reconstruction loss that is only recorded


class Gan:
    """Generator 0 carries A to B and generator 1 carries B to A. Each is a network plus a fixed linear map."""

    def __init__(self, masks: Tensor, recipe: Recipe, rng: np.random.Generator) -> None:
        """`masks` marks the columns that each side uses of the common width."""
        width, device = masks.shape[-1], masks.device
        self.recipe, self.output_masks, self.history = recipe, masks.flip(0), History()
        self.random = torch_generator(rng, device)
        widths = [width, *recipe.generator_widths, width]
        self.generators = Networks(Weights.random(2, widths, rng, last=0 if recipe.matched else 1), device)
        self.linear = torch.zeros((2, width, width), dtype=torch.float32, device=device)
        self.optimiser = Adam(self.generators.parameters, recipe.betas)
        if recipe.loss_weights["adversarial"]:
            self.batch_summary = Networks(Weights.random(2, [width, 32, N_MINIBATCH_FEATURES], rng), device)
            widths = [width + N_MINIBATCH_FEATURES, *recipe.discriminator_widths, 1]
            self.discriminators = Networks(Weights.random(2, widths, rng), device)
            self.critic_optimiser = Adam(self.discriminators.parameters + self.batch_summary.parameters, (0.5, 0.99))

    def generate(self, cells: Tensor, *, training: bool = False) -> Tensor:
        hidden = self._dropout if training and self.recipe.keep < 1 else None
        return torch.baddbmm(self.generators(cells, hidden=hidden), cells, self.linear) * self.output_masks

    def step(
        self, cells: Tensor, correspondence: Callable[[Tensor], Tensor], rate: float, noise: Tensor | None
    ) -> None:
        """Update the generators, then the discriminators. `noise` is added to what the discriminators are shown."""
        weights, shown = self.recipe.loss_weights, cells
        if self.recipe.input_noise:
            draws = torch.randn(cells.shape, generator=self.random, dtype=torch.float32, device=cells.device)
            shown = torch.addcmul(
                cells, draws, cells.square().mean(1, keepdim=True).sqrt(), value=self.recipe.input_noise
            )
        crossed = self.generate(shown, training=True)
        n_cycled = cells.shape[1] if weights["reconstruction"] or weights["adversarial"] else N_WATCHED
        with torch.set_grad_enabled(weights["reconstruction"] > 0):
            returned = self.generate(crossed[:, :n_cycled].flip(0), training=True).flip(0)
        losses = {"correspondence": correspondence(crossed), "reconstruction": mse_loss(returned, cells[:, :n_cycled])}
        if weights["adversarial"]:
            fake = (crossed if noise is None else crossed + noise).flip(0)
            losses["adversarial"] = _surprise(self._discriminate(fake))
        self.optimiser.step(torch.stack([weights[name] * loss for name, loss in losses.items()]).sum(), rate)
        if weights["adversarial"]:
            real = [cells] if noise is not None else [cells, returned.detach()]
            real_loss = torch.stack([_surprise(self._discriminate(x)) for x in real]).mean()
            losses["discriminator"] = real_loss + _surprise(-self._discriminate(fake.detach()))
            self.critic_optimiser.step(losses["discriminator"], min(rate, 2e-3))
        self.history.record(**losses)

    def _discriminate(self, cells: Tensor) -> Tensor:
        """Logits of being real. A summary of the whole batch lets a collapsed generator be seen."""
        summary = self.batch_summary(cells).tanh().mean(1, keepdim=True).expand(-1, cells.shape[1], -1)
        return self.discriminators(
            torch.cat([cells, summary], -1), hidden=self._dropout if self.recipe.keep < 1 else None
        )

    def _dropout(self, units: Tensor) -> Tensor:
        kept = (
            torch.rand(units.shape, generator=self.random, dtype=torch.float32, device=units.device) < self.recipe.keep
        )
        return units * kept / self.recipe.keep


def _surprise(logits: Tensor) -> Tensor:
    """Mean cross-entropy with "real". Surer logits would give denormal gradients, on which a CPU is very slow."""
    return softplus(-logits.clamp(max=20)).mean()
