"""The default and the published training, as settings of the same components."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    loss_weights: dict[str, float]
    n_steps: int
    generator_widths: tuple[int, ...]
    discriminator_widths: tuple[int, ...]
    rate: float
    betas: tuple[float, float]
    matched: bool  # correspondence through a transport plan, with generators that start from its linear fit
    input_noise: float = 0  # in standard deviations of each input
    keep: float = 1  # chance that dropout keeps a unit


RECIPES = {
    "default": Recipe(
        loss_weights={"correspondence": 1, "reconstruction": 0, "adversarial": 0},
        n_steps=180,
        generator_widths=(128,),
        discriminator_widths=(64, 64),
        rate=4e-3,
        betas=(0.9, 0.99),
        matched=True,
        input_noise=0.4,
    ),
    "paper": Recipe(
        # The errors are means over up to 50 components. Unless they count as sums, the generators can collapse.
        loss_weights={"correspondence": 50, "reconstruction": 50, "adversarial": 1},
        n_steps=100_000,
        generator_widths=(200, 100, 50),
        discriminator_widths=(800, 400, 200, 100, 50),
        rate=1e-3,
        betas=(0.5, 0.99),
        matched=False,
        keep=0.9,
    ),
}
# Without a correspondence loss, the other two are all that there is.
UNGUIDED_WEIGHTS = {"correspondence": 0.0, "reconstruction": 1.0, "adversarial": 1.0}
