"""What the instructions of Zvt, the matrix extension, do."""
