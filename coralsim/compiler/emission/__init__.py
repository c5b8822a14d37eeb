"""From the jobs of each step to assembly, and to a program."""
