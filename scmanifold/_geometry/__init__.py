"""Geometry that the methods share: reduction, neighbours, kernels, sketching, dimension."""
