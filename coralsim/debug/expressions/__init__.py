"""C expressions: their syntax, their names, their values and the text of those."""
