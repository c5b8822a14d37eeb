# Every standard pseudo-instruction, in each of its forms.
    .text
    .globl _start, exported
_start:
    nop; mv a0, a1; move a0, a1; not a0, a1; neg a0, a1; zext.b a0, a1
    seqz a0, a1; snez a0, a1; sltz a0, a1; sgtz a0, a1; sgt a0, a1, a2; sgtu a0, a1, a2
    add a0, a1, -5; and a0, a1, 5; or a0, a1, 5; xor a0, a1, 5; slt a0, a1, 5; sltu a0, a1, 5
    sll a0, a1, 5; srl a0, a1, 5; sra a0, a1, 31; ror a0, a1, 5; andi a0, a1, 0xfffff800; addi fp, x31, 0xffffffff
    .irp value, 0, 1, -1, 2047, 2048, -2048, -2049, 0x1000, 0x1800, 0xf80, 0x7ffff800, 0x7fffffff, 0x80000000
    li a0, \value
    .endr
    .irp value, 0xfffff7ff, 0xffffffff, 0x12345678, 0xdeadbeef, -0x80000000, 0x1f00, -0x1e00, 0x10800
    li t6, \value
    .endr
back:
    beqz a0, back; bnez a0, 1f; blez a0, back; bgez a0, 1f; bltz a0, back; bgtz a0, 1f
    bgt a0, a1, back; bgtu a0, a1, 1f; ble a0, a1, back; bleu a0, a1, 1f; beq a0, a1, .+8; bne a0, a1, -4
1:  j back; jal back; jal t0, 1b; j . + 12; jal 16
    jr a0; jr 8(a0); jr a0, 8; jalr a0; jalr 8(a0); jalr a0, 8; jalr a1, a0; jalr a1, a0, -8; jalr a1, -8(a0)
    jalr a1, (a0); ret
    call elsewhere; call t0, elsewhere; call exported@plt; tail elsewhere; jump elsewhere, t2
    la a0, word; lla a0, word + 4; la a0, 0x12345; la a0, back
    lb a0, word; lbu a0, word + 1; lh a0, word; lhu a0, word; lw a0, word; flw fa0, word, t0
    sb a0, word, t0; sh a0, word, t0; sw a0, word, t0; fsw fa0, word, t0
    lw a0, (a1); sw a0, (a1); lw a0, (4 + 4)(a1); lw a0, -4 ( sp ); flw fa0, (a0)
    lui a0, %hi(word + 0x800); addi a0, a0, %lo(word + 0x800); sw a1, %lo(word)(a0); ori a0, a0, %lo(word)
    lui a0, %hi(0x12345fff); addi a0, a0, %lo(0x12345fff)
2:  auipc a0, %pcrel_hi(word + 8)
    addi a1, a0, %pcrel_lo(2b); sw a1, %pcrel_lo(2b)(a0)
    fence; fence rw, w; fence io, iorw; fence.i; fence.tso; pause; unimp; scall; sbreak
    csrr a0, mstatus; csrw mtvec, a0; csrs mie, a0; csrc 0x304, a0; csrwi frm, 3; csrsi mstatus, 8; csrci mstatus, 8
    csrw vxrm, 2; csrs mstatus, 8; csrc mstatus, 8; csrrw a0, mscratch, 1; csrrs a0, mepc, 1; csrrc a0, vl, 31
    rdcycle a0; rdcycleh a0; rdtime a0; rdtimeh a0; rdinstret a0; rdinstreth a0
    frcsr a0; fscsr a0; fscsr a1, a0; frrm a0; fsrm a0; fsrm a1, a0; fsrmi 1; fsrmi a0, 1; frsr a0; fssr a0
    frflags a0; fsflags a0; fsflags a1, a0; fsflagsi 1; fsflagsi a0, 1
    fmv.s fa0, fa1; fneg.s fa0, fa1; fabs.s fa0, fa1; fgt.s a0, fa0, fa1; fge.s a0, fa0, fa1
    fmv.x.s a0, fa0; fmv.s.x fa0, a0; fadd.s f0, f1, f2; fcvt.w.s a0, fa0, rtz; fcvt.s.w fa0, a0; fcvt.s.bf16 f0, f1
    vsetvli t0, a0, e8, mf4, ta, mu; vsetivli zero, 4, e32, m8, tu, ma; vsetvli t0, a0, 0xd0
    vle8.v v1, 0(a0); vl1r.v v8, (a0); vl2r.v v8, (a0); vl4r.v v8, (a0); vl8r.v v8, (a0)
    vle1.v v1, (a0); vse1.v v1, (a0); vpopc.m a0, v1; vmandnot.mm v1, v2, v3; vmornot.mm v1, v2, v3
    vfredsum.vs v1, v2, v3; vmmv.m v1, v2; vmnot.m v1, v2; vmclr.m v1; vmset.m v1
    .macro masked_too text:vararg
    \text
    \text, v0.t
    .endm
    .irp name, vneg.v, vnot.v, vncvt.x.x.w, vwcvt.x.x.v, vwcvtu.x.x.v, vfneg.v, vfabs.v
    masked_too \name v8, v16
    .endr
    .irp name, vmsgt.vv, vmsgtu.vv, vmsge.vv, vmsgeu.vv, vmfgt.vv, vmfge.vv
    masked_too \name v8, v16, v24
    .endr
    .irp name, vmslt.vi, vmsltu.vi, vmsge.vi, vmsgeu.vi
    .irp value, -15, 0, 1, 16
    masked_too \name v8, v16, \value
    .endr
    .endr
    .irp name, vmsge.vx, vmsgeu.vx
    masked_too \name v8, v16, a0
    \name v0, v16, a0, v0.t, v4
    \name v8, v16, a0, v0.t, v4
    .endr
    .insn r 0x33, 0, 0x20, a0, a1, a2
    .insn r OP_FP, 7, 0, fa0, fa1, fa2
    .insn r4 MADD, 0, 0, fa0, fa1, fa2, fa3
    .insn r MADD, 0, 0, fa0, fa1, fa2, fa3
    .insn i CUSTOM_0, 3, a0, a1, -13
    .insn i LOAD, 2, a0, 8(a1)
    .insn s STORE, 2, a0, -8(a1)
    .insn b BRANCH, 1, a0, a1, back
    .insn u CUSTOM_3, a0, 0xfffff
    .insn j JAL, a0, back
    .insn 0x08000073
    .insn 4, 0x0000100f

    # Far by distance, by a branch between that grows, and because the linker could move the target.
exported:
    beq a0, a1, 3f
    bltu a0, a1, 4f
    bnez a0, exported
    bgez a0, elsewhere
    .fill 1018, 4, 0x13
3:  .fill 4, 4, 0x13
4:  bgt a0, a1, back
    .balign 32
    ret

    .section .text.other, "ax", @progbits
elsewhere:
    ret

    .data
word: .word 1, 2, 3
