"""A plug-in with an instruction of every sort."""

import numpy as np

from coralsim.hardware import Trap, csr, instruction, setting, state

LATENCY = setting("slow.latency", 5, "cycles of slow", minimum=1)
state(total=0, seen=np.zeros(4, np.int32))
csr("gain", 0x8F0, reset=3)


@instruction("absdiff rd, rs1, rs2", "0000001 rs2 rs1 000 rd 0001011", latency=2)
def absdiff(rs1, rs2):
    return abs(rs1 - rs2)


@instruction("slow rd, rs1", "0000010 00000 rs1 000 rd 0001011", latency=LATENCY, interval=3)
def slow(rs1):
    return rs1 - 1


@instruction("gather rd, rs1", "0000011 00000 rs1 000 rd 0001011")
def gather(rs1, state):
    state.total += rs1 * state.gain
    state.seen[rs1 % 4] += 1
    return state.total


@instruction("addk rd, rs1, imm", "imm[11:0] rs1 001 rd 0001011", like="addi")
def addk(rd, rs1, imm):
    return rd + rs1 + imm


@instruction("fhalf fd, fs1", "0000100 00000 fs1 000 fd 0001011", latency=3)
def fhalf(fs1):
    return fs1 / 2


@instruction("swap rd, imm(rs1)", "imm[11:0] rs1 010 rd 0001011", latency=2)
def swap(rd, rs1, imm, memory):
    old = memory.load(rs1 + imm)
    memory.store(rs1 + imm, rd)
    return old


@instruction("invert rd, rs1", "0000101 00000 rs1 000 rd 0001011")
def invert(rs1):
    if rs1 == 1:
        raise Trap("takes no 1", cause=24, value=rs1)
    return 1000 // rs1


@instruction("vabsdiff.vv vd, vs2, vs1, vm", "000001 vm vs2 vs1 000 vd 0101011", latency=4, interval=2)
def vabsdiff(vs2, vs1):
    return np.maximum(vs2, vs1) - np.minimum(vs2, vs1)


@instruction("vwsquare.vx vd, vs2, rs1", "0000100 vs2 rs1 100 vd 0101011", wide="vd")
def vwsquare(vs2, rs1):
    return vs2.astype(np.uint32) ** 2 + rs1


@instruction("vsum rd, vs2, vm", "000011 vm vs2 00000 010 rd 0101011", latency=3)
def vsum(vs2):
    return vs2.sum()


@instruction("vpick vd, (rs1)", "0001000 00000 rs1 011 vd 0101011", sew=32)
def vpick(vd, rs1, memory):
    return memory.read(rs1, np.uint32, len(vd))[::-1]
