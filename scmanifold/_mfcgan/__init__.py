"""MFCGAN manifold fitting (Yao, Su and Yau 2024), with an atlas of charts and a noise model. Arrays only."""
