"""When each statement runs, and what it waits for."""
