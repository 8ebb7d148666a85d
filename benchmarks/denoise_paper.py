"""The published recipe on the circle, on short schedules. The full one has 1,252,000 generator steps.

python benchmarks/denoise_paper.py [STEPS ...]
"""

import sys

import pandas as pd
from common import show
from denoise_shapes import score

schedules = [int(steps) for steps in sys.argv[1:]] or [2000, 10_000]
show("Circle", [pd.Series(score("circle", recipe="paper", max_steps=n), name=f"{n} steps") for n in schedules])
