"""A run that can go to any of its moments, past or future."""
