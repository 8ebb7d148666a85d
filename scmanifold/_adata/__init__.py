"""AnnData to arrays and back: choosing the matrix, checks, units, stored models."""
