"""Align, denoise and fill a simulation, score each against its known truth, and save a figure. Needs no download."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.neighbors import NearestNeighbors

import scmanifold as scm

FIGURE = Path(__file__).resolve().parents[1] / "build" / "demo.png"
RARE = "pDC"


def report(what, value, reference):
    print(f"  {what:<46}{value:>7}   {reference}", flush=True)


def align(panel, rna, axes):
    """The two sides are different cells, so the panel cells' own RNA is the truth for their translation."""
    cytof, other = panel[::2].copy(), rna[1::2].copy()
    scm.tl.align(cytof, other)
    scm.tl.transfer_labels(other, cytof, "cell_type")
    labels = cytof.obs["cell_type"]
    right = cytof.obs["cell_type_transferred"].astype(object) == labels.astype(object)
    genes = scm.tl.translate(cytof).to_df()
    truth = rna[::2].to_df("truth")
    correlation = genes.corrwith(truth.div(truth.sum(axis=1), axis=0)).median()

    print(f"align: {cytof.n_obs} panel cells against {other.n_obs} other cells' RNA, linked by marker names alone")
    commonest = labels.value_counts(normalize=True).max()
    report("Cell types transferred correctly", f"{right.mean():.1%}", f"{commonest:.1%} by naming the commonest")
    report(f"Rare {RARE}s found", f"{right[labels == RARE].mean():.1%}", f"of {(labels == RARE).sum()} cells")
    report("Translated genes, median r with the truth", f"{correlation:.2f}", f"over {genes.shape[1]} genes")
    del cytof.obs["cell_type"]  # so that the plot shows the transferred labels
    scm.pl.alignment(cytof, other, color="cell_type", names=("Panel", "RNA"), ax=axes)


def denoise(rna, axes):
    scm.tl.denoise(rna)
    truth = np.log1p(rna.layers["truth"])
    before, after = (np.sqrt(np.square(np.log1p(x) - truth).mean()) for x in (rna.X.toarray(), rna.layers["mfcgan"]))

    print(f"denoise: {rna.n_obs} cells by {rna.n_vars} genes")
    report("Error of log counts (RMS) against the truth", f"{after:.3f}", f"{before:.3f} before")
    for ax in scm.pl.denoised(rna, "HLA-DRA", "CD4", color="cell_type", ax=axes):
        ax.set(xlabel="HLA-DRA (counts)", ylabel="CD4 (counts)")


def fill(panel, axes):
    """The true manifold is traced by the noise-free values of the real cells."""
    filled = scm.tl.sugar(panel)
    new, rare = filled.obs["sugar_generated"].to_numpy(), filled.obs["cell_type"] == RARE
    distances = NearestNeighbors(n_neighbors=1).fit(panel.layers["truth"]).kneighbors(filled.X)[0]

    print(f"sugar: {new.sum()} cells added to the panel, without using labels")
    report(f"Share of {RARE}s", f"{rare.mean():.1%}", f"{rare[~new].mean():.1%} before")
    real = f"{distances[~new].mean():.2f} for real cells"
    report("New cells' distance from the true manifold", f"{distances[new].mean():.2f}", real)
    scm.pl.composition(filled, "cell_type", ax=axes[0])
    for rows, label, color in ((new, "generated", "#d55e00"), (~new, "real", "#707070")):
        axes[1].scatter(*filled[rows, ["CD34", "CD303"]].X.T, s=4, linewidths=0, color=color, label=label)
    axes[1].set(title=f"The rare branch, to CD303+ {RARE}s", xlabel="CD34", ylabel="CD303")
    axes[1].spines[["top", "right"]].set_visible(False)
    axes[1].legend(frameon=False, markerscale=3)


def main():
    panel, rna = scm.datasets.simulate(4000, truth=True)
    figure = plt.figure(figsize=(13, 12), layout="constrained")
    rows = figure.subfigures(3)
    for row, title in zip(rows, ["Align", "Denoise", "Fill"], strict=True):
        row.suptitle(f"{title} (simulated cells)", x=0.01, ha="left", fontweight="bold")
    align(panel, rna, rows[0].subplots(1, 3))
    denoise(rna, rows[1].subplots(1, 2))
    fill(panel, rows[2].subplots(1, 2))
    FIGURE.parent.mkdir(exist_ok=True)
    figure.savefig(FIGURE, dpi=130)
    print(f"The figure is {FIGURE}")


if __name__ == "__main__":
    main()
