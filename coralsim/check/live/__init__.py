"""The parts of the checker that work on every event, and are therefore compiled."""
