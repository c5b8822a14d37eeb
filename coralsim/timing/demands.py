"""The only part of timing that looks at the hart: it turns an execution into a key, and a key into a demand.

The key is what the memo follows. A scalar instruction's demand is made from its key alone, and a vector instruction's
key is the number of its demand, so equal keys mean equal demands. What follows from the data in vector registers goes
to `Deferred`, and the demand has a stand-in for it.
"""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.hart import Hart
from coralsim.core.vector.state import VectorState
from coralsim.isa import kinds
from coralsim.timing.access import MOST_CELLS, Access, KnownAccesses, RowFinder, Rows, encode_scalar, encode_stand_in
from coralsim.timing.addresses import Addresses
from coralsim.timing.deferred import Deferred
from coralsim.timing.demand import Demand
from coralsim.timing.latencies import divider_cycles, float_divider_cycles
from coralsim.timing.operation import Operation
from coralsim.timing.state import EMPTY
from coralsim.timing.table import Table
from coralsim.timing.targets import ROW_BYTES, TO_DTCM, Targets
from coralsim.timing.vector.accesses import VectorAccess, bytes_moved, is_in_order
from coralsim.timing.vector.latencies import IntegerDivider, operand_cycles, scalar_source
from coralsim.timing.vector.split import Shape, registers_for, split_arithmetic
from coralsim.timing.vector.tiles import split_for_tiles
from coralsim.timing.vector.uop import DEFERRED_CYCLES

# A key has one of these below its value.
USUAL: Final = 0  # it went on to the next instruction, and any access was to one row of the DTCM
JUMPED: Final = 1  # the target
_TRAPPED: Final = 2  # the handler
_ACCESSED: Final = 3  # the target of its last byte if that is in a second row, plus 1, above that of its first
_TOOK: Final = 4  # cycles
_NUMBERED: Final = 5
NO_KEY: Final = 7
VALUE_SHIFT: Final = 3

_TYPE_BITS: Final = 6
_TYPE_MASK: Final = (1 << _TYPE_BITS) - 1
_CONFIGURATION_BITS: Final = 14
_STRIDE_BITS: Final = 24
# In place of a pattern, and plus 1 if the access is in order.
_IRREGULAR: Final = 1 << 46
_BYTES_A_DEMAND: Final = 500


@final
class Demands:
    def __init__(self, hart: Hart, targets: Targets, addresses: Addresses, deferred: Deferred) -> None:
        self._hart: Final = hart
        # A sprint is timed after the hart has moved on, so this is put in the state that each instruction met.
        self._stand_in: Final = Hart(hart.memory)
        self._targets: Final = targets
        self._deferred: Final = deferred
        self._addresses: Final = addresses
        self.accesses: Final = KnownAccesses()
        self.vector_divider: Final = IntegerDivider()
        self._finder: Final = RowFinder(targets)
        self._rows: Final = Rows(MOST_CELLS, MOST_CELLS)
        self._numbered: Final[list[Demand]] = []
        self._numbers_by_content: Final[dict[object, int]] = {}
        # From an operation and what it was given to its key.
        self._keys: Final = Table()
        self._vector_accesses = vec[VectorAccess]()
        self._vector_access_numbers: Final = Table()
        self._cycles: i64 = 0
        self._uop_cycles: list[int] = []

    @property
    def size(self) -> i64:
        """About the bytes that it holds."""
        return self.accesses.size + _BYTES_A_DEMAND * i64(len(self._numbered)) + 200 * self._keys.count

    def forget(self) -> None:
        self.accesses.clear()
        self._numbered.clear()
        self._numbers_by_content.clear()
        self._keys.clear()
        self._vector_accesses = vec[VectorAccess]()
        self._vector_access_numbers.clear()

    def read_operands(self, operation: Operation) -> None:
        """Read the operands of an operation that `reads_operands`, before it can overwrite them."""
        if operation.uses_divider:
            self._cycles = divider_cycles(self._hart, operation)
        elif operation.uses_float_unit:
            self._cycles = float_divider_cycles(self._hart, operation)
        else:
            self._uop_cycles = operand_cycles(self._hart, operation, self.vector_divider)

    def key(self, operation: Operation, pc: i64) -> i64:
        """The memo's key for the instruction at `pc`, which has just executed."""
        hart = self._hart
        if hart.trapped:
            return hart.pc << VALUE_SHIFT | _TRAPPED
        if operation.reaches_memory:
            return self._key_of_plugins_accesses(operation)
        if operation.has_uops:
            return self.vector_key(operation)
        if operation.is_memory:
            self._addresses.note(hart.access_address)
            return self.access_key(hart.access_address, operation.access_size)
        if operation.reads_operands:
            return self._cycles << VALUE_SHIFT | _TOOK
        if operation.kind == kinds.FENCE_I:
            self._addresses.note(0)
        jumped = hart.taken if operation.kind == kinds.BRANCH else operation.is_jump or hart.pc != pc + 4
        return hart.pc << VALUE_SHIFT | JUMPED if jumped else i64(USUAL)

    def access_key(self, address: i64, size: i64) -> i64:
        """The memo's key for a scalar load or store."""
        last: i64 = (address + size - 1) & 0xFFFF_FFFF
        targets: i64 = self._targets.target(address)
        if address ^ last >= ROW_BYTES:
            targets |= (self._targets.target(last) + 1) << 8
        return i64(USUAL) if targets == TO_DTCM else targets << VALUE_SHIFT | _ACCESSED

    def demand(self, operation: Operation, key: i64) -> Demand:
        kind, value = key & (1 << VALUE_SHIFT) - 1, key >> VALUE_SHIFT
        if kind == _NUMBERED:
            return self._numbered[value]
        known = operation.usual if kind == USUAL else operation.unusual if key == operation.unusual_key else None
        if known is not None:
            return known
        demand = Demand()
        demand.trapped = kind == _TRAPPED
        demand.target = value if kind == JUMPED or kind == _TRAPPED else i64(EMPTY)
        mispredicted = operation.kind == kinds.BRANCH and (kind == JUMPED) != operation.is_predicted_taken
        demand.redirects = demand.trapped or operation.redirects or mispredicted
        demand.cycles = value if kind == _TOOK else operation.cycles
        if operation.kind == kinds.FENCE_I:
            # It passes through the LSU's queue and slot, and does nothing there.
            demand.access = self.accesses.of(encode_scalar(True, []))
        elif operation.is_memory and not demand.trapped:
            targets = [int(value & 0xFF), int(value >> 8) - 1] if value >> 8 else [int(value)]
            demand.access = self.accesses.of(encode_scalar(operation.stores, targets))
        if kind == USUAL:
            operation.usual = demand
        else:
            operation.unusual_key, operation.unusual = key, demand
        return demand

    def _key_of_plugins_accesses(self, operation: Operation) -> i64:
        rows = self._hart.plugins.rows
        self._addresses.note_elements(vec[i64](rows), len(rows))
        if operation.has_uops:
            return self._key_of(self._vector_demand(self._hart, operation, True, False))
        demand = Demand()
        demand.access = self.accesses.of(self._encode_plugins_accesses())
        return self._key_of(demand)

    def _encode_plugins_accesses(self) -> bytes:
        port = self._hart.plugins
        targets = [int(self._targets.target(row)) for row in port.rows]
        return encode_scalar(port.wrote or len(targets) == 0, targets, True)

    def vector_key(self, operation: Operation) -> i64:
        hart = self._hart
        given: i64 = hart.vector.mtype
        if operation.is_memory:
            if operation.is_strided or operation.is_indexed:
                self._addresses.note_elements(hart.vector.addresses, hart.vector.vl)
            else:
                self._addresses.note(hart.vector.base_address)
            given = self._regular_pattern(operation)
            if given < 0:
                given = self._defer_access(operation)
        elif operation.reads_operands:
            self._defer_cycles(operation)
        elif operation.has_scalar_offset:
            given = scalar_source(hart, operation.instruction)
        return self._key_for(operation, given)

    def pattern_at(self, address: i64) -> i64:
        """Of an unmasked, contiguous access that has one target. It is 0 for an aligned one to the DTCM."""
        return _pattern(0, self._targets.target(address), address)

    def key_for_given(self, operation: Operation, given: i64) -> i64:
        """The memo's key for a vector instruction in a run."""
        index = self._keys.find(operation.word, given)
        if index >= 0:
            return self._keys.cell(index)
        vector, pattern = self._stand_in.vector, given >> _CONFIGURATION_BITS
        vector.vtype, vector.vl = given & _TYPE_MASK, given >> _TYPE_BITS & 0xFF
        vector.base_address = self._targets.start_of(pattern >> 4 & 0xFF) + (pattern & (ROW_BYTES - 1))
        return self._number(self._stand_in, operation, given)

    def _key_for(self, operation: Operation, given: i64) -> i64:
        hart = self._hart
        given = given_to(hart.vector, given)
        if given != operation.last_given:
            index = self._keys.find(operation.word, given)
            operation.last_key = self._keys.cell(index) if index >= 0 else self._number(hart, operation, given)
            operation.last_given = given
        return operation.last_key

    def _defer_access(self, operation: Operation) -> i64:
        """Return what its stand-in has in place of a pattern."""
        vector = self._hart.vector
        layout = self._vector_access(operation, vector)
        layout.find_rows(vector, self._finder, self._deferred.add_access(layout.blank), True)
        return _IRREGULAR + (1 if layout.blank.in_order else 0)

    def _defer_cycles(self, operation: Operation) -> None:
        if operation.kind == kinds.VECTOR_DIVIDE:
            self.vector_divider.commit()
        divides = operation.kind == kinds.VECTOR_DIVIDE or operation.kind == kinds.VECTOR_FLOAT_DIVIDE
        queue = self._deferred.division_cycles if divides else self._deferred.permutation_cycles
        for cycles in self._uop_cycles:
            queue.push(cycles)

    def _key_of(self, demand: Demand) -> i64:
        access = demand.access
        content = (i64(EMPTY) if access is None else access.number, tuple([uop for uop in demand.uops]))  # noqa: C416
        number: i64 = self._numbers_by_content.setdefault(content, len(self._numbered))
        if number == len(self._numbered):
            self._numbered.append(demand)
        return number << VALUE_SHIFT | _NUMBERED

    def _number(self, hart: Hart, operation: Operation, given: i64) -> i64:
        key = self._key_of(self._vector_demand(hart, operation, True, given >> _CONFIGURATION_BITS >= _IRREGULAR))
        self._keys.add(operation.word, given, key, 0)
        return key

    def whole_demand(self, operation: Operation) -> Demand:
        """The demand of a vector instruction that has just executed.

        It defers nothing, and rests on nothing remembered.
        """
        return self._vector_demand(self._hart, operation, False, False)

    def _vector_demand(self, hart: Hart, operation: Operation, is_for_memo: bool, is_irregular: bool) -> Demand:
        instruction, vector, demand = operation.instruction, hart.vector, Demand()
        if operation.is_memory:
            layout = self._vector_access(operation, vector) if is_for_memo else self._new_access(operation, vector)
            if is_irregular:
                encoded, demand.is_deferred = encode_stand_in(layout.flags), True
            else:
                layout.find_rows(vector, self._finder, self._rows, is_for_memo)
                encoded = layout.blank.encoded_with(self._rows)
            demand.access = self.accesses.of(encoded) if is_for_memo else Access(encoded)
            if operation.uses_tiles:
                demand.uops = split_for_tiles(instruction, vector, layout.blank.registers)
            else:
                demand.uops = layout.uops
        elif operation.uses_tiles:
            demand.uops = split_for_tiles(instruction, vector, registers_for(Shape(vector, True).group_bytes))
        else:
            reads = operation.reads_operands
            cycles = self._uop_cycles if reads else operand_cycles(hart, operation, self.vector_divider)
            if reads and is_for_memo:
                cycles, demand.is_deferred = [DEFERRED_CYCLES] * len(cycles), True
            demand.uops = split_arithmetic(instruction, Shape(vector), cycles)
            if operation.reaches_memory:
                encoded = self._encode_plugins_accesses()
                demand.access = self.accesses.of(encoded) if is_for_memo else Access(encoded)
        return demand

    def _vector_access(self, operation: Operation, vector: VectorState) -> VectorAccess:
        given: i64 = given_to(vector, i64(is_in_order(operation, self._stride(operation))))
        index = self._vector_access_numbers.find(operation.word, given)
        if index >= 0:
            return self._vector_accesses[self._vector_access_numbers.cell(index)]
        layout = self._new_access(operation, vector)
        self._vector_access_numbers.add(operation.word, given, len(self._vector_accesses), 0)
        self._vector_accesses = append(self._vector_accesses, layout)
        self.accesses.size += 2 * _BYTES_A_DEMAND + 2 * len(layout.blank.encoded)
        return layout

    def _new_access(self, operation: Operation, vector: VectorState) -> VectorAccess:
        shape = Shape(vector, operation.uses_tiles)
        return VectorAccess(operation, shape, is_in_order(operation, self._stride(operation)))

    def _regular_pattern(self, operation: Operation) -> i64:
        """The target, alignment and stride of an unmasked access that has one of each; otherwise -1."""
        vector = self._hart.vector
        if operation.is_masked or operation.is_indexed:
            return -1
        base, stride = vector.base_address, self._stride(operation)
        if operation.is_strided:
            reach = stride * (vector.vl - 1)
            lowest, highest = base + min(reach, 0), base + max(reach, 0) + bytes_moved(operation, 1)
        else:
            lowest, highest = base, base + bytes_moved(operation, vector.vl)
        if (
            lowest < 0
            or highest > self._targets.run_end(lowest)
            or not -(1 << _STRIDE_BITS) < stride < 1 << _STRIDE_BITS
        ):
            return -1
        return _pattern(stride, self._targets.target(base), base)

    def _stride(self, operation: Operation) -> i64:
        if not operation.is_strided:
            return 0
        return (self._hart.read_x(operation.instruction.rs2) ^ 0x80000000) - 0x80000000


def given_to(vector: VectorState, more: i64) -> i64:
    """All that a vector instruction's demand depends on: its configuration, and perhaps more, such as a pattern."""
    return vector.vtype & _TYPE_MASK | vector.vl << _TYPE_BITS | more << _CONFIGURATION_BITS


def configuration_in(given: i64) -> i64:
    return given & (1 << _CONFIGURATION_BITS) - 1


def with_type(configuration: i64, vtype: i64) -> i64:
    return configuration & ~_TYPE_MASK | vtype & _TYPE_MASK


def is_trap(key: i64) -> bool:
    return key & (1 << VALUE_SHIFT) - 1 == _TRAPPED


def _pattern(stride: i64, target: i64, base: i64) -> i64:
    return ((stride & (2 << _STRIDE_BITS) - 1) << 8 | target) << 4 | base & (ROW_BYTES - 1)
