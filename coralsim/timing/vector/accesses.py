"""From a vector load or store to its micro-ops and to the LSU's cells."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.vector.state import VectorState
from coralsim.isa.traits import Addressing
from coralsim.timing import access
from coralsim.timing.access import AccessBuilder
from coralsim.timing.buses import Buses
from coralsim.timing.operation import Operation
from coralsim.timing.retirement import NOTHING, STORE_END
from coralsim.timing.vector import uop as uops
from coralsim.timing.vector.split import REGISTER_BYTES, Shape, pack, registers_for


def bytes_moved(operation: Operation, vl: i64) -> i64:
    """No fewer than the bytes that a unit-stride or strided access moves."""
    return operation.fields * (REGISTER_BYTES if operation.moves_whole_registers else vl * operation.access_size)


@final
class VectorAccess:
    """The data is taken a register at a time, each field's in turn. If the indices are wider than the data, a register
    takes several micro-ops."""

    def __init__(self, operation: Operation, shape: Shape) -> None:
        instruction = operation.instruction
        row = instruction.row
        self._instruction: Final = instruction
        self._stores: Final = operation.stores
        self._flags: Final[i64] = access.VECTOR | (access.TILE if operation.uses_tiles else 0)
        self._indexed: Final = operation.is_indexed
        self._strided: Final = operation.is_strided
        self._sends_operands: Final = self._stores or self._indexed or instruction.masked
        self._encoded_bytes: Final[i64] = row.element_bits // 8
        self._element_bytes: Final[i64] = shape.element_bytes if self._indexed else self._encoded_bytes
        self._fields: i64 = row.fields
        self._elements: i64 = shape.vl
        group_bytes = shape.group_bytes * self._element_bytes // shape.element_bytes
        self._field_registers: Final[i64] = registers_for(
            shape.declared_bytes * self._element_bytes // shape.element_bytes
        )
        if operation.moves_whole_registers:
            group_bytes, self._fields = row.fields * REGISTER_BYTES, 1
            self._elements = group_bytes // self._element_bytes
        elif row.traits.addressing is Addressing.MASK:
            group_bytes, self._elements = REGISTER_BYTES, (shape.vl + 7) // 8
        self._registers: Final[i64] = registers_for(group_bytes)
        self._parts: Final[i64] = registers_for(
            min(group_bytes, REGISTER_BYTES) * self._encoded_bytes // self._element_bytes
        )
        self._cells_a_field: Final[i64] = group_bytes if self._indexed else self._registers * REGISTER_BYTES

    def split(self) -> vec[i64]:
        instruction = self._instruction
        count = self._registers * self._fields * self._parts
        split = vec[i64]()
        for index in range(count):
            part = index % self._parts
            field = index // self._parts % self._fields
            register = index // self._parts // self._fields
            data = instruction.rd + field * self._field_registers + register
            flags: i64 = uops.LAST if index == count - 1 else 0
            flags |= uops.HAS_RESULT if part == self._parts - 1 else 0
            flags |= (uops.SENDS_OPERANDS if self._sends_operands else 0) | (0 if self._stores else uops.WRITES_V)
            reads: i64 = (1 if instruction.masked else 0) | (1 << data if self._stores else 0)
            if self._indexed:
                reads |= 1 << instruction.rs2 + register * self._encoded_bytes // self._element_bytes + part
            ports: i64 = (1 if self._stores else 0) + (1 if self._indexed else 0)
            split = append(split, pack(uops.MEMORY, flags, data, reads, ports, 0))
        return split

    def encode_access(self, vector: VectorState, buses: Buses, stride: i64) -> bytes:
        instruction, size, fields = self._instruction, self._element_bytes, self._fields
        ordered = instruction.row.traits.addressing is Addressing.ORDERED_INDEXED
        flags: i64 = self._flags | (access.WRITES if self._stores else 0)
        # A stride register that holds zero demands every access; x0 as the stride does not.
        if ordered or (self._strided and stride == 0 and instruction.rs2 != 0):
            flags |= access.IN_ORDER
        registers = self._registers * fields
        event: i64 = STORE_END + instruction.pc if self._stores else NOTHING
        chunks = registers * self._parts if self._sends_operands else 0
        builder = AccessBuilder(buses, event, flags, chunks, registers, self._parts)
        masked = instruction.masked
        part_bytes = min(REGISTER_BYTES, REGISTER_BYTES * size // self._encoded_bytes)
        for element in range(self._cells_a_field // size):
            in_body = element < self._elements
            active = in_body and (not masked or vector.mask_bit(element))
            state: i64 = access.AWAITS_OPERANDS if self._sends_operands else access.AWAITS_BUS
            if not in_body and not self._stores and not self._indexed:
                state = access.AWAITS_WRITEBACK
            address = vector.base_address + element * fields * size
            if (self._strided or self._indexed) and in_body:
                address = vector.addresses[element]
            register, offset = element * size // REGISTER_BYTES, element * size % REGISTER_BYTES
            for field in range(fields):
                chunk = (register * fields + field) * self._parts + offset // part_bytes
                for byte in range(size):
                    builder.add(address + field * size + byte, chunk, state, active)
        return builder.finish()
