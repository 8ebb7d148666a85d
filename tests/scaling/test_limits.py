"""What a new process loads, and what it does under a memory cap."""

import subprocess
import sys

import pytest

CAPPED = """
import resource
import anndata, psutil, scipy.sparse as sp
import scmanifold as scm

counts = sp.hstack([scm.datasets.simulate(1000, 500)[1].X, sp.csr_matrix((1000, 29_500))], "csr", "float32")
adata, denoise = anndata.AnnData(sp.vstack([counts] * 20)), scm.tl.denoise
cap = psutil.Process().memory_info().vms + 1_500_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
try:
    denoise(adata, device="cpu")
except MemoryError as error:
    print(error, "Written:", list(adata.uns))
"""


def output_of(code):
    return subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True).stdout


def test_import_is_light():
    loaded = output_of("import sys, scmanifold as scm; scm.tl, scm.pl, scm.metrics, scm.datasets; print(*sys.modules)")
    assert "scmanifold.tl" in loaded.split()
    assert not {"torch", "numba", "matplotlib"} & set(loaded.split())


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
def test_a_layer_beyond_the_cap_is_refused():
    message = output_of(CAPPED)
    assert "would take 2.40 GB, and 1." in message
    assert "write_layer=False" in message
    assert message.endswith("Written: []\n")
