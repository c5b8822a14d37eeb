"""The vector unit: its queues, micro-ops and functional units."""
