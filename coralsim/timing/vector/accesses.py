"""From a vector load or store to its micro-ops and to the LSU's cells."""

from typing import Final, final

from librt.strings import BytesWriter, write_i64_le
from librt.vecs import append, vec
from mypy_extensions import i64

from coralsim.core.bits import trailing_zeros
from coralsim.core.vector.registers import element as element_at
from coralsim.core.vector.state import VectorState
from coralsim.isa.traits import Addressing
from coralsim.timing import access
from coralsim.timing.access import Access, RowFinder, Rows
from coralsim.timing.operation import Operation
from coralsim.timing.vector import uop as uops
from coralsim.timing.vector.split import REGISTER_BYTES, Shape, pack, registers_for

_MASK_WORD_BITS: Final = 32


def bytes_moved(operation: Operation, vl: i64) -> i64:
    """No fewer than the bytes that a unit-stride or strided access moves."""
    return operation.fields * (i64(REGISTER_BYTES) if operation.moves_whole_registers else vl * operation.access_size)


def is_in_order(operation: Operation, stride: i64) -> bool:
    """A stride register that holds zero demands every access; x0 as the stride does not."""
    return operation.is_ordered or (operation.is_strided and stride == 0 and operation.instruction.rs2 != 0)


@final
class VectorAccess:
    """The data is taken a register at a time, each field's in turn. If the indices are wider than the data, a register
    takes several micro-ops."""

    def __init__(self, operation: Operation, shape: Shape, in_order: bool) -> None:
        instruction = operation.instruction
        row = instruction.row
        self._instruction: Final = instruction
        self._stores: Final = operation.stores
        flags: i64 = access.VECTOR | (access.TILE if operation.uses_tiles else 0)
        self.flags: Final[i64] = flags | (access.WRITES if self._stores else 0) | (access.IN_ORDER if in_order else 0)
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
        # The bytes of data in a chunk are 2 to the power of this.
        self._part_shift: Final[i64] = trailing_zeros(
            min(REGISTER_BYTES, REGISTER_BYTES * self._element_bytes // self._encoded_bytes)
        )
        self.uops: Final = self._split()
        # The access with no cell active.
        self.blank: Final = Access(self._encode_blank())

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

    def _first_chunk(self, element: i64) -> i64:
        """The chunk that holds the element's first field."""
        offset: i64 = element * self._element_bytes
        return (offset >> 4) * self._fields * self._parts + ((offset & 15) >> self._part_shift)

    def _encode_blank(self) -> bytes:
        writer = BytesWriter()
        state: i64 = access.AWAITS_OPERANDS if self._sends_operands else access.AWAITS_WRITEBACK
        tail_state: i64 = state if self._stores or self._indexed else i64(access.AWAITS_WRITEBACK)
        for element in range(self._cells_a_field // self._element_bytes):
            for field in range(self._fields):
                chunk: i64 = self._first_chunk(element) + field * self._parts
                for _byte in range(self._element_bytes):
                    write_i64_le(writer, access.any_cell(chunk, state if element < self._elements else tail_state))
        registers = self._registers * self._fields
        chunks: i64 = registers * self._parts if self._sends_operands else i64(0)
        write_i64_le(writer, access.header(self.flags, chunks, registers, self._parts, 0))
        return writer.getvalue()

    def find_rows(self, vector: VectorState, finder: RowFinder, rows: Rows, thins: bool) -> None:
        size, fields, masked = self._element_bytes, self._fields, self._instruction.masked
        is_contiguous = not self._strided and not self._indexed
        finder.begin(rows, self.flags, thins and (is_contiguous or not self._stores))
        elements: i64 = min(self._elements, self._cells_a_field // size)
        for first in range(i64(0), elements, _MASK_WORD_BITS):
            active: i64 = (i64(1) << min(elements - first, _MASK_WORD_BITS)) - 1
            if masked:
                active &= element_at(vector.registers, 0, first // _MASK_WORD_BITS, _MASK_WORD_BITS // 8)
            while active != 0:
                element: i64 = first + trailing_zeros(active)
                active &= active - 1
                cell, chunk = element * size * fields, self._first_chunk(element)
                start: i64 = vector.base_address if is_contiguous else vector.addresses[element]
                address: i64 = start + cell if is_contiguous else start
                for _field in range(fields):
                    finder.add(rows, cell, size, chunk, address, i64(0) if is_contiguous else element, start)
                    cell, chunk, address = cell + size, chunk + self._parts, address + size
