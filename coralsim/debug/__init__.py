"""The debugger behind `coralsim debug` and `coralsim run --gdb`. It has no public Python interface.

`replay` moves the machine to any moment of its run, and `control` finds the moments at which to stop. The `commands`,
typed at the `prompt`, and the server in `gdb` are two front ends to that core.
"""
