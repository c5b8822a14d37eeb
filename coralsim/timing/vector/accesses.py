"""From a vector load or store to its micro-ops and to the LSU's cells."""

from typing import Final, final

from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.bits import trailing_zeros
from coralsim.core.vector.state import VectorState
from coralsim.isa.traits import Addressing
from coralsim.timing import access
from coralsim.timing.access import AccessBuilder
from coralsim.timing.operation import Operation
from coralsim.timing.vector import uop as uops
from coralsim.timing.vector.split import REGISTER_BYTES, Shape, pack, registers_for


def bytes_moved(operation: Operation, vl: i64) -> i64:
    """No fewer than the bytes that a unit-stride or strided access moves."""
    return operation.fields * (i64(REGISTER_BYTES) if operation.moves_whole_registers else vl * operation.access_size)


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
        self._ordered: Final = row.traits.addressing is Addressing.ORDERED_INDEXED
        self.uops = vec[i64]()
        self.uops = self._split()

    def _split(self) -> vec[i64]:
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
            reads: i64 = (1 if instruction.masked else 0) | (1 << data if self._stores else i64(0))
            if self._indexed:
                reads |= 1 << instruction.rs2 + register * self._encoded_bytes // self._element_bytes + part
            ports: i64 = (1 if self._stores else 0) + (1 if self._indexed else 0)
            split = append(split, pack(uops.MEMORY, flags, data, reads, ports, 0))
        return split

    def encode(self, vector: VectorState, builder: AccessBuilder, stride: i64, thins: bool) -> bytes:
        size, fields, masked = self._element_bytes, self._fields, self._instruction.masked
        flags: i64 = self._flags | (access.WRITES if self._stores else 0)
        # A stride register that holds zero demands every access; x0 as the stride does not.
        if self._ordered or (self._strided and stride == 0 and self._instruction.rs2 != 0):
            flags |= access.IN_ORDER
        is_contiguous = not self._strided and not self._indexed
        builder.begin(flags, thins and (is_contiguous or not self._stores))
        state: i64 = access.AWAITS_OPERANDS if self._sends_operands else access.AWAITS_BUS
        tail_state: i64 = state if self._stores or self._indexed else i64(access.AWAITS_WRITEBACK)
        part_shift = trailing_zeros(min(REGISTER_BYTES, REGISTER_BYTES * size // self._encoded_bytes))
        for element in range(self._cells_a_field // size):
            offset: i64 = element * size
            chunk: i64 = (offset >> 4) * fields * self._parts + ((offset & 15) >> part_shift)
            in_body = element < self._elements
            is_active = in_body and (not masked or vector.mask_bit(element))
            start: i64 = vector.base_address if is_contiguous or not is_active else vector.addresses[element]
            address: i64 = start + offset * fields if is_contiguous else start
            for _field in range(fields):
                for _byte in range(size):
                    if is_active:
                        builder.add(address, i64(0) if is_contiguous else element, start, chunk, state)
                    else:
                        builder.add_inactive(chunk, state if in_body else tail_state)
                    address += 1
                chunk += self._parts
        registers = self._registers * fields
        return builder.finish(
            flags, registers * self._parts if self._sends_operands else i64(0), registers, self._parts
        )
