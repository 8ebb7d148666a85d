"""Each tool beside its peer, in one process: python benchmarks/speed_peers.py [maxfuse] [sugar] [magic] [scvi]"""

import sys
import warnings

import align_cases
import anndata as ad
import numpy as np
import pandas as pd
import peers
from common import read, show, timed

import scmanifold as scm


def race(name: str, ours, theirs) -> tuple[object, object]:
    """Our first call, the median of three more, and one call of the peer."""
    runs = [timed(ours) for _ in range(4)]
    result, seconds = timed(theirs)
    warm = np.median([run[1] for run in runs[1:]])
    show(name, [{"first call, s": runs[0][1], "later calls, s": warm, "peer, s": seconds, "ratio": seconds / warm}])
    return runs[0][0], result


def maxfuse() -> None:
    case = align_cases.marrow()

    def links():
        a = case.a[:200].copy()
        scm.tl.align(a, case.b.copy(), max_steps=1)
        return a.uns["magan"]["links"]

    recorded = links()
    results = race("align and MaxFuse, marrow", lambda: align_cases.run(case), lambda: peers.maxfuse(case, recorded))
    show("Accuracy", pd.DataFrame([align_cases.score(case, *result) for result in results], ["align", "MaxFuse"]))


def sugar() -> None:
    cells = ad.AnnData(align_cases.plate(3).X)
    race("sugar and dense SUGAR, CyTOF", lambda: scm.tl.sugar(cells.copy()), lambda: peers.dense_sugar(cells))


def magic() -> None:
    counts = scm.datasets.simulate(50_000, 2000)[1]
    race("denoise and MAGIC, 50,000 x 2,000", lambda: scm.tl.denoise(counts.copy()), lambda: peers.magic(counts))


def scvi() -> None:
    counts = ad.AnnData(read("paul_rna").X.astype(np.float32))
    race("denoise and scVI, Paul", lambda: scm.tl.denoise(counts.copy()), lambda: peers.scvi(counts))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    races = {function.__name__: function for function in (maxfuse, sugar, magic, scvi)}
    for name in sys.argv[1:] or races:
        races[name]()
