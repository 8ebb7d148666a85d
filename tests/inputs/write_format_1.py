"""Writes format_1.h5ad.xz: a simulated panel with its two models and their results.

The file stands for those that users hold. If its test fails after a release, mend the reader, not the file.
"""

import lzma
import tempfile
from pathlib import Path

import scmanifold as scm

panel, rna = scm.datasets.simulate(400, 20)
panel, rna = panel[:200].copy(), rna[200:].copy()
scm.tl.align(panel, rna)
scm.tl.denoise(panel, max_steps=5)
panel, rna = panel[:40].copy(), rna[:40]
panel.uns["rna"] = {
    "counts": rna.X.toarray(),
    "genes": list(rna.var_names),
    **{key: rna.obsm[key].copy() for key in ("X_magan", "magan_translated")},
}
with tempfile.TemporaryDirectory() as folder:
    panel.write_h5ad(path := Path(folder, "panel.h5ad"))
    Path(__file__).with_name("format_1.h5ad.xz").write_bytes(lzma.compress(path.read_bytes()))
