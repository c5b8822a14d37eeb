"""The compiler: from a graph of typed layers, or a tiled loop, to code for a machine."""
