"""Small programs for the vector tests."""

import numpy as np

from coralsim.machine import Machine

DTCM, DTCM_END = 0x10000, 0x18000


def prepare(source, settings=None, **registers):
    """A machine about to run the source. An array given for a vector register runs on into the following ones."""
    machine = Machine(settings=settings, functional=True)
    machine.load(source + "\nmpause\n")
    for name, value in registers.items():
        if isinstance(value, np.ndarray):
            content = value.tobytes()
            for offset in range(0, len(content), 16):
                machine.registers[f"v{int(name[1:]) + offset // 16}"] = content[offset : offset + 16].ljust(16, b"\0")
        else:
            machine.registers[name] = value
    return machine


def run(source, settings=None, **registers):
    machine = prepare(source, settings, **registers)
    result = machine.run()
    assert result.ok, result.diagnostics
    return machine


def elements(machine, first, dtype, registers=1):
    content = b"".join(machine.registers[f"v{first + offset}"] for offset in range(registers))
    return np.frombuffer(content, dtype).tolist()


def mask(*bits):
    return np.packbits(np.array(bits, np.uint8), bitorder="little")
