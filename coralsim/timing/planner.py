"""The only part of timing that looks at the hart: it turns an execution into a key, and a key into a plan.

Two executions of one instruction have the same key only if they have the same plan. The key is what the memo follows,
so it is cheap; a plan is built only when the memo has not met the key.
"""

from typing import Final, final

from mypy_extensions import i64

from coralsim.core.hart import Hart
from coralsim.isa import kinds
from coralsim.timing import access
from coralsim.timing.access import Access, AccessBuilder
from coralsim.timing.buses import ROW_BYTES, Buses
from coralsim.timing.demand import Demand
from coralsim.timing.latencies import divider_cycles, float_divider_cycles
from coralsim.timing.operation import Operation, is_predicted_taken
from coralsim.timing.retirement import NOTHING, STORE_END
from coralsim.timing.vector.accesses import VectorAccess, bytes_moved
from coralsim.timing.vector.latencies import IntegerDivider, operand_cycles, scalar_source
from coralsim.timing.vector.split import Shape, registers_for, split_arithmetic
from coralsim.timing.vector.tiles import split_for_tiles

_TRAPPED: Final = 1 << 62
_DESCRIBED: Final = 1 << 61  # the rest of the key numbers a description that is too long for it
_CONFIGURATION_BITS: Final = 14
_STRIDE_BITS: Final = 24


@final
class Planner:
    def __init__(self, hart: Hart, buses: Buses) -> None:
        self._hart: Final = hart
        self._buses: Final = buses
        self.vector_divider: Final = IntegerDivider()
        self._descriptions: Final[dict[object, int]] = {}
        # About how many bytes those and the operations' plans take.
        self.size: i64 = 0
        self._cycles: i64 = 0
        self._uop_cycles: list[int] = []
        self._access = b""

    def forget(self) -> None:
        self._descriptions.clear()
        self.size = 0

    def read_operands(self, operation: Operation) -> None:
        """For an operation that `reads_operands`, before it can overwrite them."""
        if operation.uses_divider:
            self._cycles = divider_cycles(self._hart, operation)
        elif operation.uses_float_unit:
            self._cycles = float_divider_cycles(self._hart, operation)
        else:
            self._uop_cycles = operand_cycles(self._hart, operation, self.vector_divider)

    def key(self, operation: Operation) -> i64:
        hart, kind = self._hart, operation.kind
        if hart.trapped:
            return _TRAPPED | hart.pc
        if kind == kinds.ALU:
            return 0
        if kind == kinds.BRANCH:
            return 1 if hart.taken else 0
        if operation.has_uops:
            return self._vector_key(operation)
        if operation.is_memory:
            address = hart.access_address
            last = address + operation.access_size - 1
            if (address ^ last) < ROW_BYTES:
                return self._buses.target(address)
            return 1 << 16 | self._buses.target(last) << 8 | self._buses.target(address)
        return self._cycles if operation.reads_operands else hart.pc

    def _vector_key(self, operation: Operation) -> i64:
        vector = self._hart.vector
        configuration = vector.vtype & 0x3F | vector.vl << 6
        if operation.is_memory:
            pattern = self._regular_pattern(operation)
            if pattern >= 0:
                return configuration | pattern << _CONFIGURATION_BITS
            self._access = self._encode_vector_access(operation)
            return configuration | self._describe(self._access)
        if operation.reads_operands:
            if operation.kind == kinds.VECTOR_DIVIDE:
                self.vector_divider.remembered = self.vector_divider.afterwards
            return configuration | self._describe(tuple(self._uop_cycles))
        if operation.has_scalar_offset:
            return configuration | scalar_source(self._hart, operation.instruction) << _CONFIGURATION_BITS
        return configuration | vector.mtype << _CONFIGURATION_BITS

    def _regular_pattern(self, operation: Operation) -> i64:
        """The target, alignment and stride of an unmasked access that has one of each; otherwise -1."""
        vector = self._hart.vector
        if operation.instruction.masked or operation.is_indexed:
            return -1
        base, stride = vector.base_address, self._stride(operation)
        if operation.is_strided:
            reach = stride * (vector.vl - 1)
            lowest, highest = base + min(reach, 0), base + max(reach, 0) + bytes_moved(operation, 1)
        else:
            lowest, highest = base, base + bytes_moved(operation, vector.vl)
        if lowest < 0 or highest > self._buses.run_end(lowest) or not -(1 << _STRIDE_BITS) < stride < 1 << _STRIDE_BITS:
            return -1
        return ((stride + (1 << _STRIDE_BITS)) << 8 | self._buses.target(base)) << 4 | base % ROW_BYTES

    def _stride(self, operation: Operation) -> i64:
        if not operation.is_strided:
            return 0
        return (self._hart.read_x(operation.instruction.rs2) ^ 0x80000000) - 0x80000000

    def _describe(self, description: bytes | tuple[int, ...]) -> i64:
        number = self._descriptions.get(description)
        if number is None:
            number = self._descriptions[description] = len(self._descriptions)
            self.size += 100 + len(description)
        return _DESCRIBED | i64(number) << _CONFIGURATION_BITS

    def _encode_vector_access(self, operation: Operation) -> bytes:
        vector = self._hart.vector
        return VectorAccess(operation, Shape(vector, operation.uses_tiles)).encode_access(
            vector, self._buses, self._stride(operation)
        )

    def plan(self, operation: Operation, key: i64) -> Demand:
        """The plan of the instruction that has just executed."""
        plan = operation.plans.get(key)
        if plan is None:
            plan = operation.plans[key] = self.build(operation, key)
            self.size += 400 + (0 if plan.access is None else 2 * len(plan.access.encoded))
        return plan

    def draft(self, operation: Operation) -> Demand:
        """In place of `key` and `plan`, where nothing is recorded. The next call may overwrite the result."""
        return self.plan(operation, self.key(operation))

    def build(self, operation: Operation, key: i64) -> Demand:
        hart, instruction, kind = self._hart, operation.instruction, operation.kind
        plan = Demand(hart.pc)
        plan.trapped = hart.trapped
        plan.redirects = hart.trapped or operation.redirects
        if hart.trapped:
            return plan
        if kind == kinds.BRANCH:
            plan.redirects = hart.taken != is_predicted_taken(instruction)
        elif operation.is_vector and operation.is_memory:
            plan.access = Access(self._access if key & _DESCRIBED else self._encode_vector_access(operation))
            if operation.uses_tiles:
                plan.uops = split_for_tiles(instruction, hart.vector, plan.access.registers)
            else:
                plan.uops = VectorAccess(operation, Shape(hart.vector)).split()
        elif operation.uses_tiles:
            plan.uops = split_for_tiles(instruction, hart.vector, registers_for(Shape(hart.vector, True).group_bytes))
        elif operation.is_memory:
            plan.access = Access(self._encode_scalar_access(operation))
        elif kind == kinds.FENCE_I:
            # It passes through the LSU's queue and slot, and does nothing there.
            plan.access = Access(AccessBuilder(self._buses, NOTHING, access.WRITES).finish())
        elif operation.has_uops:
            cycles = self._uop_cycles if key & _DESCRIBED else operand_cycles(hart, operation, self.vector_divider)
            plan.uops = split_arithmetic(instruction, Shape(hart.vector), cycles)
        elif operation.reads_operands:
            plan.cycles = self._cycles
        elif operation.uses_float_unit:
            plan.cycles = operation.cycles
        return plan

    def _encode_scalar_access(self, operation: Operation) -> bytes:
        """All the bytes in one row fare alike, so one cell stands for them."""
        instruction, address = operation.instruction, self._hart.access_address
        stores = operation.stores
        event = STORE_END + instruction.pc if stores else operation.write
        builder = AccessBuilder(self._buses, event, access.WRITES if stores else 0)
        for row in range(address // ROW_BYTES, (address + operation.access_size - 1) // ROW_BYTES + 1):
            builder.add(row * ROW_BYTES, 0, access.AWAITS_BUS, True)
        return builder.finish()
