"""The settings of adversarial training: the published ones and ours."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    one_chart: bool  # one chart of networks alone, or an atlas of least-squares charts that networks refine
    hidden: tuple[int, ...]
    loss_weights: dict[str, float]
    rate: float  # constant for half the steps, then falling linearly to zero
    batch_size: int  # for each chart
    n_copies: int  # noisy copies of each generated point
    generator_steps: int  # for each step of the discriminators
    fitting_step: bool = True

    def n_steps(self, n_cells: int) -> int:
        """Generator steps: the paper's 200 epochs, or the most that held-out cells may ask for."""
        return 200 * -(-n_cells // self.batch_size) * self.generator_steps if self.one_chart else 300


RECIPES = {
    "default": Recipe(False, (32,), {"cycle": 10.0, "adversarial": 0.0}, 1e-3, 32, 1, 1),
    "paper": Recipe(True, (100,) * 9, {"cycle": 10.0, "adversarial": 1.0}, 2e-4, 32, 30, 20),
}
