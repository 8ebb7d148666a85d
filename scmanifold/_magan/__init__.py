"""MAGAN: two generators that carry cells between two kinds of measurement."""
