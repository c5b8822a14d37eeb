"""What a program's DWARF tells: its lines, functions, variables and types."""
