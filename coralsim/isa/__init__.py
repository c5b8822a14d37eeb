"""The instruction table, from which decoding, assembling, hazards and test strategies derive.

`table` has the rows, `row` and `operands` their types, and `registers`, `csrs` and `vtype` the names and numbers.
"""
