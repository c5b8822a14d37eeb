# Teaches clang's assembler what coralsim's own knows without an include: mpause, and the names of the engines' CSRs.

    .set DMA_CTRL, 0x800
    .set DMA_STATUS, 0x801
    .set DMA_DESC_ADDR, 0x802
    .set DMA_COMPLETED, 0x803
    .set KISA, 0x810
    .set MATRIX_STATUS, 0x811
    .set KSCM_ADDR_A, 0x812
    .set KSCM_ADDR_B, 0x813
    .set KSCM_ADDR_O, 0x814
    .set KSCM_M, 0x815
    .set KSCM_N, 0x816
    .set KSCM_K, 0x817
    .set KSCM_STRIDE_A, 0x818
    .set KSCM_STRIDE_B, 0x819
    .set KSCM_STRIDE_O, 0x81a

    .macro mpause
    .insn 4, 0x08000073
    .endm

# Before version 20, clang takes a symbol for a CSR only in parentheses, and a standard name only without.
    .macro __access_csr operation, result, csr, operand
    .irp name, DMA_CTRL, DMA_STATUS, DMA_DESC_ADDR, DMA_COMPLETED, KISA, MATRIX_STATUS, KSCM_ADDR_A, KSCM_ADDR_B, KSCM_ADDR_O, KSCM_M, KSCM_N, KSCM_K, KSCM_STRIDE_A, KSCM_STRIDE_B, KSCM_STRIDE_O
    .ifc \csr, \name
    \operation \result, (\csr), \operand
    .set .Lcsr_accessed, 1
    .endif
    .endr
    .ifeq .Lcsr_accessed
    \operation \result, \csr, \operand
    .endif
    .set .Lcsr_accessed, 0
    .endm
    .set .Lcsr_accessed, 0

    .macro csrr result, csr:vararg
    __access_csr csrrs, \result, "\csr", zero
    .endm

    .irp action, w, s, c, wi, si, ci
    .macro csr\action csr, operand:vararg
    __access_csr csrr\action, zero, \csr, "\operand"
    .endm
    .endr
