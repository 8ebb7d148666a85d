"""The Fermat quartic y1^4 + y2^4 = 1 in two complex dimensions: 313,296 points with noise of 0.06."""

import numpy as np
import pandas as pd
from anndata import AnnData
from common import show

import scmanifold as scm


def quartic():
    """Sixteen patches, each a grid of 107 by 183 complex angles."""
    angles = (np.linspace(0, np.pi / 2, 107)[:, None] + 1j * np.linspace(-1, 1, 183)).ravel()
    pairs = [
        np.c_[1j**a * np.sqrt(np.cos(angles)), 1j**b * np.sqrt(np.sin(angles))] for a in range(4) for b in range(4)
    ]
    return np.vstack(pairs).view(float)


def pseudo_bias(points, name):
    bias = np.abs((np.ascontiguousarray(points, float).view(complex) ** 4).sum(1) - 1)
    return pd.Series({"mean": bias.mean(), "median": np.median(bias), "95%": np.quantile(bias, 0.95)}, name=name)


clean = quartic()
adata = AnnData((clean + np.random.default_rng(0).normal(0, 0.06, clean.shape)).astype(np.float32))
rows = [pseudo_bias(adata.X, "input")]
for name, options in {"given": {"n_dims": 2, "sigma": 0.06}, "estimated": {}}.items():
    scm.tl.denoise(adata, **options)
    print(name, {key: adata.uns["mfcgan"][key] for key in ("n_dims", "sigma", "n_charts", "degree", "n_steps")})
    rows.append(pseudo_bias(adata.layers["mfcgan"], f"projected, {name}"))
    rows.append(pseudo_bias(scm.tl.sample(adata, 10_000).X, f"sampled, {name}"))
show(f"|y1^4 + y2^4 - 1| on {adata.n_obs} points", rows)
