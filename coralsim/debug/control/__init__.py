"""Where a run stops, and what is on the stack there: points, frames and steps."""
