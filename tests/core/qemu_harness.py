"""Run one image on coralsim's hart and on qemu-riscv32, and compare what each logs.

A program is a list of steps. Before a step its sources are filled with edge values; after it, whatever it may have
changed is logged. The last entry of the log is the whole state. An illegal instruction is logged and skipped, through
mtvec on one side and SIGILL on the other, so the two must also agree on what is reserved.
"""

import struct
import subprocess
from typing import NamedTuple

from coralsim.core.decoder import DecodeCache
from coralsim.core.hart import HALTED, RUNNING, Hart
from coralsim.isa import csrs
from coralsim.isa.registers import X_NUMBERS
from coralsim.isa.table import BY_MNEMONIC
from coralsim.memory.memory import EXTMEM_BASE, Memory
from tests.support import outside_program

# The harness keeps the last four registers, and steps use the rest.
LINK, INPUT, LOG, OUTCOME = 28, 29, 30, 31
FREE_REGISTERS = 28
TRAPPED, FELL_THROUGH = 1, 2

IMAGE = EXTMEM_BASE
WINDOW, WINDOW_SIZE = IMAGE + 0x1000, 0x400
_SIGNAL_STACK = IMAGE + 0x2000
_ROUTINES = IMAGE + 0x8000
POOLS = IMAGE + 0x10000
_LOG_START = IMAGE + 0x400_0000

_CPU = "rv32,v=true,vlen=128,elen=32,vext_spec=v1.0,Zfh=true"
_LOGGED_CSRS = ("fcsr", "vxsat", "vstart", "vl", "vtype")
_SP, _A0, _A1, _A2, _A3, _A7 = (X_NUMBERS[name] for name in ("sp", "a0", "a1", "a2", "a3", "a7"))
_SIGILL, _SA_SIGINFO_ONSTACK, _UCONTEXT_PC = 4, 0x0800_0004, 160
_WRITE, _EXIT, _SIGALTSTACK, _SIGACTION = 64, 93, 132, 134


class Step(NamedTuple):
    description: str
    word: int
    # Register number to value. A jalr's base is given as a distance from the step's own address.
    x: dict[int, int]
    f: dict[int, int]
    fcsr: int
    # vtype, AVL, vstart, vxrm, and where each eight vector registers are loaded from. None for a scalar step.
    vector: tuple[int, ...] | None
    stores: bool
    base_is_relative: bool
    # An instruction to run just before, in the same block of QEMU's translation.
    primer: int | None


def _op(mnemonic, *values):
    return BY_MNEMONIC[mnemonic].encode(values)


def _constant(register, value):
    return [_op("lui", register, value + 0x800 >> 12), _op("addi", register, register, value)]


def _system_call(number, *arguments):
    loads = [word for index, value in enumerate(arguments) for word in _constant(_A0 + index, value)]
    return [*loads, _op("addi", _A7, 0, number), _op("ecall")]


def _log_word(store, register):
    return [_op(store, register, 0, LOG), _op("addi", LOG, LOG, 4)]


def _set_csr(number, index):
    return [_op("lw", OUTCOME, 4 * index, INPUT), _op("csrrw", 0, number, OUTCOME)]


def _routines():
    prepare = []
    for block in range(4):
        prepare += [_op("lw", OUTCOME, 16 + 4 * block, INPUT), _op("vl8re8.v", 8 * block, OUTCOME)]
    # vsetvl needs two registers, and the log pointer can wait in the inputs' spare word.
    prepare += [_op("sw", LOG, 32, INPUT), _op("lw", LOG, 0, INPUT), _op("lw", OUTCOME, 4, INPUT)]
    prepare += [_op("vsetvl", 0, OUTCOME, LOG), _op("lw", LOG, 32, INPUT)]
    prepare += [*_set_csr(csrs.VXRM, 3), _op("csrrwi", 0, csrs.VXSAT, 0), *_set_csr(csrs.VSTART, 2)]
    prepare += [_op("addi", INPUT, INPUT, 36)]

    log_status = _log_word("sw", OUTCOME)
    for name in _LOGGED_CSRS:
        log_status += [_op("csrrs", OUTCOME, csrs.CORE_CSRS[name], 0), *_log_word("sw", OUTCOME)]
    log_vectors = [_op("csrrwi", 0, csrs.VSTART, 0)]
    for block in range(4):
        log_vectors += [_op("vs8r.v", 8 * block, LOG), _op("addi", LOG, LOG, 128)]
    log_window = _constant(OUTCOME, WINDOW)
    for _ in range(WINDOW_SIZE // 128):
        log_window += [_op("vl8re8.v", 24, OUTCOME), _op("vs8r.v", 24, LOG)]
        log_window += [_op("addi", OUTCOME, OUTCOME, 128), _op("addi", LOG, LOG, 128)]

    back = _op("jalr", 0, 0, LINK)
    # A step is followed by one that marks the fall-through, so the handlers skip both.
    on_trap = [_op("csrrs", OUTCOME, csrs.MEPC, 0), _op("addi", OUTCOME, OUTCOME, 8)]
    on_trap += [_op("csrrw", 0, csrs.MEPC, OUTCOME), _op("addi", OUTCOME, 0, TRAPPED), _op("mret")]
    on_signal = [_op("lw", _A3, _UCONTEXT_PC, _A2), _op("addi", _A3, _A3, 8), _op("sw", _A3, _UCONTEXT_PC, _A2)]
    on_signal += [_op("addi", _A3, 0, TRAPPED), _op("sw", _A3, _UCONTEXT_PC + 4 * OUTCOME, _A2), _op("jalr", 0, 0, 1)]
    bodies = {
        "prepare": [*prepare, back],
        "status": [*log_status, back],
        "vectors": [*log_vectors, back],
        "window": [*log_window, back],
        "on_trap": on_trap,
        "on_signal": on_signal,
    }
    words, addresses = [], {}
    for name, body in bodies.items():
        addresses[name] = _ROUTINES + 4 * len(words)
        words += body
    return words, addresses


_ROUTINE_WORDS, _ROUTINE_ADDRESSES = _routines()
_CALLS = {name: _op("jalr", LINK, address - _ROUTINES, LINK) for name, address in _ROUTINE_ADDRESSES.items()}
_ROUTINES_PAGE = _op("lui", LINK, _ROUTINES >> 12)
_LOG_FIELDS = {
    "status": [("outcome", 4), *((name, 4) for name in _LOGGED_CSRS)],
    "vectors": [(f"v{number}", 16) for number in range(32)],
    "window": [(f"memory at {WINDOW + offset:#x}", 128) for offset in range(0, WINDOW_SIZE, 128)],
}


def _pack(words):
    return struct.pack(f"<{len(words)}I", *(word & 0xFFFF_FFFF for word in words))


class _Builder:
    def __init__(self, start):
        self.start = start
        self.code, self.inputs = [], []
        # For each entry of the log, its description and its fields.
        self.entries = []

    @property
    def pc(self):
        return self.start + 4 * len(self.code)

    def call(self, routine):
        self.code += [_ROUTINES_PAGE, _CALLS[routine]]
        return _LOG_FIELDS.get(routine)

    def add(self, step):
        if step.vector:
            self.inputs += [*step.vector, 0]
            self.call("prepare")
        loads = [("lw", *item) for item in step.x.items()] + [("flw", *item) for item in step.f.items()]
        self.code += _set_csr(csrs.FCSR, 0)
        self.code += [_op(load, register, 4 * index, INPUT) for index, (load, register, _) in enumerate(loads, 1)]
        self.code += [_op("addi", INPUT, INPUT, 4 + 4 * len(loads)), _op("addi", OUTCOME, 0, 0)]
        if step.primer:
            self.code += [_op("addi", 0, 0, 0)] * (len(self.code) % 2) + [step.primer]
        self.inputs += [step.fcsr, *(value + self.pc * step.base_is_relative for _, _, value in loads)]
        self.code += [step.word, _op("addi", OUTCOME, 0, FELL_THROUGH)]

        fields = [*self.call("status"), ("x[rd]", 4), ("f[rd]", 4)]
        rd = step.word >> 7 & 31
        self.code += [*_log_word("sw", rd if rd < FREE_REGISTERS else 0), *_log_word("fsw", rd)]
        fields += self.call("vectors") if step.vector else []
        fields += self.call("window") if step.stores else []
        self.entries.append((step.description, fields))

    def finish(self):
        fields = [*self.call("vectors"), *self.call("window")]
        for prefix, store, count in (("x", "sw", FREE_REGISTERS), ("f", "fsw", 32)):
            for number in range(count):
                self.code += _log_word(store, number)
                fields.append((f"{prefix}{number}", 4))
        self.entries.append(("the final state", fields))


def _elf(entry, image, size):
    header = struct.pack(
        "<4s5B7x2H5I6H", b"\x7fELF", 1, 1, 1, 0, 0, 2, 243, 1, entry, 52, 0, 0, 52, 32, 1, 0, 0, 0
    ) + struct.pack("<8I", 1, 0x1000, IMAGE, IMAGE, len(image), size, 7, 0x1000)
    return header.ljust(0x1000, b"\0") + image


def _run_coralsim(image, entry, halt, log_size, agnostic_ones):
    memory = Memory(extmem_size=256 << 20)
    memory.write(IMAGE, image)
    memory.write(halt, _pack([_op("mpause")]))
    hart, code = Hart(memory), DecodeCache(memory)
    hart.vector.agnostic_ones = agnostic_ones
    hart.pc = entry
    while hart.state == RUNNING:
        hart.execute(code.at(hart.pc))
    assert hart.state == HALTED, hart.trap_message
    return memory.read(_LOG_START, log_size)


def compare(steps, pools, folder, agnostic_ones=False):
    """Return a line for each step on which the two disagree, and each step's outcome on QEMU."""
    program = _Builder(POOLS + len(pools) + 0xFFF & ~0xFFF)
    program.code += [word for number in range(FREE_REGISTERS) for word in _constant(number, 0x0101_0101 * number)]
    program.code += [_op("fmv.w.x", number, number % FREE_REGISTERS) for number in range(32)]
    program.code += [_op("vsetivli", 0, 0, 0)]
    for step in steps:
        program.add(step)
    program.finish()
    log_size = sum(size for _, fields in program.entries for _, size in fields)
    halt = program.pc
    program.code += [*_system_call(_WRITE, 1, _LOG_START, log_size), *_system_call(_EXIT, 0)]

    inputs = program.pc + 0x2000 & ~0xFFF
    begin = [*_constant(INPUT, inputs), *_constant(LOG, _LOG_START), *_constant(LINK, program.start)]
    begin += [_op("jalr", 0, 0, LINK)]
    coralsim_entry = program.pc
    program.code += [*_constant(_A0, _ROUTINE_ADDRESSES["on_trap"]), _op("csrrw", 0, csrs.MTVEC, _A0), *begin]
    qemu_entry = program.pc
    program.code += [
        *_system_call(_SIGALTSTACK, IMAGE, 0),
        *_system_call(_SIGACTION, _SIGILL, IMAGE + 16, 0, 8),
        *begin,
    ]

    image = bytearray(inputs - IMAGE) + _pack(program.inputs)
    for address, content in (
        (IMAGE, _pack([_SIGNAL_STACK, 0, _ROUTINES - _SIGNAL_STACK, 0])),
        (IMAGE + 16, _pack([_ROUTINE_ADDRESSES["on_signal"], _SA_SIGINFO_ONSTACK])),
        (WINDOW, pools[:WINDOW_SIZE]),
        (_ROUTINES, _pack(_ROUTINE_WORDS)),
        (POOLS, pools),
        (program.start, _pack(program.code)),
    ):
        image[address - IMAGE : address - IMAGE + len(content)] = content

    path = folder / "program.elf"
    path.write_bytes(_elf(qemu_entry, image, _LOG_START + log_size - IMAGE))
    path.chmod(0o755)
    cpu = _CPU + (",rvv_ta_all_1s=true,rvv_ma_all_1s=true" if agnostic_ones else "")
    qemu = subprocess.run([outside_program("qemu-riscv32"), "-cpu", cpu, path], capture_output=True, timeout=120)
    assert qemu.returncode == 0 and len(qemu.stdout) == log_size, (qemu.returncode, qemu.stderr)
    ours = _run_coralsim(bytes(image), coralsim_entry, halt, log_size, agnostic_ones)
    return _differences(program.entries, ours, qemu.stdout)


def _differences(entries, ours, theirs):
    lines, outcomes, offset = [], [], 0
    for description, fields in entries:
        outcomes.append(theirs[offset])
        end = offset + sum(size for _, size in fields)
        if ours[offset:end] != theirs[offset:end]:
            details = []
            for name, size in fields:
                mine, reference = (log[offset : offset + size][::-1].hex() for log in (ours, theirs))
                details += [f"{name} is {mine}, QEMU has {reference}"] if mine != reference else []
                offset += size
            lines.append(f"{description}: {'; '.join(details[:3])}")
        offset = end
    return lines, outcomes[:-1]
