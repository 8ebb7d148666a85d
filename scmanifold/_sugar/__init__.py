"""SUGAR (Lindenbaum et al. 2018): new points where a manifold is sparsely sampled."""
