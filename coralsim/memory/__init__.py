"""The address space: `memory.Memory` is the bus, and `pages.Pages` the bytes behind it."""
