"""CSR numbers and names, and the bit names of the engines."""

from typing import Final

FFLAGS: Final = 0x001
FRM: Final = 0x002
FCSR: Final = 0x003
VSTART: Final = 0x008
VXSAT: Final = 0x009
VXRM: Final = 0x00A
VCSR: Final = 0x00F
MSTATUS: Final = 0x300
MISA: Final = 0x301
MIE: Final = 0x304
MTVEC: Final = 0x305
MEPC: Final = 0x341
MCAUSE: Final = 0x342
MTVAL: Final = 0x343
MIP: Final = 0x344
TDATA1: Final = 0x7A1
MCYCLE: Final = 0xB00
MINSTRET: Final = 0xB02
MCYCLEH: Final = 0xB80
MINSTRETH: Final = 0xB82
VL: Final = 0xC20
VTYPE: Final = 0xC21
VLENB: Final = 0xC22
MTYPE: Final = 0xC23

DMA_CTRL: Final = 0x800
DMA_STATUS: Final = 0x801
DMA_DESC_ADDR: Final = 0x802
DMA_COMPLETED: Final = 0x803
KISA: Final = 0x810
MATRIX_STATUS: Final = 0x811
KSCM_ADDR_A: Final = 0x812
KSCM_ADDR_B: Final = 0x813
KSCM_ADDR_O: Final = 0x814
KSCM_M: Final = 0x815
KSCM_N: Final = 0x816
KSCM_K: Final = 0x817
KSCM_STRIDE_A: Final = 0x818
KSCM_STRIDE_B: Final = 0x819
KSCM_STRIDE_O: Final = 0x81A

ENABLE: Final = 1
START_BIT: Final = 2
BUSY_BIT: Final = 1
DONE_BIT: Final = 2
ERROR_BIT: Final = 4

# fmt: off
# The CSRs of the RTL. Case matters: `kisa` is its read-only identifier, and `KISA` starts the matrix engine.
CORE_CSRS: Final[dict[str, int]] = {
    "fflags": FFLAGS, "frm": FRM, "fcsr": FCSR,
    "vstart": VSTART, "vxsat": VXSAT, "vxrm": VXRM, "vl": VL, "vtype": VTYPE, "vlenb": VLENB,
    "mstatus": MSTATUS, "misa": MISA, "mie": MIE, "mtvec": MTVEC, "mstatush": 0x310,
    "mscratch": 0x340, "mepc": MEPC, "mcause": MCAUSE, "mtval": MTVAL, "mip": MIP,
    "tselect": 0x7A0, "tdata1": TDATA1, "tdata2": 0x7A2, "tinfo": 0x7A4,
    "dcsr": 0x7B0, "dpc": 0x7B1, "dscratch0": 0x7B2, "dscratch1": 0x7B3,
    **{f"mcontext{index}": 0x7C0 + index for index in range(8)}, "mpc": 0x7E0, "msp": 0x7E1,
    "mcycle": MCYCLE, "minstret": MINSTRET, "mcycleh": MCYCLEH, "minstreth": MINSTRETH, "mtype": MTYPE,
    "mvendorid": 0xF11, "marchid": 0xF12, "mimpid": 0xF13, "mhartid": 0xF14,
    "kisa": 0xFC0, **{f"kscm{index}": 0xFC4 + 4 * index for index in range(5)},
}

ENGINE_CSRS: Final[dict[str, int]] = {
    "DMA_CTRL": DMA_CTRL, "DMA_STATUS": DMA_STATUS, "DMA_DESC_ADDR": DMA_DESC_ADDR, "DMA_COMPLETED": DMA_COMPLETED,
    "KISA": KISA, "MATRIX_STATUS": MATRIX_STATUS,
    "KSCM_ADDR_A": KSCM_ADDR_A, "KSCM_ADDR_B": KSCM_ADDR_B, "KSCM_ADDR_O": KSCM_ADDR_O,
    "KSCM_M": KSCM_M, "KSCM_N": KSCM_N, "KSCM_K": KSCM_K,
    "KSCM_STRIDE_A": KSCM_STRIDE_A, "KSCM_STRIDE_B": KSCM_STRIDE_B, "KSCM_STRIDE_O": KSCM_STRIDE_O,
}

ENGINE_CONSTANTS: Final[dict[str, int]] = {
    "ENABLE": ENABLE, "START": START_BIT, "START_BIT": START_BIT,
    "BUSY_BIT": BUSY_BIT, "DONE_BIT": DONE_BIT, "ERROR_BIT": ERROR_BIT,
}

# Standard names that assemble, as start-up code probes them, but that trap on this core.
ABSENT_CSRS: Final[dict[str, int]] = {
    "vcsr": VCSR, "seed": 0x015, "jvt": 0x017,
    "cycle": 0xC00, "time": 0xC01, "instret": 0xC02, "cycleh": 0xC80, "timeh": 0xC81, "instreth": 0xC82,
    "sstatus": 0x100, "sie": 0x104, "stvec": 0x105, "scounteren": 0x106, "senvcfg": 0x10A, "sscratch": 0x140,
    "sepc": 0x141, "scause": 0x142, "stval": 0x143, "sip": 0x144, "satp": 0x180,
    "medeleg": 0x302, "mideleg": 0x303, "mcounteren": 0x306, "menvcfg": 0x30A, "menvcfgh": 0x31A,
    "mcountinhibit": 0x320, "mtinst": 0x34A, "mtval2": 0x34B, "mseccfg": 0x747, "mseccfgh": 0x757,
    "tdata3": 0x7A3, "tcontrol": 0x7A5, "mcontext": 0x7A8, "mconfigptr": 0xF15,
    **{f"pmpcfg{index}": 0x3A0 + index for index in range(16)},
    **{f"pmpaddr{index}": 0x3B0 + index for index in range(64)},
    **{
        name.format(index): base + index
        for name, base in (
            ("mhpmevent{}", 0x320), ("mhpmcounter{}", 0xB00), ("mhpmcounter{}h", 0xB80),
            ("hpmcounter{}", 0xC00), ("hpmcounter{}h", 0xC80),
        )
        for index in range(3, 32)
    },
}
# fmt: on

CSR_NUMBERS: Final[dict[str, int]] = {**CORE_CSRS, **ENGINE_CSRS, **ABSENT_CSRS}
CSR_NAMES: Final[dict[int, str]] = {number: name for name, number in CSR_NUMBERS.items()}
