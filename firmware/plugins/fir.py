"""A FIR filter on int16 samples, as a device on the bus. `fir.c` drives it.

coralsim run fir.c --plugin fir.py --machine chip --check
"""

import numpy as np

from coralsim.hardware import Bus, Device, JobError, register, setting

MULTIPLIERS = setting("fir.multipliers", 16, "multiply-adds in each cycle", minimum=1)
MOST_TAPS = 64
BLOCK = 64


class Fir(Device, base=0x4008_0000, line=1):
    source = register(0x08)
    destination = register(0x0C)
    count = register(0x10)  # of outputs
    weights = register(0x14)
    taps = register(0x18)
    peak = register(0x1C, writable=False)  # the largest output of the last job

    def job(self, bus: Bus) -> None:
        if not 1 <= self.taps <= MOST_TAPS:
            raise JobError(f"it has 1 to {MOST_TAPS} taps, not {self.taps}")
        weights = bus.read(self.weights, np.int16, self.taps).astype(np.int64)
        window = bus.read(self.source, np.int16, self.taps - 1)
        self.peak = 0
        for done in range(0, self.count, BLOCK):
            size = min(BLOCK, self.count - done)
            window = np.concatenate([window, bus.read(self.source + 2 * (done + self.taps - 1), np.int16, size)])
            outputs = (np.correlate(window, weights) >> 15).astype(np.int16)
            window = window[size:]
            # The multipliers work while the samples arrive.
            bus.spend(-(-size * self.taps // self.settings["fir.multipliers"]), overlap=True)
            bus.write(self.destination + 2 * done, outputs)
            self.peak = max(self.peak, int(outputs.max()))
