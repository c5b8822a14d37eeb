"""Sums of products on Zvt, the matrix unit."""
