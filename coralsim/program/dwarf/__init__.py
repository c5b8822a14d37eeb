"""DWARF, in and out.

pyelftools reads the headers, the lists and the expressions. Entries and line programs are read here: a large firmware
has hundreds of thousands of each, over which it takes ten seconds.
"""
