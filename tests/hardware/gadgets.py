"""A plug-in with two devices, and the guests that drive them."""

import numpy as np

from coralsim import Machine
from coralsim.hardware import Device, JobError, register, setting

setting("doubler.cycles", 100)


class Doubler(Device, base=0x4008_0000, line=3):
    source = register(0x08, locked=True)
    destination = register(0x0C)
    count = register(0x10, 4)
    total = register(0x14, writable=False)

    def job(self, bus):
        if self.count == 0:
            raise JobError("there is nothing to double")
        first = bus.read(self.source, np.int32, self.count)
        bus.spend(self.settings["doubler.cycles"])
        second = bus.read(self.source, np.int32, self.count)
        bus.write(self.destination, first + second)
        self.total = int(first.sum()) // (self.count - 1)


class Stack(Device, base=0x4009_0000, line=4):
    top = register(0x8)

    def __init__(self):
        self.items = []

    def on_write_top(self, value):
        self.items.append(value)

    def on_read_top(self):
        return self.items.pop() if self.items else 0

    def job(self, bus):
        bus.spend(90)
        bus.write(0x10100, np.array(self.items, np.uint32))


START = """
    li s0, DOUBLER_BASE; la t0, input; sw t0, 8(s0); la t0, output; sw t0, 12(s0)
start: li t0, START; sw t0, 0(s0)
"""
WAIT = "poll: lw t0, 4(s0); andi t0, t0, BUSY_BIT; bnez t0, poll\n"
LISTEN = """
    li t0, 0x0C000000; li t1, 1; sw t1, 4 * DOUBLER_LINE(t0); sw t1, 4 * STACK_LINE(t0)
    li t0, 0x0C002000; li t1, 1 << DOUBLER_LINE | 1 << STACK_LINE; sw t1, 0(t0); li t0, 0x800; csrw mie, t0
"""


def loaded(*parts, settings=None, **options):
    machine = Machine("chip", settings, plugins=[Doubler, Stack], **options)
    machine.load("\n".join([*parts, "end: mpause\n .data\n .balign 16\ninput: .word 1, 2, 3, 4\noutput: .zero 16\n"]))
    return machine


def output_of(machine):
    return machine.read("output", np.int32, 4).tolist()
