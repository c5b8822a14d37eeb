"""Kernels for sums of products: convolutions, fully connected layers and products of matrices."""
