"""The DMA and the matrix engine, which move their bytes beside the core in simulated time."""
