"""The debugger behind `coralsim debug` and `coralsim run --gdb`. It has no public Python interface.

`timeline` moves the machine to any moment of its run, and `debugger` finds the moments at which to stop. The command
language in `commands` and the server in `gdb` are two front ends to that core.
"""
