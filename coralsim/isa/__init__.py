"""The instruction table, from which decoding, assembling, hazards and test strategies derive."""
