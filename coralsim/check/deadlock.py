"""Proves that a loop can never end, while the engines stand still.

From the present state it follows every path that the program could take. A register or a byte on which two visits to an
instruction disagree, such as a counter, becomes unknown, and a branch on an unknown goes both ways. It is a deadlock if
no path does anything that could matter, and all of them lead back here.
"""

from dataclasses import dataclass

from coralsim.check.live.monitor import Monitor
from coralsim.check.live.values import compute
from coralsim.config.devices import SOFTWARE_INTERRUPT_BIT
from coralsim.core.bits import WORD
from coralsim.core.csr_file import NO_SUCH_CSR, read_csr
from coralsim.core.hart import MSTATUS_MPIE, RUNNING
from coralsim.core.instruction import Instruction
from coralsim.engines.dma import read_chain
from coralsim.engines.engine import NEVER, Engine
from coralsim.engines.engines import STATUS_ADDRESS
from coralsim.isa import csrs, kinds
from coralsim.machine.runner import Runner
from coralsim.memory.memory import BUS_ERROR, ITCM, UNMAPPED
from coralsim.program import Program

_MOST_STEPS = 1500
_MOST_PLACES = 250
_LONGEST_RING = 4096
_ESCAPES = (
    *(kinds.ECALL, kinds.EBREAK, kinds.MPAUSE, kinds.ILLEGAL),
    *(kinds.VECTOR_LOAD, kinds.VECTOR_STORE),
)

Place = tuple[int, tuple[int, ...]]  # a pc, and the return addresses of the calls made since the search began


class _MayEnd(Exception):
    """A path does something that may end the loop, or that we cannot follow."""


@dataclass
class _State:
    """None is unknown. `memory` has the bytes stored since the search began."""

    registers: list[int | None]
    memory: dict[int, int | None]


class _Search:
    def __init__(self, runner: Runner, monitor: Monitor) -> None:
        self._runner = runner
        self._hart = runner.hart
        self._monitor = monitor
        self.successors: dict[Place, set[Place]] = {}
        # What the loop reads, by pc: a CSR's number, or an address.
        self.csrs_read: dict[int, int] = {}
        self.addresses_read: dict[int, int] = {}
        self.devices_read: dict[int, Engine] = {}
        self.addresses_written: set[int] = set()
        self.reenters_at: int | None = None  # an mret after which the same interrupt is taken again

    def never_ends(self) -> bool:
        here: Place = (self._hart.pc, ())
        states = {here: _State(list(self._hart.x), {})}
        pending = [here]
        for _ in range(_MOST_STEPS):
            if not pending:
                rewrites_itself = any((address & ~3) == pc for address in self.addresses_written for pc, _ in states)
                return not rewrites_itself and self._all_lead_back()
            place = pending.pop()
            state = _State(states[place].registers.copy(), states[place].memory.copy())
            try:
                following = self._step(place, state)
            except _MayEnd:
                return False
            self.successors.setdefault(place, set()).update(following)
            for each in following:
                merged = self._merge(states[each], state) if each in states else state
                if merged != states.get(each):
                    states[each] = merged
                    pending.append(each)
            if len(states) > _MOST_PLACES:
                break
        return False

    def _all_lead_back(self) -> bool:
        """Whether every path returns here. If one does not, the program has yet to reach the loop that holds it."""
        leading = {place for place in self.successors if place[0] == self._hart.pc and self._recurs(place)}
        while more := {place for place, targets in self.successors.items() if targets & leading} - leading:
            leading |= more
        return len(leading) == len(self.successors)

    def _recurs(self, place: Place) -> bool:
        return any(place in targets for targets in self.successors.values())

    def _merge(self, one: _State, other: _State) -> _State:
        registers = [a if a == b else None for a, b in zip(one.registers, other.registers, strict=True)]
        memory = {}
        for address in one.memory.keys() | other.memory.keys():
            value = self._byte(one, address)
            memory[address] = value if value == self._byte(other, address) else None
        return _State(registers, memory)

    def _byte(self, state: _State, address: int) -> int | None:
        if address in state.memory:
            return state.memory[address]
        dma = self._runner.engines.dma
        if not dma.is_stuck() and self._monitor.ownership.dma_writes.find(address, address + 1, dma.finished):
            return None
        return self._runner.memory.peek(address, 1)

    def _step(self, place: Place, state: _State) -> list[Place]:
        """Apply the instruction to `state`, and return where it may go."""
        pc, calls = place
        instruction = self._runner.decoder.at(pc)
        kind, targets, result = instruction.kind, [instruction.next_pc], None
        left, right = state.registers[instruction.rs1], state.registers[instruction.rs2]
        if instruction.layout.is_plugged:
            raise _MayEnd
        if kind in _ESCAPES or (kind == kinds.WFI and not self._hart.mip & self._hart.mie):
            raise _MayEnd
        if instruction.is_integer and left is not None and right is not None:
            result = compute(instruction, left, right, self._monitor.scratch)
        if kind == kinds.BRANCH:
            targets = [pc + instruction.imm] * (result != 0) + targets * (result != 1)
        elif kind in (kinds.JAL, kinds.JALR):
            target = self._address(pc if kind == kinds.JAL else left, instruction) & ~1
            targets, result = [target], instruction.next_pc
            calls = (*calls, result) if instruction.rd else calls[:-1] if calls[-1:] == (target,) else calls
        elif kind in (kinds.LOAD, kinds.FLOAT_LOAD):
            result = self._load(instruction, self._address(left, instruction), state)
        elif kind in (kinds.STORE, kinds.FLOAT_STORE):
            self._store(instruction, self._address(left, instruction), right if kind == kinds.STORE else None, state)
        elif kind == kinds.CSR:
            result = self._access_csr(instruction)
        elif kind == kinds.MRET:
            if not (self._hart.mip & self._hart.mie and self._hart.mstatus & MSTATUS_MPIE):
                raise _MayEnd
            targets, self.reenters_at = [read_csr(self._hart, csrs.MTVEC) & ~3], pc
        if instruction.x_writes:
            state.registers[instruction.rd] = result
        return [(target, calls) for target in targets]

    def _address(self, base: int | None, instruction: Instruction) -> int:
        if base is None:
            raise _MayEnd
        return (base + instruction.imm) & WORD

    def _load(self, instruction: Instruction, address: int, state: _State) -> int | None:
        size, memory = instruction.access_size, self._runner.memory
        if address == STATUS_ADDRESS:
            self.csrs_read[instruction.pc] = csrs.DMA_STATUS
            return self._runner.engines.read_csr(csrs.DMA_STATUS)
        if memory.region(address, size) == UNMAPPED:
            return self._load_register(instruction, address)
        self.addresses_read[instruction.pc] = address
        parts = [self._byte(state, address + offset) for offset in range(size)]
        known = bytes(part for part in parts if part is not None)
        signed = instruction.row.operation in ("lb", "lh")
        return int.from_bytes(known, "little", signed=signed) & WORD if len(known) == size else None

    def _load_register(self, instruction: Instruction, address: int) -> int:
        """Read a register of a plug-in's idle device. A read that changes the device may end the loop."""
        device = self._runner.engines.devices.added_at(address)
        if device is None or instruction.access_size != 4:
            raise _MayEnd
        before = device.save()
        value = device.behaviour.load(address, 4, instruction.pc, False)
        if device.save() != before or value == BUS_ERROR:
            device.restore(before)
            raise _MayEnd
        self.devices_read[instruction.pc] = device
        return value

    def _store(self, instruction: Instruction, address: int, value: int | None, state: _State) -> None:
        size, memory, dma = instruction.access_size, self._runner.memory, self._runner.engines.dma
        polled = dma.descriptor.poll_address if dma.descriptor is not None and dma.descriptor.polls else -4
        if (
            memory.region(address, size) <= ITCM
            or memory.is_watched(address, size)
            or (polled < address + size and address < polled + 4)
            or self._monitor.ownership.descriptors.find(address, address + size, dma.finished)
        ):
            raise _MayEnd
        self.addresses_written.add(address)
        for offset in range(size):
            state.memory[address + offset] = None if value is None else value >> 8 * offset & 0xFF

    def _access_csr(self, instruction: Instruction) -> int | None:
        number, value = instruction.csr, read_csr(self._hart, instruction.csr)
        writes = instruction.row.operation.startswith("csrrw") or instruction.rs1 or instruction.imm
        # Masking and unmasking interrupts is harmless while none is pending, and so is clearing a clear status.
        is_harmless = (number in (csrs.MSTATUS, csrs.MIE) and not self._hart.mip) or (
            number in (csrs.DMA_STATUS, csrs.MATRIX_STATUS) and not value & ~csrs.BUSY_BIT
        )
        if value == NO_SUCH_CSR or (writes and not is_harmless):
            raise _MayEnd
        if number != csrs.MIP and not csrs.DMA_CTRL <= number < csrs.MCYCLE:
            return None
        self.csrs_read[instruction.pc] = number
        return value


def explain_endless_loop(runner: Runner, program: Program, monitor: Monitor) -> tuple[str, int] | None:
    """The message and the pc, if the program is in a loop that nothing can end."""
    search = _Search(runner, monitor)
    if (
        runner.hart.state != RUNNING
        or runner.engines.added_are_busy()
        or _device_may_interrupt(runner)
        or _dma_may_finish(runner, monitor)
        or not search.never_ends()
    ):
        return None
    if search.reenters_at is not None:
        why = "it leaves done set, so the interrupt is taken again at once; write DONE_BIT to the engine's status"
        if not runner.engines.interrupting:
            why = "the interrupt is taken again at once; advance mtimecmp, clear msip, or claim from the PLIC"
        return f"nothing can end this handler: {why}", search.reenters_at
    if search.csrs_read:
        pc, number = min(search.csrs_read.items())
        value = runner.engines.read_csr(number) if number == csrs.DMA_STATUS else read_csr(runner.hart, number)
        reading = f"{csrs.CSR_NAMES[number]} stays {value:#x}"
        return f"nothing can end this poll: {reading}, {_why_still(runner, program, monitor, number)}", pc
    for pc, device in search.devices_read.items():
        return f"nothing can end this poll: the register stays as it is, {_why_idle(program, monitor, device)}", pc
    for pc, address in sorted(search.addresses_read.items()):
        if address not in search.addresses_written:
            why = _why_still(runner, program, monitor, csrs.MIP)
            return f"nothing can end this poll: nothing will write {program.describe(address)}, {why}", pc
    return "nothing can end this loop; a program ends with mpause", min(pc for pc, _ in search.successors)


def _device_may_interrupt(runner: Runner) -> bool:
    """A loop may also poll mip, or enable an interrupt only now and then."""
    devices = runner.engines.devices
    listens_to_host = devices.plic.enabled or runner.hart.mie & SOFTWARE_INTERRUPT_BIT
    return not runner.hart.in_handler and bool(devices.clint.next_cycle != NEVER or listens_to_host)


def _dma_may_finish(runner: Runner, monitor: Monitor) -> bool:
    """A chain that was a ring at its start may have been cut since, or may cut itself."""
    dma = runner.engines.dma
    if not dma.jobs or dma.is_stuck():
        return False
    following = dma.descriptor_address if dma.descriptor is None else dma.descriptor.next
    chain = read_chain(runner.memory, following, _LONGEST_RING) if following else []
    is_ring = bool(chain) and any(each.address == chain[-1].next for each in chain)
    written = monitor.ownership.dma_writes
    return not is_ring or any(written.find(each.address, each.address + 16, dma.finished) for each in chain)


def _why_still(runner: Runner, program: Program, monitor: Monitor, polled: int) -> str:
    dma = runner.engines.dma
    is_matrix = polled >= csrs.KISA
    if dma.jobs and not is_matrix:
        if dma.descriptor is not None and dma.is_stuck():
            return f"as the DMA polls {program.describe(dma.descriptor.poll_address)} for a value that nothing writes"
        return f"as the DMA's chain at {program.describe(dma.jobs[0].first_descriptor)} is a ring"
    if polled == csrs.MIP:
        unheard = runner.hart.mip and not runner.hart.in_handler
        return "as the pending interrupt is masked" if unheard else "as no engine is busy and no interrupt can come"
    return _why_idle(program, monitor, runner.engines.matrix if is_matrix else dma)


def _why_idle(program: Program, monitor: Monitor, engine: Engine) -> str:
    name, last = engine.name, monitor.last_jobs.get(engine.agent)
    if engine.last_problem:
        return f"as the {name} is idle. Earlier, a start came to nothing: {engine.last_problem}"
    if last is None:
        return f"as the {name} was never started" if engine.started == 0 else f"as the {name} is idle"
    line = program.line_at(last.pc)
    where = program.describe(last.pc) + (f" ({line})" if line else "")
    return f"as the {name} is idle: start {last.number:,}, at {where}, was its last and has finished"
