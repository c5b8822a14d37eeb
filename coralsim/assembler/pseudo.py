"""Every form of a mnemonic: its row of the table, and the pseudo-instructions."""

from collections.abc import Iterator
from ctypes import c_int32
from functools import cache, partial

from coralsim.assembler.diagnostics import Problem
from coralsim.assembler.expressions import high_part, low_part
from coralsim.assembler.forms import ANY_WORD, Form, Reach, Slot, form_of, slot_of, word
from coralsim.isa import kinds, operands
from coralsim.isa.csrs import CSR_NUMBERS
from coralsim.isa.operands import Syntax
from coralsim.isa.registers import X_NUMBERS
from coralsim.isa.row import Row
from coralsim.isa.table import BY_MNEMONIC

# Each pseudo-instruction that is one other instruction. On the right stand that one's operands in order; its optional
# ones may follow both sides. A parameter has the type of the place where it is first used.
_ALIASES = """
nop = addi zero zero 0                  | mv rd rs = addi rd rs 0               | move rd rs = addi rd rs 0
not rd rs = xori rd rs -1               | neg rd rs = sub rd zero rs            | zext.b rd rs = andi rd rs 255
seqz rd rs = sltiu rd rs 1              | snez rd rs = sltu rd zero rs          | sltz rd rs = slt rd rs zero
sgtz rd rs = slt rd zero rs             | sgt rd rs1 rs2 = slt rd rs2 rs1       | sgtu rd rs1 rs2 = sltu rd rs2 rs1
beqz rs label = beq rs zero label       | bnez rs label = bne rs zero label     | blez rs label = bge zero rs label
bgez rs label = bge rs zero label       | bltz rs label = blt rs zero label     | bgtz rs label = blt zero rs label
bgt rs1 rs2 label = blt rs2 rs1 label   | bgtu rs1 rs2 label = bltu rs2 rs1 label
ble rs1 rs2 label = bge rs2 rs1 label   | bleu rs1 rs2 label = bgeu rs2 rs1 label
j label = jal zero label                | jal label = jal ra label              | ret = jalr zero 0 ra
jr rs = jalr zero 0 rs                  | jr offset (rs) = jalr zero offset rs  | jr rs imm = jalr zero imm rs
jalr rs = jalr ra 0 rs                  | jalr offset (rs) = jalr ra offset rs  | jalr rd rs = jalr rd 0 rs
jalr rs imm = jalr ra imm rs            | jalr rd rs imm = jalr rd imm rs
scall = ecall                           | sbreak = ebreak                       | pause = fence 1 0
unimp = csrrw zero cycle zero           | add rd rs tp tprel = add rd rs tp
csrr rd csr = csrrs rd csr zero         | csrw csr rs = csrrw zero csr rs       | csrs csr rs = csrrs zero csr rs
csrc csr rs = csrrc zero csr rs         | csrwi csr imm = csrrwi zero csr imm   | csrsi csr imm = csrrsi zero csr imm
csrci csr imm = csrrci zero csr imm
rdcycle rd = csrrs rd cycle zero        | rdtime rd = csrrs rd time zero        | rdinstret rd = csrrs rd instret zero
rdcycleh rd = csrrs rd cycleh zero      | rdtimeh rd = csrrs rd timeh zero      | rdinstreth rd = csrrs rd instreth zero
frcsr rd = csrrs rd fcsr zero           | fscsr rs = csrrw zero fcsr rs         | fscsr rd rs = csrrw rd fcsr rs
frrm rd = csrrs rd frm zero             | fsrm rs = csrrw zero frm rs           | fsrm rd rs = csrrw rd frm rs
frflags rd = csrrs rd fflags zero       | fsflags rs = csrrw zero fflags rs     | fsflags rd rs = csrrw rd fflags rs
fsrmi imm = csrrwi zero frm imm         | fsrmi rd imm = csrrwi rd frm imm
fsflagsi imm = csrrwi zero fflags imm   | fsflagsi rd imm = csrrwi rd fflags imm
fmv.s fd fs = fsgnj.s fd fs fs          | fneg.s fd fs = fsgnjn.s fd fs fs      | fabs.s fd fs = fsgnjx.s fd fs fs
fgt.s rd fs1 fs2 = flt.s rd fs2 fs1     | fge.s rd fs1 fs2 = fle.s rd fs2 fs1
vneg.v vd vs = vrsub.vx vd vs zero      | vnot.v vd vs = vxor.vi vd vs -1       | vncvt.x.x.w vd vs = vnsrl.wx vd vs x0
vwcvt.x.x.v vd vs = vwadd.vx vd vs zero | vwcvtu.x.x.v vd vs = vwaddu.vx vd vs zero
vfneg.v vd vs = vfsgnjn.vv vd vs vs     | vfabs.v vd vs = vfsgnjx.vv vd vs vs
vmmv.m vd vs = vmand.mm vd vs vs        | vmnot.m vd vs = vmnand.mm vd vs vs
vmclr.m vd = vmxor.mm vd vd vd          | vmset.m vd = vmxnor.mm vd vd vd
vmsgt.vv vd va vb = vmslt.vv vd vb va   | vmsgtu.vv vd va vb = vmsltu.vv vd vb va
vmsge.vv vd va vb = vmsle.vv vd vb va   | vmsgeu.vv vd va vb = vmsleu.vv vd vb va
vmfgt.vv vd va vb = vmflt.vv vd vb va   | vmfge.vv vd va vb = vmfle.vv vd vb va
"""

# fmt: off
# Mnemonics that also take every form of another.
_SYNONYMS = {
    "add": "addi", "and": "andi", "or": "ori", "xor": "xori", "slt": "slti", "sltu": "sltiu",
    "sll": "slli", "srl": "srli", "sra": "srai", "ror": "rori",
    "csrrw": "csrrwi", "csrrs": "csrrsi", "csrrc": "csrrci", "csrw": "csrwi", "csrs": "csrsi", "csrc": "csrci",
    "fmv.x.s": "fmv.x.w", "fmv.s.x": "fmv.w.x", "frsr": "frcsr", "fssr": "fscsr",
    "vl1r.v": "vl1re8.v", "vl2r.v": "vl2re8.v", "vl4r.v": "vl4re8.v", "vl8r.v": "vl8re8.v",
    "vle1.v": "vlm.v", "vse1.v": "vsm.v", "vpopc.m": "vcpop.m", "vmcpy.m": "vmmv.m",
    "vmandnot.mm": "vmandn.mm", "vmornot.mm": "vmorn.mm",
    "vfredsum.vs": "vfredusum.vs", "vfwredsum.vs": "vfwredusum.vs",
}
_OPPOSITE_BRANCH = {"beq": "bne", "bne": "beq", "blt": "bge", "bge": "blt", "bltu": "bgeu", "bgeu": "bltu"}
# fmt: on

_RA, _T1 = X_NUMBERS["ra"], X_NUMBERS["t1"]
_RD, _RS = slot_of(operands.RD), slot_of(operands.RS1)
_TEMPORARY = _RS._replace(name="rt")
_VD, _VS2, _MASK = slot_of(operands.VD), slot_of(operands.VS2), slot_of(operands.VM)
_VALUE = Slot("imm", Syntax.IMMEDIATE, ANY_WORD)
_ADDRESS = Slot("symbol", Syntax.TARGET, ANY_WORD, reach=Reach.ADDRESS)
_IMMEDIATES, _BRANCH_REACH = operands.IMMEDIATE.values, operands.BRANCH_TARGET.values
_WORD = 0xFFFFFFFF
_WINDOW = 0x7FF


def _load_immediate(rd: int, value: int) -> list[int]:
    if value in _IMMEDIATES:
        return [word("addi", rd, 0, value)]
    if low_part(value) == 0:
        return [word("lui", rd, high_part(value))]
    zeros = (value & -value).bit_length() - 1
    if -32 <= value >> zeros < 32:
        # No shorter, but it is what clang emits.
        return [word("addi", rd, 0, value >> zeros), word("slli", rd, rd, zeros)]
    return [word("lui", rd, high_part(value)), word("addi", rd, rd, low_part(value))]


def _through_auipc(mnemonic: str, register: int, distance: int, base: int | None = None) -> list[int]:
    base = register if base is None else base
    rest = (base, low_part(distance)) if mnemonic == "addi" else (low_part(distance), base)
    return [word("auipc", base, high_part(distance)), word(mnemonic, register, *rest)]


def _rotate_right(value: int, amount: int) -> int:
    return ((value & _WORD) >> amount | value << 32 - amount) & _WORD


def _logical(mnemonic: str, rd: int, rs: int, value: int) -> list[int]:
    """Rotates each part of a wide constant into the immediate's reach, so that no other register is needed."""
    if value in _IMMEDIATES:
        return [word(mnemonic, rd, rs, value)]
    return min((_logical_from(first, mnemonic, rd, rs, value) for first in range(32)), key=len)


def _logical_from(first: int, mnemonic: str, rd: int, rs: int, value: int) -> list[int]:
    # The bits that the operation changes: for `andi`, those that are clear.
    invert = _WORD if mnemonic == "andi" else 0
    pending = (value ^ invert) & _WORD
    words = []
    turned, position = 0, first
    while pending:
        rotated = _rotate_right(pending, position)
        part = rotated if c_int32(rotated).value in _IMMEDIATES else rotated & _WINDOW
        if position != turned:
            words.append(word("rori", rd, rs, (position - turned) % 32))
            rs, turned = rd, position
        words.append(word(mnemonic, rd, rs, part ^ invert))
        rs = rd
        rest = rotated ^ part
        pending = _rotate_right(rest, -position % 32)
        position = (position + (rest & -rest).bit_length() - 1) % 32
    return words + [word("rori", rd, rd, 32 - turned)] * (turned != 0)


def _branch(mnemonic: str, rs1: int, rs2: int, distance: int) -> list[int]:
    near = distance in _BRANCH_REACH
    return [word(mnemonic, rs1, rs2, distance)] if near else _far_branch(mnemonic, rs1, rs2, distance)


def _far_branch(mnemonic: str, rs1: int, rs2: int, distance: int) -> list[int]:
    return [word(_OPPOSITE_BRANCH[mnemonic], rs1, rs2, 8), word("jal", 0, distance - 4)]


def _compare_immediate(mnemonic: str, at_zero: str, vd: int, vs2: int, value: int, vm: int) -> list[int]:
    """`x < n` is `x <= n - 1`, but for an unsigned 0, where the result is the same for every x."""
    return [word(at_zero, vd, vs2, vs2, vm) if at_zero and value == 0 else word(mnemonic, vd, vs2, value - 1, vm)]


def _at_least(less: str, vd: int, vs2: int, rs: int, vm: int, vt: int | None = None) -> list[int]:
    if vt is None:
        if vm == 0 and vd == 0:
            raise Problem("with v0 as both the destination and the mask, add a temporary vector register at the end")
        return [word(less, vd, vs2, rs, vm), word("vmnand.mm", vd, vd, vd) if vm else word("vmxor.mm", vd, vd, 0)]
    if vt in (0, vd):
        raise Problem("the temporary vector register must differ from v0 and from the destination")
    if vd == 0:
        return [word(less, vt, vs2, rs, 1), word("vmandn.mm", vd, vd, vt)]
    keep = [word("vmandn.mm", vt, 0, vt), word("vmandn.mm", vd, vd, 0), word("vmor.mm", vd, vt, vd)]
    return [word(less, vt, vs2, rs, 1), *keep]


def _sequences() -> Iterator[tuple[str, Form]]:
    yield "li", Form((_RD, _VALUE), _load_immediate, is_flexible=True)
    for mnemonic in ("la", "lla"):
        yield mnemonic, Form((_RD, _VALUE._replace(must_be_known=True)), _load_immediate)
        yield mnemonic, Form((_RD, _ADDRESS), partial(_through_auipc, "addi"))
    for mnemonic, reach in (("lga", Reach.GOT_ENTRY), ("la.tls.ie", Reach.THREAD_GOT_ENTRY)):
        yield mnemonic, Form((_RD, _ADDRESS._replace(reach=reach)), partial(_through_auipc, "lw"))
    yield "call", Form((_ADDRESS,), partial(_through_auipc, "jalr", _RA))
    yield "call", Form((_RD, _ADDRESS), partial(_through_auipc, "jalr"))
    yield "tail", Form((_ADDRESS,), partial(_through_auipc, "jalr", 0, base=_T1))
    yield "jump", Form((_ADDRESS, _TEMPORARY), partial(_through_auipc, "jalr", 0))
    one_higher = Slot("imm", Syntax.IMMEDIATE, range(-15, 17))
    for mnemonic, real, at_zero in (
        ("vmslt.vi", "vmsle.vi", ""),
        ("vmsge.vi", "vmsgt.vi", ""),
        ("vmsltu.vi", "vmsleu.vi", "vmsne.vv"),
        ("vmsgeu.vi", "vmsgtu.vi", "vmseq.vv"),
    ):
        yield mnemonic, Form((_VD, _VS2, one_higher, _MASK), partial(_compare_immediate, real, at_zero))
    masked_with_temporary = (_MASK._replace(default=None), _VD._replace(name="vt"))
    for mnemonic, less in (("vmsge.vx", "vmslt.vx"), ("vmsgeu.vx", "vmsltu.vx")):
        yield mnemonic, Form((_VD, _VS2, _RS, _MASK), partial(_at_least, less))
        yield mnemonic, Form((_VD, _VS2, _RS, *masked_with_temporary), partial(_at_least, less))


def _row_forms(row: Row) -> Iterator[Form]:
    form, mnemonic = form_of(row), row.mnemonic
    if row.kind == kinds.BRANCH:
        jump = operands.JUMP_TARGET.values
        target = form.slots[2]._replace(values=range(jump.start + 4, jump.stop + 4, jump.step))
        yield Form((*form.slots[:2], target), partial(_branch, mnemonic), True, partial(_far_branch, mnemonic))
    elif mnemonic in ("andi", "ori", "xori"):
        warning = (
            f"this constant does not fit in {mnemonic}'s 12 bits, and GNU as would refuse it; "
            f"it is assembled as rori, {mnemonic}, rori"
        )
        yield Form((*form.slots[:2], _VALUE), partial(_logical, mnemonic), is_flexible=True, warning=warning)
    else:
        yield form
    if row.kind == kinds.LOAD:
        yield Form((form.slots[0], _ADDRESS), partial(_through_auipc, mnemonic))
    elif row.kind in (kinds.STORE, kinds.FLOAT_LOAD, kinds.FLOAT_STORE):
        yield Form((form.slots[0], _ADDRESS, _TEMPORARY), partial(_through_auipc, mnemonic))


def _alias_form(written: list[str], mnemonic: str, arguments: list[str]) -> Form:
    real = next(_row_forms(BY_MNEMONIC[mnemonic]))
    names = [name.strip("()") for name in written]
    slots = []
    for name, spelling in zip(names, written, strict=True):
        slot = real.slots[arguments.index(name)] if name in arguments else _VALUE._replace(must_be_known=True)
        syntax = Syntax.IMMEDIATE if name == "imm" else slot.syntax
        slots.append(slot._replace(name=name, syntax=syntax, is_base=spelling != name))
    known = {**X_NUMBERS, **CSR_NUMBERS}
    fixed = {text: known[text] if text in known else int(text) for text in arguments if text not in names}

    def arrange(values: tuple[int, ...]) -> list[int]:
        given = [fixed[text] if text in fixed else values[names.index(text)] for text in arguments]
        return [*given, *values[len(names) :]]

    far = real.encode_far
    return real._replace(
        slots=(*slots, *real.slots[len(arguments) :]),
        encode=lambda *values: real.encode(*arrange(values)),
        encode_far=None if far is None else lambda *values: far(*arrange(values)),
    )


@cache
def _aliases() -> list[tuple[list[str], list[str]]]:
    sides = (entry.split("=") for line in _ALIASES.strip().splitlines() for entry in line.split("|"))
    return [(left.split(), right.split()) for left, right in sides]


@cache
def _sequence_list() -> list[tuple[str, Form]]:
    return list(_sequences())


@cache
def mnemonics() -> frozenset[str]:
    aliases = (left[0] for left, _ in _aliases())
    return frozenset((*BY_MNEMONIC, *_SYNONYMS, *aliases, *(name for name, _ in _sequence_list())))


@cache
def forms_of(mnemonic: str) -> tuple[Form, ...]:
    """The forms that a mnemonic can have, in the order in which they are tried."""
    return (
        *(_row_forms(BY_MNEMONIC[mnemonic]) if mnemonic in BY_MNEMONIC else ()),
        *(form for name, form in _sequence_list() if name == mnemonic),
        *(_alias_form(left[1:], right[0], right[1:]) for left, right in _aliases() if left[0] == mnemonic),
        *(forms_of(_SYNONYMS[mnemonic]) if mnemonic in _SYNONYMS else ()),
    )
