"""The built-in operators: their loops, the choice of a tile, and the comparison with NumPy."""
