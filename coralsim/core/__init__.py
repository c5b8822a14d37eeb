"""What instructions do. Nothing here knows when they do it."""
