"""The architectural state of the core, and how traps change it."""

from typing import Any, Final, final

from librt.vecs import vec
from mypy_extensions import i64, u32

from coralsim.config.devices import EXTERNAL_INTERRUPT_BIT, SOFTWARE_INTERRUPT_BIT
from coralsim.config.extensions import CORE_MISA
from coralsim.core import causes
from coralsim.core.access import Load, Store
from coralsim.core.bits import WORD, put_word
from coralsim.core.control import Branch, Jump
from coralsim.core.floating import FloatArithmetic
from coralsim.core.instruction import Instruction
from coralsim.core.integer import Arithmetic
from coralsim.core.plugged import PluginPort
from coralsim.core.vector.state import VectorState
from coralsim.core.zvt.tiles import Tiles
from coralsim.isa import csrs
from coralsim.memory.memory import Memory

# The values of `Hart.state`. A run loop leaves its fast path on anything but RUNNING.
RUNNING: Final = 0
INTERRUPT_DUE: Final = 1  # call `take_interrupt` before the next instruction
WAITING: Final = 2  # in wfi, until `set_pending` wakes it
HALTED: Final = 3  # by mpause. From here on, `pc` is that of the instruction that ended the run
AT_EBREAK: Final = 4
FAULTED: Final = 5  # by a trap with no handler installed
HUNG: Final = 6  # by an erratum of the chip, which `trap_message` explains

# The bits of `Hart.untimed`: what the run has met that the model does not time as the RTL does.
MEMORY_FAULT: Final = 1
INTERRUPT: Final = 2
VSTART: Final = 4
VECTOR_TRAP: Final = 8

_ADDRESS_FAULTS: Final = (causes.MISALIGNED_TARGET, causes.FETCH_FAULT, causes.LOAD_FAULT, causes.STORE_FAULT)

MSTATUS_MIE: Final = 0x08
MSTATUS_MPIE: Final = 0x80

# fmt: off
_PLAIN_STATE: Final = (
    "pc", "state", "cycle", "instructions", "fflags", "frm",
    "mstatus", "mie", "mip", "mcycle_offset", "minstret_offset",
    "handler_installed", "in_handler", "trap_pc", "trap_cause", "trap_message",
)
# Snapshots of the first release lack these.
_LATER_STATE: Final = (
    "trap_instruction", "traps_in_a_row", "untimed",
    "scalar_fflags", "float_port_word", "float_port_value", "float_port_victims",
)
# fmt: on


class EngineCsrs:
    """CSRs that live outside the core. This base has none."""

    def read(self, number: i64) -> i64:
        """The value, or -1 if there is no such CSR. Reading changes nothing."""
        return -1

    def write(self, number: i64, value: i64) -> None:
        """Called only for a number that `read` knows."""


class FlowListener:
    """Hears of jumps and traps before they take effect. That is far cheaper than observing every instruction."""

    def on_jump(self, jump: Instruction, target: i64) -> None:
        """A jal or a jalr."""

    def on_trap(self, pc: i64, is_interrupt: bool) -> None:
        """A trap at `pc`, whether or not it has a handler."""

    def on_trap_return(self) -> None:
        """An mret."""


@final
class Hart:
    def __init__(self, memory: Memory, misa: i64 = CORE_MISA) -> None:
        self.memory: Final = memory
        self.misa: Final = misa
        self.engine_csrs: EngineCsrs = EngineCsrs()
        self.plugins: PluginPort = PluginPort()
        self.flow: FlowListener | None = None
        self.x: Final = vec[u32]([0] * 32)
        self.f: Final = vec[u32]([0] * 32)
        self.vector: Final = VectorState()
        self.tiles: Tiles | None = None
        self.pc: i64 = 0
        self.state: i64 = RUNNING
        # The run loop sets this before `execute`.
        self.cycle: i64 = 0
        # All that were executed, the trapping ones too.
        self.instructions: i64 = 0

        # About the last instruction: whether it trapped, whether it was taken if it was a conditional branch, and its
        # address if it was a scalar or float load or store.
        self.trapped = False
        self.taken = False
        self.access_address: i64 = 0

        self.fflags: i64 = 0
        self.frm: i64 = 0
        self.mstatus: i64 = 0  # only the two bits that can change
        self.mie: i64 = 0
        self.mip: i64 = 0
        self.mcycle_offset: int = 0
        self.minstret_offset: int = 0
        # The CSRs that are plain storage, once written. `csr_file` reads and writes them all by number.
        self.stored_csrs: Final[dict[int, int]] = {}

        self.handler_installed = False
        # Between a trap and its mret. An ebreak leaves the three fields below alone, so when a default handler gives
        # up they still tell what went wrong.
        self.in_handler = False
        self.trap_pc: i64 = 0
        self.trap_cause: i64 = 0
        self.trap_message = ""
        self.trap_instruction: i64 = -1  # the count of `instructions` at that trap
        self.traps_in_a_row: i64 = 0  # from one place
        self.untimed: i64 = 0

        self.has_chip_divider = False
        # Whether an instruction that may meet an erratum must take the long way, and what is kept to tell if it does.
        self.watches_errata = False
        self.scalar_fflags: i64 = 0  # without those that only vector instructions raised
        # Of the last scalar float operation: its word, the f register in its field of rs1 as it found it, and a bit for
        # each register that a vector instruction could be given that one for.
        self.float_port_word: i64 = 0
        self.float_port_value: i64 = 0
        self.float_port_victims: i64 = 0
        self.float_port_is_brief = False  # it is surely over for all but the next instruction

    def add_zvt(self, is_version_0_3: bool) -> None:
        self.tiles = Tiles(self, is_version_0_3)
        self.vector.has_altfmt = True

    def execute(self, instruction: Instruction) -> None:
        """Run the instruction at `pc`."""
        # Not `instruction.next_pc`: the host could then not start on the next look-up until this one had finished.
        self.pc = (self.pc + 4) & WORD
        self.instructions += 1
        self.trapped = False
        # Each test makes the call a direct one. Hosts predict these branches, while an indirect call whose target
        # keeps changing can cost more than the instruction itself.
        if isinstance(instruction, Arithmetic):
            instruction.execute(self)
        elif isinstance(instruction, Load):
            instruction.execute(self)
        elif isinstance(instruction, Branch):
            instruction.execute(self)
        elif isinstance(instruction, Store):
            instruction.execute(self)
        elif isinstance(instruction, FloatArithmetic):
            instruction.execute(self)
        elif isinstance(instruction, Jump):
            instruction.execute(self)
        else:
            instruction.execute(self)

    def read_x(self, number: i64) -> i64:
        return i64(self.x[number])

    def write_x(self, number: i64, value: i64) -> None:
        """Write the low 32 bits of any value."""
        if number != 0:
            put_word(self.x, number, value)

    def read_f(self, number: i64) -> i64:
        return i64(self.f[number])

    def write_f(self, number: i64, value: i64) -> None:
        put_word(self.f, number, value)

    def trap(self, pc: i64, cause: i64, value: i64, message: str) -> None:
        """Abandon the instruction at `pc`. `value` goes to mtval unless it is negative."""
        self.trapped = True
        self.minstret_offset -= 1
        if value >= 0:
            self.stored_csrs[csrs.MTVAL] = value
        self._enter_handler(pc, cause, message)

    def set_pending(self, interrupts: i64) -> None:
        self.mip = interrupts
        self.review_interrupts()

    def review_interrupts(self) -> None:
        """Bring `state` up to date after a change to mstatus, mie or mip."""
        if self.state >= HALTED:
            return
        if self.mip & self.mie != 0:
            self.state = INTERRUPT_DUE if self.mstatus & MSTATUS_MIE != 0 else RUNNING
        elif self.state == INTERRUPT_DUE:
            self.state = RUNNING

    def take_interrupt(self) -> None:
        due: i64 = self.mip & self.mie
        if due & EXTERNAL_INTERRUPT_BIT:
            cause: i64 = causes.EXTERNAL_INTERRUPT
        else:
            cause = causes.SOFTWARE_INTERRUPT if due & SOFTWARE_INTERRUPT_BIT else causes.TIMER_INTERRUPT
        self._enter_handler(self.pc, cause, f"an enabled {causes.CAUSE_NAMES[cause]} arrived")

    def stop(self, pc: i64, state: i64) -> None:
        self.pc = pc
        self.state = state

    def hang(self, pc: i64, culprit: i64, message: str) -> None:
        """End the run at `pc`, for an erratum of the instruction at `culprit`."""
        self.trapped = True
        self.trap_pc, self.trap_cause, self.trap_message = culprit, causes.ILLEGAL_INSTRUCTION, message
        self.stop(pc, HUNG)

    def record_cause(self, cause: i64) -> None:
        """Set mcause and push the interrupt enable, as traps and ebreak both do."""
        self.stored_csrs[csrs.MCAUSE] = cause
        self.mstatus = MSTATUS_MPIE if self.mstatus & MSTATUS_MIE != 0 else 0

    def return_from_handler(self) -> None:
        if self.flow is not None:
            self.flow.on_trap_return()
        self.pc = self.stored_csrs.get(csrs.MEPC, 0) & ~3
        self.mstatus = MSTATUS_MPIE | (MSTATUS_MIE if self.mstatus & MSTATUS_MPIE != 0 else 0)
        self.in_handler = False
        self.review_interrupts()

    def save(self) -> dict[str, Any]:
        """The state without the memory, as data that JSON can hold."""
        saved: dict[str, Any] = {name: getattr(self, name) for name in _PLAIN_STATE + _LATER_STATE}
        saved["x"] = list(self.x)
        saved["f"] = list(self.f)
        saved["csrs"] = {csrs.CSR_NAMES[number]: value for number, value in self.stored_csrs.items()}
        saved["vector"] = self.vector.save()
        if self.tiles is not None:
            saved["zvt"] = self.tiles.save(self)
        return saved

    def restore(self, saved: dict[str, Any]) -> None:
        for name in _PLAIN_STATE:
            setattr(self, name, saved[name])
        for name in _LATER_STATE:
            setattr(self, name, saved.get(name, self.fflags if name == "scalar_fflags" else 0))
        self.float_port_is_brief = False
        for number in range(32):
            self.write_x(number, saved["x"][number])
            self.write_f(number, saved["f"][number])
        self.stored_csrs.clear()
        for name, value in saved["csrs"].items():
            self.stored_csrs[csrs.CORE_CSRS[name]] = value
        self.vector.restore(saved["vector"])
        if self.tiles is not None:
            self.tiles.restore(self, saved["zvt"])

    def _enter_handler(self, pc: i64, cause: i64, message: str) -> None:
        if self.flow is not None:
            self.flow.on_trap(pc, cause & causes.INTERRUPT_BIT != 0)
        self.traps_in_a_row = self.traps_in_a_row + 1 if pc == self.trap_pc else i64(1)
        self.trap_instruction = self.instructions
        self.trap_pc = pc
        self.trap_cause = cause
        self.trap_message = message
        self.stored_csrs[csrs.MEPC] = pc
        self.record_cause(cause)
        if self.handler_installed:
            self.pc = self.stored_csrs.get(csrs.MTVEC, 0) & ~3
            self.state = RUNNING
            self.in_handler = True
            self.untimed |= INTERRUPT if cause & causes.INTERRUPT_BIT else 0
            self.untimed |= MEMORY_FAULT if cause in _ADDRESS_FAULTS else 0
        else:
            # The hardware would go to address 0 and start again, which hides the cause.
            self.stop(pc, FAULTED)
