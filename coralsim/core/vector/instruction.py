"""What all vector instructions but the vsetvl family share: legality, plans, and agnostic elements."""

from typing import Final

from mypy_extensions import i64

from coralsim.core import softfloat
from coralsim.core.bits import HALF_BOX
from coralsim.core.hart import VECTOR_TRAP, VSTART, Hart
from coralsim.core.instruction import Instruction
from coralsim.core.vector.legality import broken_rule_of, register_groups, why_vill
from coralsim.core.vector.plan import F_SCALAR, VectorPlan
from coralsim.core.vector.registers import element, fill
from coralsim.core.vector.state import VectorState
from coralsim.isa.row import Row
from coralsim.isa.vtype import VILL

# Without their registers.
_SEXT_B: Final = 0x6040_1013
_SEXT_H: Final = 0x6050_1013
# For each vtype and word met so far, the plan or else the rule that it breaks.
_VERDICTS: Final[dict[int, VectorPlan | str]] = {}
_MOST_VERDICTS: Final = 1 << 16


def allows_usual_plans(hart: Hart) -> bool:
    return hart.vector.vstart == 0 and hart.frm <= softfloat.NEAREST_AWAY


class VectorInstruction(Instruction):
    def __init__(self, pc: i64, word: i64, row: Row) -> None:
        super().__init__(pc, word, row)
        # That of the last execution, and None if that was illegal.
        self.plan: VectorPlan | None = None

    def run(self, hart: Hart, state: VectorState, plan: VectorPlan) -> None:
        """Do the work of a legal instruction. This resets vstart unless it traps."""
        raise NotImplementedError

    def execute(self, hart: Hart) -> None:
        plan = self.usual_plan(hart)
        if plan is not None:
            self.run(hart, hart.vector, plan)
            return
        verdict = self.judge(hart)
        hart.untimed |= VSTART if hart.vector.vstart != 0 else 0
        if isinstance(verdict, str):
            self.plan = None
            self.trap_illegal(hart, f"{self.row.mnemonic} is illegal here: {verdict}")
            hart.untimed |= VECTOR_TRAP if hart.handler_installed else 0
        else:
            self.plan = verdict
            self.run(hart, hart.vector, verdict)

    def usual_plan(self, hart: Hart) -> VectorPlan | None:
        """The plan to `run` now, if it begins at element 0 and can meet no erratum and no trap but a memory fault."""
        state = hart.vector
        if not allows_usual_plans(hart):
            return None
        plan = self.plan
        if plan is None or plan.vtype != state.vtype or state.vl < plan.shortest_harmless:
            plan = self._change_plan(hart)
        return None if plan is not None and plan.has_risky_scalar and self._risks_scalar(hart, plan) else plan

    def _risks_scalar(self, hart: Hart, plan: VectorPlan) -> bool:
        if not hart.watches_errata:
            return False
        if plan.scalar_kind != F_SCALAR:
            is_negative = element(hart.vector.registers, plan.left, 0, plan.left_size) & i64(plan.left_sign) != 0
            extension: i64 = (_SEXT_B if plan.sew == 8 else _SEXT_H) | self.rd << 7 | self.rd << 15
            return is_negative and hart.memory.peek(self.next_pc, 4) != extension
        if may_lose_port(hart, plan):
            if not hart.float_port_is_brief or hart.memory.peek(self.pc - 4, 4) == hart.float_port_word:
                return True
        return plan.sew < 32 and hart.read_f(plan.f_source) < HALF_BOX

    def _change_plan(self, hart: Hart) -> VectorPlan | None:
        verdict = self.judge(hart)
        if isinstance(verdict, str) or not _is_harmless(verdict, hart):
            return None
        self.plan = verdict
        return verdict

    def judge(self, hart: Hart) -> VectorPlan | str:
        """Its plan as things stand, or else the rule that it breaks."""
        state = hart.vector
        vtype = int(state.vtype)
        if vtype == VILL and self.row.sews is not None:
            return why_vill(state.requested_vtype)
        key: i64 = (state.vtype >> 20 | state.vtype & 0x7FF) << 32 | self.word
        verdict = _VERDICTS.get(key)
        if verdict is None:
            if len(_VERDICTS) == _MOST_VERDICTS:
                _VERDICTS.clear()
            groups = register_groups(self.row, self.word, vtype)
            rule = broken_rule_of(self.row, groups, vtype)
            verdict = _VERDICTS[key] = rule or VectorPlan(self.row, self.word, vtype, groups)
        if isinstance(verdict, VectorPlan):
            if verdict.from_start and state.vstart != 0:
                return f"it cannot resume part-way, and vstart is {state.vstart}"
            if verdict.is_float and hart.frm > softfloat.NEAREST_AWAY:
                return f"frm holds the reserved rounding mode {hart.frm}; the modes are 0 to 4"
        return verdict

    # For tools, straight after `execute`.

    def written_registers(self) -> list[int]:
        """The destination group, with every field of a segment. Empty if there is none, or after an illegal trap."""
        plan = self.plan
        return [] if plan is None else [number for number in range(32) if int(plan.written_registers) >> number & 1]


def _is_harmless(plan: VectorPlan, hart: Hart) -> bool:
    return hart.vector.vl >= plan.shortest_harmless and not (plan.is_float and plan.sew == 16)


def may_lose_port(hart: Hart, plan: VectorPlan) -> bool:
    """Whether the scalar float unit may still hold the port by which the plan's f register is read."""
    return hart.float_port_victims >> plan.f_source & 1 != 0


def scalar_source(hart: Hart, plan: VectorPlan) -> i64:
    """The x, f or immediate source, or 0 if there is none."""
    if plan.scalar_kind == F_SCALAR:
        value: i64 = hart.read_f(plan.f_source)
        return value if plan.sew == 32 else softfloat.unbox_bfloat16(value)
    return integer_source(plan, hart.read_x(plan.x_source))


def integer_source(plan: VectorPlan, register: i64) -> i64:
    """The same if it is not an f register, given the value of the x register `plan.x_source`."""
    return (register | plan.immediate) & plan.scalar_ones


def _fill_with_ones(state: VectorState, plan: VectorPlan, start: i64, end: i64) -> None:
    for field in range(plan.fields):
        fill(state.registers, plan.destination + field * plan.field_bytes, start, end, plan.size, i64(plan.all_ones))


def skip_masked_off(state: VectorState, plan: VectorPlan, start: i64, end: i64) -> None:
    if state.agnostic_ones and plan.mask_agnostic:
        _fill_with_ones(state, plan, start, end)


def skip_tail(state: VectorState, plan: VectorPlan, start: i64) -> None:
    if state.agnostic_ones and plan.tail_agnostic:
        _fill_with_ones(state, plan, start, plan.capacity)
