"""The vector unit: its state, and what its instructions do."""
