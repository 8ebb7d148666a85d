"""Runs each tool briefly. As a script, it saves the results under the name given."""

import sys

import numpy as np

import scmanifold as scm
from scmanifold._geometry.arrays import dense


def simulated():
    return scm.datasets.simulate(300, 60)


def run_all(panel, rna):
    scm.tl.align(panel, rna, max_steps=10)
    scm.tl.transfer_labels(rna, panel, "cell_type")
    for adata in (panel, rna):
        scm.tl.denoise(adata, max_steps=2)
    return {
        "embedding": panel.obsm["X_magan"],
        "probability": panel.obs["cell_type_probability"].to_numpy(),
        "translated": np.asarray(scm.tl.translate(panel, features=["gene20"]).X),
        "panel": np.asarray(panel.layers["mfcgan"]),
        "rna": np.asarray(rna.layers["mfcgan"]),
        "filled": dense(scm.tl.sugar(rna).X),
    }


if __name__ == "__main__":
    np.savez(sys.argv[1], **run_all(*simulated()))
