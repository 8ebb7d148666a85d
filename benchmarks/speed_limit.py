"""How much of each method's time is matrix products and neighbour search: python benchmarks/speed_limit.py

A thread samples the running lines, and a line with a product or a decomposition counts whole.
"""

import linecache
import re
import sys
import threading
import time
import traceback
import warnings
from collections import Counter
from functools import partial

import pandas as pd
from common import show
from speed_calls import inputs

import scmanifold as scm

PRODUCT = re.compile(r" @ |mm_?\(|matmul|einsum|linalg\.(?!norm)|cdist|backward\(|autograd")


def busy_stacks() -> list[list[tuple[str, int]]]:
    """The package's files and lines, innermost first, in each thread that is not waiting for others."""
    stacks = [
        [(f.f_code.co_filename, line) for f, line in traceback.walk_stack(frame)]
        for frame in sys._current_frames().values()
    ]
    stacks = [[(path, line) for path, line in stack if path.startswith(scm.__path__[0])] for stack in stacks]
    return [stack for stack in stacks if stack and not stack[0][0].endswith("blocks.py")]


def kind_of_work(ours: list[tuple[str, int]]) -> str:
    if any(path.endswith("neighbors.py") for path, _ in ours):
        return "neighbour search"
    return "products" if PRODUCT.search(linecache.getline(ours[0][0], ours[0][1] or 0)) else "other"


def shares(call) -> pd.Series:
    seconds, done = Counter(), threading.Event()

    def sample():
        last = time.perf_counter()
        while not done.wait(0.002):
            stacks, now = busy_stacks(), time.perf_counter()
            for stack in stacks:
                seconds[kind_of_work(stack)] += (now - last) / len(stacks)
            last = now

    sampler = threading.Thread(target=sample)
    sampler.start()
    call()
    done.set()
    sampler.join()
    return pd.Series(seconds) / seconds.total()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for kind, n_cells in (("panel", 1_000_000), ("genes", 100_000)):
        data, partner = inputs(kind, n_cells)
        calls = {
            "align": partial(scm.tl.align, data, partner),
            "denoise": partial(scm.tl.denoise, data, write_layer=kind == "panel"),
            "sugar": partial(scm.tl.sugar, data),
        }
        show(f"{kind}, {n_cells} cells", pd.DataFrame({name: shares(call) for name, call in calls.items()}).T)
