"""Every public call, cold and warm, with peak memory: python benchmarks/speed_calls.py [panel:1000] [genes:100000] ...

Each size runs in a new process. A panel is `himc_plate3` resampled with jitter, and is aligned to `wang_rna`. Genes
are 20,000 simulated sparse counts, and are aligned to 10,000 cells of the simulated panel. "Cold" is a function's
first call in the process, with the imports it causes. Memory is the process's peak during the call, input included.
"""

import subprocess
import sys
import threading
import time
import warnings

import anndata as ad
import matplotlib
import numpy as np
import pandas as pd
import psutil
from common import read, show, timed

import scmanifold as scm

SIZES = ["panel:1000", "panel:100000", "panel:1000000", "genes:1000", "genes:100000"]
IMPORT = "import time, anndata; t = time.perf_counter(); import scmanifold; print(time.perf_counter() - t)"


def inputs(kind: str, n_cells: int) -> tuple[ad.AnnData, ad.AnnData]:
    """The large object, and its partner."""
    if kind == "genes":
        panel, rna = scm.datasets.simulate(n_cells, 20_000)
        return rna, panel[:10_000].copy()
    rng, plate = np.random.default_rng(0), read("himc_plate3")
    rows = rng.integers(plate.n_obs, size=n_cells)
    values = np.maximum(plate.X[rows] + 0.1 * rng.standard_normal((n_cells, plate.n_vars), np.float32), 0)
    obs = plate.obs[["cell_type"]].iloc[rows].set_axis(pd.RangeIndex(n_cells).astype(str))
    rna = read("wang_rna")
    rna.obs["cell_type"] = rng.choice(obs["cell_type"], rna.n_obs)  # only the time is measured
    return ad.AnnData(values, obs, plate.var), rna


def calls(data: ad.AnnData, partner: ad.AnnData, wide: bool):
    """Names and calls, in an order in which each finds what it needs."""
    tl, pl, metrics, key = scm.tl, scm.pl, scm.metrics, "cell_type"
    features, cell = list(data.var_names[5:7]), data.obs_names[0]
    pairs = list(zip(data.obs_names[:1000], partner.obs_names, strict=False))
    yield "tl.align", lambda: tl.align(data, partner)
    yield "tl.transfer_labels", lambda: tl.transfer_labels(partner, data, key)
    yield "tl.translate", lambda: tl.translate(data)
    yield "tl.translate, new cells", lambda: tl.translate(data, reference=data)
    yield "tl.combine", lambda: tl.combine(data, partner)
    yield "metrics.foscttm", lambda: metrics.foscttm(data, partner, pairs=pairs)
    yield "metrics.label_accuracy", lambda: metrics.label_accuracy(partner, data, key)
    yield "metrics.mixing", lambda: metrics.mixing(data, partner)
    scores = yield "metrics.held_out_markers", lambda: metrics.held_out_markers(data, partner)
    yield "pl.held_out_markers", lambda: pl.held_out_markers(scores)
    yield "pl.alignment", lambda: pl.alignment(data, partner, color=key)
    yield "pl.confidence", lambda: pl.confidence(data)
    yield "pl.label_transfer", lambda: pl.label_transfer(data, key)
    yield "pl.training", lambda: pl.training(data)
    data.obsm.clear()
    yield "tl.denoise", lambda: tl.denoise(data, write_layer=not wide)
    yield "tl.project", lambda: tl.project(data, data, write_layer=not wide)
    yield "tl.denoised", lambda: tl.denoised(data, features)
    yield "tl.sample", lambda: tl.sample(data, 1000)
    yield "tl.tangents", lambda: tl.tangents(data, cell)
    near = np.argsort(np.linalg.norm(data.obsm["X_mfcgan"][:1000] - data.obsm["X_mfcgan"][0], axis=1))[20]
    path = yield "tl.interpolate", lambda: tl.interpolate(data, cell, data.obs_names[near])
    yield "tl.intrinsic_dimension", lambda: tl.intrinsic_dimension(data)
    yield "pl.denoised", lambda: pl.denoised(data, *features)
    yield "pl.interpolation", lambda: pl.interpolation(path, features)
    yield "pl.tangents", lambda: pl.tangents(data, cell)
    if wide:
        yield "metrics.held_out_molecules", lambda: metrics.held_out_molecules(data)
    data.obsm.clear()
    data.layers.pop("mfcgan", None)
    filled = yield "tl.sugar", lambda: tl.sugar(data)
    yield "metrics.evenness", lambda: metrics.evenness(filled)
    yield "metrics.module_coherence", lambda: metrics.module_coherence(filled, {"module": data.var_names[5:12]})
    yield "pl.sugar", lambda: pl.sugar(filled)
    yield "pl.composition", lambda: pl.composition(filled, key)


def measure(call) -> tuple[object, dict[str, float]]:
    """Plots are timed until they are drawn."""
    import matplotlib.pyplot as plt

    def finished():
        result = call()
        for number in plt.get_fignums():
            plt.figure(number).canvas.draw()
        plt.close("all")
        return result

    process, peak, done = psutil.Process(), [0], threading.Event()

    def watch():
        while not done.is_set():
            peak[0] = max(peak[0], process.memory_info().rss)
            time.sleep(0.02)

    threading.Thread(target=watch, daemon=True).start()
    result, cold = timed(finished)
    done.set()
    return result, {"cold, s": cold, "warm, s": timed(finished)[1] if cold < 4 else np.nan, "peak, GB": peak[0] / 1e9}


def time_calls(size: str) -> None:
    kind, n_cells = size.split(":")
    data, partner = inputs(kind, int(n_cells))
    steps, rows, result = calls(data, partner, kind == "genes"), {}, None
    try:
        while True:
            name, call = steps.send(result)
            result = None
            result, rows[name] = measure(call)
    except StopIteration:
        arrays = (data.X.data, data.X.indices) if kind == "genes" else (data.X,)
        show(f"{size}, {sum(x.nbytes for x in arrays) / 1e9:.2f} GB", pd.DataFrame(rows).T)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    matplotlib.use("Agg")
    if len(sys.argv) == 2:
        time_calls(sys.argv[1])
    else:
        seconds = float(subprocess.check_output([sys.executable, "-c", IMPORT]))
        print(f"import scmanifold, after anndata: {seconds:.3f} s", flush=True)
        for size in sys.argv[1:] or SIZES:
            subprocess.run([sys.executable, __file__, size], check=True)
