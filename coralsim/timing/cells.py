"""The cells of the access in the LSU's slot, on their way through it.

The lead is the first cell that still needs the bus. A transaction fetches or stores the lead's row, and serves the
other cells in that row too, so the count of transactions follows the access pattern and not the element count.

The rest of the LSU sees only a view of the cells, and answers with actions. Few views differ, whatever the addresses.
"""

from typing import Final, final

from librt.vecs import vec
from mypy_extensions import i64

from coralsim.core.bits import trailing_zeros
from coralsim.memory.unchecked import unchecked_item, unchecked_set
from coralsim.timing.access import AWAITS_OPERANDS, AWAITS_WRITEBACK, CELLS_A_WORD, Access, Rows
from coralsim.timing.state import EMPTY
from coralsim.timing.tape import Tape

# A view has these flags.
UNFINISHED: Final = 1
UNSERVED: Final = 2  # a cell awaits its operands, the bus or a response
EXPECTS_RESPONSE: Final = 4  # in the next cycle
WANTS_CHUNK: Final = 8
OWES_REGISTER: Final = 16
REGISTER_READY: Final = 32
HAS_LEAD: Final = 64
LEAD_IS_THROUGH: Final = 128  # it needs no bus after all, and the next cell that does will lead
REQUESTS: Final = 256  # the lead wants a transaction, whose target is above the flags
TARGET_SHIFT: Final = 9

# What the LSU can do in a cycle.
RETURN_REGISTER: Final = 1
SERVE: Final = 2
MOVE_LEAD: Final = 4
TAKE_CHUNK: Final = 8

_WINDOW_CELLS: Final = 16
# Where the set of the cells in each state begins. Spare words after each let a window reach past the last.
_SET_WORDS: Final = 8
_OPERANDS: Final = 0 * _SET_WORDS
_BUS: Final = 1 * _SET_WORDS
_RESPONSE: Final = 2 * _SET_WORDS
_WRITEBACK: Final = 3 * _SET_WORDS
_ALL_WORDS: Final = 4 * _SET_WORDS


@final
class Cells:
    def __init__(self) -> None:
        self._sets: Final = vec[i64]([0] * _ALL_WORDS)
        self._lead: i64 = 0
        self._chunks_taken: i64 = 0
        self._registers_returned: i64 = 0
        # The row whose response arrives in the next cycle.
        self.responding_row: i64 = EMPTY
        self.origin: i64 = 0  # of the row last served

    def _word(self, index: i64) -> i64:
        return unchecked_item(self._sets, index & (_ALL_WORDS - 1))

    def _put(self, index: i64, cells: i64) -> None:
        unchecked_set(self._sets, index & (_ALL_WORDS - 1), cells)

    def _add(self, index: i64, cells: i64) -> None:
        self._put(index, self._word(index) | cells)

    def _remove(self, index: i64, cells: i64) -> None:
        self._put(index, self._word(index) & ~cells)

    def clear(self) -> None:
        self._lead = self._chunks_taken = self._registers_returned = 0
        self.responding_row = EMPTY
        for index in range(i64(_ALL_WORDS)):
            self._put(index, 0)

    def begin(self, access: Access, rows: Rows) -> i64:
        """After `clear`. Return the view."""
        for word in range(access.words):
            lacking, active = access.beginning_in(AWAITS_OPERANDS, word), rows.active(word)
            self._put(_OPERANDS + word, lacking)
            self._put(_BUS + word, active & ~lacking)
            self._put(_WRITEBACK + word, access.beginning_in(AWAITS_WRITEBACK, word) & ~active)
        return self.view(access, rows)

    def step(self, access: Access, rows: Rows, actions: i64) -> i64:
        """Spend a cycle, in which any response arrives. Return the view."""
        if actions & RETURN_REGISTER:
            for word in range(access.words):
                self._remove(_WRITEBACK + word, access.of_register(self._registers_returned, word))
            self._registers_returned += 1
        responding_row = self.responding_row
        self.responding_row = EMPTY
        # A load's cells take any response for their row, whether or not they asked for it.
        shares_responses = not access.writes and not access.in_order
        if responding_row != EMPTY and not shares_responses:
            self._take_response(access, rows, responding_row, False)
        if actions & SERVE:
            self._serve(access, rows)
        if actions & MOVE_LEAD:
            window_end: i64 = i64(1) << min(_WINDOW_CELLS, access.cells - self._lead)
            self._lead += trailing_zeros(self._window(_OPERANDS) | self._window(_BUS) | window_end)
        if responding_row != EMPTY and shares_responses:
            self._take_response(access, rows, responding_row, True)
        if actions & TAKE_CHUNK:
            self._take_chunk(access, rows)
        return self.view(access, rows)

    def view(self, access: Access, rows: Rows) -> i64:
        unserved: i64 = 0
        unreturned: i64 = 0
        lacked_by_register: i64 = 0
        for word in range(access.words):
            cells: i64 = self._word(_OPERANDS + word) | self._word(_BUS + word) | self._word(_RESPONSE + word)
            unserved |= cells
            unreturned |= self._word(_WRITEBACK + word)
            lacked_by_register |= cells & access.of_register(self._registers_returned, word)
        view: i64 = UNSERVED | UNFINISHED if unserved != 0 else UNFINISHED if unreturned != 0 else 0
        view |= EXPECTS_RESPONSE if self.responding_row != EMPTY else 0
        view |= WANTS_CHUNK if self._chunks_taken < access.chunks else 0
        if self._registers_returned < access.registers:
            view |= OWES_REGISTER | REGISTER_READY if lacked_by_register == 0 else OWES_REGISTER
        return view | self._view_of_lead(rows) if self._lead < access.cells else view

    def _view_of_lead(self, rows: Rows) -> i64:
        lacking, wanting = self._window(_OPERANDS), self._window(_BUS)
        if not (lacking | wanting) & 1:
            return HAS_LEAD | LEAD_IS_THROUGH
        # The lead waits until the whole window has its operands, so as to serve it in fewer transactions.
        return i64(HAS_LEAD) if lacking != 0 else HAS_LEAD | REQUESTS | rows.target(self._lead) << TARGET_SHIFT

    def _window(self, cells: i64) -> i64:
        """A bit for each of a set's cells from the lead on."""
        index: i64 = cells + (self._lead >> 5)
        both: i64 = self._word(index) | (self._word(index + 1) & 0xFFFF) << CELLS_A_WORD
        return both >> (self._lead & 31) & (1 << _WINDOW_CELLS) - 1

    def _take_response(self, access: Access, rows: Rows, row: i64, unasked_too: bool) -> None:
        for word in range(access.words):
            takers: i64 = self._word(_RESPONSE + word) | (self._word(_BUS + word) if unasked_too else i64(0))
            cells: i64 = rows.of_row(row, word) & takers
            self._remove(_BUS + word, cells)
            self._remove(_RESPONSE + word, cells)
            self._add(_WRITEBACK + word, cells)

    def _serve(self, access: Access, rows: Rows) -> None:
        lead = self._lead
        row = self.responding_row = rows.row(lead)
        self.origin = rows.origin(lead)
        # A load serves the whole row.
        is_choosy = access.writes or access.in_order
        lanes: i64 = 0
        following: i64 = lead
        for word in range(lead >> 5, access.words):
            served: i64 = self._word(_BUS + word) & rows.of_row(row, word)
            left: i64 = served if is_choosy else i64(0)
            while left != 0:
                cell: i64 = word * CELLS_A_WORD + trailing_zeros(left)
                lane: i64 = i64(1) << rows.lane(cell)
                in_window = cell < lead + _WINDOW_CELLS
                if access.in_order:
                    joins = cell == following and in_window and not lanes & lane
                else:
                    # Beyond the window, a store serves only the bytes that it writes anyway.
                    joins = in_window or lanes & lane != 0
                if joins:
                    lanes, following = lanes | lane, cell + 1
                else:
                    served &= ~(left & -left)
                left &= left - 1
            self._remove(_BUS + word, served)
            self._add(_RESPONSE + word, served)

    def _take_chunk(self, access: Access, rows: Rows) -> None:
        for word in range(access.words):
            cells: i64 = self._word(_OPERANDS + word) & access.of_chunk(self._chunks_taken, word)
            self._remove(_OPERANDS + word, cells)
            self._add(_BUS + word, cells & rows.active(word))
        self._chunks_taken += 1

    def copy(self, other: "Cells") -> None:
        self._lead, self.responding_row = other._lead, other.responding_row
        self._chunks_taken, self._registers_returned = other._chunks_taken, other._registers_returned
        for index in range(i64(_ALL_WORDS)):
            self._put(index, other._word(index))

    def record(self, tape: Tape, words: i64) -> None:
        """All but `responding_row`, which has its place among the LSU's own. To load, `clear` first."""
        if tape.is_first_layout:
            for cell, state in enumerate(tape.block(b"")):
                if state >= AWAITS_OPERANDS:
                    self._add((state - AWAITS_OPERANDS) * _SET_WORDS + cell // CELLS_A_WORD, 1 << cell % CELLS_A_WORD)
        else:
            for first in range(i64(0), i64(_ALL_WORDS), _SET_WORDS):
                for index in range(first, first + words):
                    self._put(index, tape.number(self._word(index)))
        self._lead = tape.number(self._lead)
        self._chunks_taken = tape.number(self._chunks_taken)
        self._registers_returned = tape.number(self._registers_returned)
