"""What a user describes a loop with, and the flat sequence of steps that it stands for."""
