"""When things happen: a cycle-by-cycle model of the core, and a memo of what it has worked out."""
