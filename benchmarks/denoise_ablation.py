"""What each part of the default recipe adds. Shapes: distance of sampled points, in thousandths. Counts: bits."""

from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import show
from denoise_counts import counts_of, molecules
from denoise_shapes import score

from scmanifold._mfcgan import covering, fit
from scmanifold._mfcgan.recipes import RECIPES

SHAPES = ["circle", "torus"]
ADVERSARIAL = {"max_steps": 150, "loss_weights": {"adversarial": 1}}
NO_FITTING_STEP = patch.dict(RECIPES, default=replace(RECIPES["default"], fitting_step=False))
FLAT = patch.object(fit, "curved_atlas", covering.flat_atlas)
TRAINING = {
    "default": ({}, nullcontext()),
    "no networks": ({"max_steps": 0}, nullcontext()),
    "cycle loss": ({"max_steps": 150}, nullcontext()),
    "cycle and adversarial": (ADVERSARIAL, NO_FITTING_STEP),
    "cycle, adversarial and fitting step": (ADVERSARIAL, nullcontext()),
}
FOR_SHAPES = {
    "flat charts, no networks": ({"max_steps": 0}, FLAT),
    "flat charts": ({}, FLAT),
    "flat charts, cycle loss": ({"max_steps": 150}, FLAT),
    "flat charts, cycle, adversarial and fitting step": (ADVERSARIAL, FLAT),
}
FOR_COUNTS = {
    "every gene has signal": ({}, patch.object(fit, "held_out_signal", lambda cells, _: np.ones(cells.shape[1]))),
    "nothing given back by region": ({}, patch.object(fit, "fit_programmes", lambda *_: None)),
    "no residual kept": ({}, patch.object(fit, "fit_dispersions", lambda _, cells, __: np.zeros(cells.shape[1]))),
}

rows = []
for name, (options, change) in (TRAINING | FOR_SHAPES).items():
    with change:
        rows.append(pd.Series({shape: score(shape, **options)["sampled"] for shape in SHAPES}, name=name))
show("Shapes", rows)

rows, counts = [], {study: counts_of(f"{study}_rna") for study in ("paul", "triana")}
for name, (options, change) in (TRAINING | FOR_COUNTS).items():
    if name != "cycle, adversarial and fitting step":  # its ball of 5 sigma is empty in 50 dimensions
        with change:
            scores = {study: molecules(adata, **options) for study, adata in counts.items()}
        rows.append(pd.DataFrame(scores).drop("raw").unstack().rename(name))
show("Counts", rows)
