"""A hart with its memory and nothing else: no timing and no engines."""

from coralsim.assembler import assemble
from coralsim.core.csr_file import read_csr
from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import INTERRUPT_DUE, WAITING, Hart
from coralsim.isa.csrs import CSR_NUMBERS
from coralsim.isa.registers import X_NUMBERS
from coralsim.memory.memory import Memory


class BareHart:
    def __init__(self, source):
        self.program = assemble(source).program
        self.memory = Memory()
        for segment in self.program.segments:
            self.memory.write(segment.address, segment.data)
        self.hart = Hart(self.memory)
        self.hart.pc = self.program.entry
        self.code = DecodeCache(self.memory)

    def run(self, limit=10_000):
        """Run until the hart waits or ends, or for `limit` instructions, each of which takes a cycle."""
        for _ in range(limit):
            if self.hart.state == INTERRUPT_DUE:
                self.hart.take_interrupt()
            if self.hart.state >= WAITING:
                break
            self.hart.execute(self.code.at(self.hart.pc))
            self.hart.cycle += 1
        return self

    def values(self, names):
        """The values of x registers, CSRs and symbols."""
        return [self[name] for name in names.split()]

    def __getitem__(self, name):
        if name in X_NUMBERS:
            return self.hart.x[X_NUMBERS[name]]
        return read_csr(self.hart, CSR_NUMBERS[name]) if name in CSR_NUMBERS else self.program.symbol(name).address
