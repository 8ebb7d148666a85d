"""A rotating "L" in 32 x 32 pixels: 36 angles, each 15 times with white noise. The ink peaks at about 1."""

import numpy as np
import pandas as pd
from anndata import AnnData
from common import show
from scipy.spatial.distance import cdist

import scmanifold as scm

DOTS = np.array([-4 + 8j, -4 + 4j, -4, -4 - 4j, -4 - 8j, -8j, 4 - 8j])
PIXELS = (np.arange(32)[:, None] * 1j + np.arange(32) - 15.5 - 15.5j).ravel()


def images(degrees):
    dots = np.exp(1j * np.radians(degrees))[:, None, None] * DOTS[:, None]
    return np.exp(-(np.abs(PIXELS - dots) ** 2) / 8).sum(1) / 1.25


def off_curve(found):
    """Mean error per pixel (root mean square) to the closest true image, and those images' angles."""
    distances = cdist(found, images(np.arange(0, 360, 0.25)))
    return distances.min(1).mean() / 32, distances.argmin(1) / 4


rows = []
for sigma in (0.05, 0.1, 0.2):
    clean = images(np.repeat(np.arange(0, 360, 10), 15))
    adata = AnnData((clean + np.random.default_rng(0).normal(0, sigma, clean.shape)).astype(np.float32))
    scm.tl.denoise(adata)
    path = scm.tl.interpolate(adata, str(15 * 3), str(15 * 15)).X  # from 30 to 150 degrees
    error, angles = off_curve(path)
    scores = {
        "n_dims": adata.uns["mfcgan"]["n_dims"],
        "denoised": np.sqrt(np.square(adata.layers["mfcgan"] - clean).mean()),
        "path": error,
        "straight line": off_curve(np.linspace(path[0], path[-1], 100))[0],
        "worst angle": np.abs(angles - np.linspace(30, 150, 100)).max(),
    }
    rows.append(pd.Series(scores, name=f"noise {sigma}"))
show("Error per pixel", rows)
