"""Write simulated files in the layout of Velten et al. 2017, so that the Velten tutorials can run without GEO.

    python tutorials/velten_stand_in.py FOLDER

Then `scm.datasets.velten2017(folder=FOLDER)` reads them. Only the layout, the channel names and the lineage genes'
symbols are real. The values and Ensembl ids are made up, and every cell's name starts with "simulated".
"""

import argparse
import csv
from pathlib import Path

import numpy as np
import pandas as pd

# Each programme's genes; the lineages follow the first two.
GENES = {
    "stem": "AVP CRHBP HLF HOPX MLLT3 MEIS1 MECOM THY1 ITGA6 PROM1 CD34 PTPRC",
    "primed": "CD38 CDK6 MKI67 TOP2A PCNA TYMS MCM2 TUBA1B",
    "B": "EBF1 CD19 PAX5 VPREB1 VPREB3 IGLL1 CD79A CD79B DNTT RAG1 MME IL7R CD24 BLNK",
    "erythroid": "GATA1 KLF1 KEL CA1 HBB AHSP TFRC BLVRB APOC1 EPOR CD36 ANK1",
    "megakaryocyte": "ITGA2B GP1BB VWF PF4 PLEK PBX1 GP9 MPL",
    "neutrophil": "MPO ELANE AZU1 PRTN3 CTSG CEBPA CSF3R CST7 SRGN",
    "monocyte/DC": "IRF8 LYZ CSF1R SPIB IRF7 CCR2 LGALS1 TGFBI FLT3 CD7",
    "eosinophil/basophil": "CLC HDC PRG2 MS4A2 LMO4 GATA2 CPA3",
}
LINEAGE_SHARES = [0.06, 0.3, 0.1, 0.32, 0.16, 0.06]
N_OTHER_GENES = 1500
# How far each programme, in the order of GENES, raises a channel on the arcsinh scale.
STAINS = {
    "cd34": [1.0, 0, -0.3, -0.8, 0, -0.3, -0.5, -0.5],
    "cd38": [0, 3, 1, 0.3, 0, 0, 0, 0],
    "cd45RA": [0, 0, 3.5, 0, 0, 2, 3.5, 0],
    "cd90": [2.5, 0, 0, 0, 0, 0, 0, 0],
    "cd135": [0.5, 0.5, 1, -1, -1, 1, 2.5, -1],
    "cd10": [0, 0, 4, 0, 0, 0, 0.3, 0],
    "cd49f": [2, 0, 0, 0, 1.5, 0, 0, 0],
    "cd7": [0, 0, 0.5, 0, 0, 0, 2, 0],
    "Lin": [0] * 8,
}
LEFT_OUT = {1: ["FACS_cd7"], 2: ["FACS_cd49f", "FACS_FSC.Height", "FACS_SSC.Height"]}


def programmes(n_cells, rng):
    """How active each programme is in each cell, from 0 to 1."""
    time = rng.beta(0.9, 1.3, n_cells)
    fate = np.eye(len(LINEAGE_SHARES))[rng.choice(len(LINEAGE_SHARES), n_cells, p=LINEAGE_SHARES)]
    commitment = np.clip((time - 0.2) / 0.6, 0, 1)
    return np.column_stack([np.clip(1 - 1.6 * time, 0, 1), np.clip(2 * time, 0, 1), fate * commitment[:, None]])


def rna_table(activity, rng):
    symbols = [symbol for genes in GENES.values() for symbol in genes.split()]
    programme = np.repeat(np.arange(len(GENES)), [len(genes.split()) for genes in GENES.values()])
    named = -2.5 + activity[:, programme] * rng.uniform(3.5, 5.5, len(symbols))
    loadings = rng.normal(0, 1.5, (len(GENES), N_OTHER_GENES)) * (rng.random((len(GENES), N_OTHER_GENES)) < 0.15)
    others = rng.normal(0, 1.2, N_OTHER_GENES) + activity @ loadings
    means = np.exp(np.hstack([named, others])) * rng.lognormal(0, 0.4, (len(activity), 1))
    counts = rng.poisson(means * rng.gamma(1, 1, means.shape))
    symbols += [f"SIM{i}" for i in range(N_OTHER_GENES)]
    return pd.DataFrame(counts.T, index=[f"{symbol} (ENSG9{i:010d})" for i, symbol in enumerate(symbols)])


def facs_table(activity, rng):
    n_cells = len(activity)
    baseline = np.array([4.0 if stain == "cd34" else 0.3 for stain in STAINS])
    levels = baseline + activity @ np.array(list(STAINS.values())).T + rng.normal(0, 0.35, (n_cells, len(STAINS)))
    channels = dict(zip(STAINS, (150 * np.sinh(levels) + rng.normal(0, 60, levels.shape)).T, strict=True))
    forward = 8e4 * np.exp(activity @ [0, 0.3, -0.5, 0.2, 0.1, 0.1, 0, 0] + rng.normal(0, 0.1, n_cells))
    side = 3e4 * np.exp(activity @ [0, 0.2, -0.4, 0, 0, 0.6, 0.2, 0.5] + rng.normal(0, 0.15, n_cells))
    for name, area in (("FSC", forward), ("SSC", side)):
        channels |= {f"{name}.Area": area, f"{name}.Height": 0.7 * area * rng.lognormal(0, 0.03, n_cells)}
    return pd.DataFrame(channels).add_prefix("FACS_").T.round(2)


def write_stand_in(folder, n_cells=1000):
    """Write both individuals' files. Each table has some cells that the other lacks."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.glob("GSE75478_*.csv.gz"):
        if not pd.read_csv(path, index_col=0, nrows=0).columns.str.startswith("simulated").all():
            raise SystemExit(f"{path} is not a stand-in, so nothing was written. Choose another folder.")
    for individual, left_out in LEFT_OUT.items():
        rng = np.random.default_rng(individual)
        activity = programmes(n_cells + 20, rng)
        cells = np.array([f"simulated_I{individual}_{i}" for i in range(len(activity))])
        tables = {
            "raw": rna_table(activity, rng).set_axis(cells, axis=1)[cells[:-10]],
            "facs_indeces": facs_table(activity, rng)
            .set_axis(cells, axis=1)
            .drop(left_out)[rng.permutation(cells[10:])],
        }
        for kind, table in tables.items():
            path = folder / f"GSE75478_transcriptomics_{kind}_filtered_I{individual}.csv.gz"
            table.to_csv(path, quoting=csv.QUOTE_NONNUMERIC, compression={"method": "gzip", "compresslevel": 1})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", help="where to write the four files")
    write_stand_in(parser.parse_args().folder)
