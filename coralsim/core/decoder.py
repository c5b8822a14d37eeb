"""From an address to its decoded instruction."""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.config.extensions import CORE_NAMES
from coralsim.config.presets import presets_with
from coralsim.core import causes
from coralsim.core.access import Load, Store
from coralsim.core.control import Branch, Jump
from coralsim.core.floating import FloatArithmetic
from coralsim.core.hart import Hart
from coralsim.core.instruction import Instruction
from coralsim.core.integer import Arithmetic
from coralsim.core.layout import layout_of
from coralsim.core.plugged import Plugged
from coralsim.core.system import SYSTEM
from coralsim.core.vector.decode import decode_vector
from coralsim.core.zvt.decode import decode_zvt
from coralsim.isa import kinds
from coralsim.isa.foreign import explain_illegal
from coralsim.isa.row import PLUGIN, Row
from coralsim.isa.table import find_row
from coralsim.isa.traits import CLASSES, Unit
from coralsim.isa.zvt import ZVT, ZVT_0_3
from coralsim.memory.memory import BUS_ERROR, Memory

_FAMILIES: Final[dict[int, type[Instruction]]] = {
    **dict.fromkeys((kinds.ALU, kinds.MULTIPLY, kinds.DIVIDE), Arithmetic),
    kinds.BRANCH: Branch,
    **dict.fromkeys((kinds.JAL, kinds.JALR), Jump),
    **dict.fromkeys((kinds.LOAD, kinds.FLOAT_LOAD), Load),
    **dict.fromkeys((kinds.STORE, kinds.FLOAT_STORE), Store),
    **dict.fromkeys((kind for kind, timing in CLASSES.items() if timing.unit is Unit.FLOAT), FloatArithmetic),
}
_NO_ROW: Final = Row("illegal", 0, (), kinds.ILLEGAL, "", "illegal")
_SLOTS: Final = 8192
_MOST_DECODED: Final = 1 << 19


@final
class Illegal(Instruction):
    def execute(self, hart: Hart) -> None:
        current = find_row(self.word)
        row = current or find_row(self.word, frozenset((ZVT_0_3,)))
        if row is None:
            message = explain_illegal(self.word)
        elif row.extension == ZVT and hart.tiles is not None:
            version = "0.4" if current else "0.3"
            message = f"{self.word:#010x} is {row.mnemonic} in version {version} of Zvt: --set zvt.version={version}"
        else:
            message = f"{row.mnemonic} is of {row.extension}, which is only on --machine {presets_with(row.extension)}"
        self.trap_illegal(hart, message)


@final
class Unfetchable(Instruction):
    def execute(self, hart: Hart) -> None:
        if self.pc & 3 != 0:
            hart.trap(self.pc, causes.MISALIGNED_TARGET, self.pc, f"the pc {self.pc:#x} is not a multiple of 4")
        elif self.pc >= hart.memory.fetch_end:
            message = f"fetch from {self.pc:#x}: this core has code only in its ITCM, since core.outer_fetch is false"
            hart.trap(self.pc, causes.FETCH_FAULT, 0, message)
        else:
            message = f"fetch from {self.pc:#x}, where there is no memory: {hart.memory.describe_map()}"
            hart.trap(self.pc, causes.FETCH_FAULT, 0, message)


def decode(pc: i64, word: i64, extensions: frozenset[str] = CORE_NAMES, added: tuple[Row, ...] = ()) -> Instruction:
    row = find_row(word, extensions, added)
    if row is not None and row.extension == PLUGIN:
        return Plugged(pc, word, row)
    if row is None or row.extension not in extensions:
        return Illegal(pc, word, _NO_ROW)
    if row.extension == ZVT:
        return decode_zvt(pc, word, row)
    if layout_of(row).is_vector:
        return decode_vector(pc, word, row)
    family = _FAMILIES[row.kind] if row.kind in _FAMILIES else SYSTEM[row.operation]
    return family(pc, word, row)


@final
class DecodeCache:
    """The instructions in a memory. It holds no state of the machine, and notices for itself when code is written."""

    def __init__(self, memory: Memory, extensions: frozenset[str] = CORE_NAMES, added: tuple[Row, ...] = ()) -> None:
        self._memory: Final = memory
        self._extensions: Final = extensions
        self._added: Final = added
        # By word and address, so an overlay that comes back has the same instructions as before.
        self._decoded: Final[dict[int, Instruction]] = {}
        # Direct-mapped, in front of the dictionary.
        self._recent: Final = vec[Instruction]([Unfetchable(-1, 0, _NO_ROW)] * _SLOTS)

    def at(self, pc: i64) -> Instruction:
        """There is one at every address: where nothing can be fetched or decoded, it traps when executed."""
        instruction = self._recent[pc >> 2 & (_SLOTS - 1)]
        if instruction.pc == pc and instruction.fetched_at == self._memory.code_writes:
            return instruction
        return self._fetch(pc, instruction)

    def _fetch(self, pc: i64, instruction: Instruction) -> Instruction:
        word: i64 = self._memory.fetch(pc) if pc & 3 == 0 else i64(BUS_ERROR)
        if instruction.pc != pc or instruction.word != word:
            key: i64 = ~pc if word == BUS_ERROR else word << 30 | pc >> 2
            known = self._decoded.get(key)
            if known is None:
                if len(self._decoded) == _MOST_DECODED:
                    self._decoded.clear()
                if word == BUS_ERROR:
                    known = Unfetchable(pc, 0, _NO_ROW)
                else:
                    known = decode(pc, word, self._extensions, self._added)
                self._decoded[key] = known
            instruction = self._recent[pc >> 2 & (_SLOTS - 1)] = known
        instruction.fetched_at = self._memory.code_writes
        return instruction
