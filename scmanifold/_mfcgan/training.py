"""Training the charts' networks as a cycle GAN between the latent cube and the data."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from .._geometry.blocks import progress
from .._geometry.neighbors import nearest
from .._training.adam import Adam
from .._training.device import to_tensor, torch_generator, with_gradients
from .._training.loop import History
from .._training.networks import Networks, Weights
from .atlas import Atlas, Charts
from .chart import CUBE
from .covering import MAX_OVERLAID
from .fitting_step import FittingStep
from .recipes import Recipe

BETAS = (0.5, 0.999)
CHECK_EVERY = 30  # steps
MAX_HELD_OUT = 1000
CLEAR_GAIN = 3.0  # standard errors


@dataclass(frozen=True)
class Trained:
    atlas: Atlas
    n_steps: int  # of the networks that were kept
    history: dict[str, np.ndarray]


@with_gradients()
def train(
    atlas: Atlas,
    points: np.ndarray,
    recipe: Recipe,
    max_steps: int | None,
    rng: np.random.Generator,
    device: torch.device,
) -> Trained:
    """Take `max_steps` steps. Without it, an atlas trains for as long as held-out points come clearly closer."""
    n_steps = recipe.n_steps(len(points)) if max_steps is None else max_steps
    stopping = max_steps is None and not recipe.one_chart
    held_out, points = np.split(rng.permutation(points), [min(MAX_HELD_OUT, len(points) // 5) * stopping])
    game = Game(with_networks(atlas, recipe, rng), points, recipe, rng, device)
    history, n_kept = History(), 0
    best = _distances(Charts(atlas, device), held_out)
    for step in progress(range(1, n_steps + 1), "Fitting the manifold"):
        rate = recipe.rate * min(1, 2 * (1 - (step - 1) / n_steps))
        history.record(**game.step(rate, discriminate=(step - 1) % recipe.generator_steps == 0))
        if stopping and step % CHECK_EVERY == 0:
            distances = _distances(game.charts, held_out)
            gains = best - distances
            if gains.mean() <= CLEAR_GAIN * gains.std() / np.sqrt(len(gains)):
                break
            atlas, best, n_kept = game.charts.snapshot(), distances, step
    if not stopping and (n_steps or recipe.one_chart):
        atlas, n_kept = game.charts.snapshot(), n_steps
    return Trained(atlas, n_kept, history.arrays())


def one_chart(points: np.ndarray, n_dims: int, sigma: float) -> Atlas:
    """The paper's model before it has networks: one chart, which only centres and scales the points."""
    radius = np.array([max(np.sqrt(points.var(0).sum()), sigma)], np.float32)
    frames, polynomials = (
        np.zeros((1, points.shape[1], n_dims), np.float32),
        np.zeros((1, 1, points.shape[1]), np.float32),
    )
    return Atlas(points.mean(0)[None], radius, np.array([n_dims]), frames, polynomials, 0, sigma)


def with_networks(atlas: Atlas, recipe: Recipe, rng: np.random.Generator) -> Atlas:
    """Networks that refine a least-squares chart start as the zero function."""
    (n_charts, width), last = atlas.centres.shape, float(recipe.one_chart)
    return replace(
        atlas,
        generators=Weights.random(n_charts, [atlas.n_dims, *recipe.hidden, width], rng, last=last),
        encoders=Weights.random(n_charts, [width, *recipe.hidden, atlas.n_dims], rng, last=last),
    )


class Game:
    """Generators and encoders against two least-squares discriminators, for all charts in one batched product."""

    def __init__(
        self, atlas: Atlas, points: np.ndarray, recipe: Recipe, rng: np.random.Generator, device: torch.device
    ) -> None:
        self.charts, self.recipe, self.random = Charts(atlas, device), recipe, torch_generator(rng, device)
        assert self.charts.generators is not None
        assert self.charts.encoders is not None
        near = nearest(points, atlas.centres, MAX_OVERLAID)
        inside = near.distances < CUBE * atlas.radii[near.indices] * (atlas.degree > 1)  # curved charts are overlaid
        inside[:, 0] = True
        rows, labels = np.nonzero(inside)[0], near.indices[inside]
        counts = np.bincount(labels, minlength=len(atlas.centres))
        self.points = to_tensor(points[rows[np.argsort(labels, kind="stable")]], device)
        self.starts, self.counts = (to_tensor(x[:, None], device) for x in (np.cumsum(counts) - counts, counts))
        self.fitting_step = FittingStep(to_tensor(points, device), atlas.sigma)
        self.latent_judge, self.data_judge = (
            Networks(Weights.random(len(counts), [width, *recipe.hidden, 1], rng), device)
            for width in (atlas.n_dims, points.shape[1])
        )
        self.makers = Adam([*self.charts.generators.parameters, *self.charts.encoders.parameters], BETAS)
        self.judges = Adam(
            [*self.latent_judge.parameters, *self.data_judge.parameters, self.fitting_step.log_radii], BETAS
        )

    def step(self, rate: float, *, discriminate: bool) -> dict[str, torch.Tensor]:
        """One step of the generators, and if asked one of the discriminators and the fitting step's radii."""
        charts, weights = self.charts, self.recipe.loss_weights
        latent, real, noise = self._draw()
        generated = charts.generate(latent).repeat(1, self.recipe.n_copies, 1) + noise
        encoded = charts.encode(real)
        latent_gap = (charts.encode(generated) - latent.repeat(1, self.recipe.n_copies, 1)) / 2  # a unit cube
        data_gap = (charts.generate(encoded) - real) / charts.radii
        losses = {"cycle": latent_gap.abs().sum(2).mean() + data_gap.abs().sum(2).mean()}
        if weights["adversarial"]:
            losses["adversarial"] = self._verdict(encoded, generated, 1)
        self.makers.step(torch.stack([weights[name] * loss for name, loss in losses.items()]).sum(), rate)
        if weights["adversarial"] and discriminate:
            judged = self._verdict(latent, real, 1) + self._verdict(encoded.detach(), generated.detach(), 0)
            self.judges.step(judged, rate)
        return losses

    def _verdict(self, latent: torch.Tensor, points: torch.Tensor, target: float) -> torch.Tensor:
        if self.recipe.fitting_step:
            points = self.fitting_step(points, points.shape[1] // self.recipe.batch_size)
        scores = self.latent_judge(latent), self.data_judge((points - self.charts.centres) / self.charts.radii)
        return (scores[0] - target).square().mean() + (scores[1] - target).square().mean()

    def _draw(self) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """For each chart: points of the cube, some of its own data, and noise for the generated points."""
        atlas, size, device = self.charts.atlas, self.recipe.batch_size, self.points.device
        n_charts, width = atlas.centres.shape
        uniform = torch.rand(
            n_charts, size, atlas.n_dims + 1, generator=self.random, dtype=torch.float32, device=device
        )
        rows = (self.starts + uniform[..., 0] * self.counts).long().clamp(max=len(self.points) - 1)
        noise = torch.randn(
            n_charts, size * self.recipe.n_copies, width, generator=self.random, dtype=torch.float32, device=device
        )
        return (2 * uniform[..., 1:] - 1) * self.charts.axes, self.points[rows], atlas.sigma * noise


def _distances(charts: Charts, points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - charts.project(points), axis=1)
