"""A user's session with the commands: its state, its places and reports, and the terminal."""
