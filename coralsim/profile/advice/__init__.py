"""What is worth changing, and the reruns that show what a change would save."""
