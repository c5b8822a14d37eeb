"""clang and lld, as the reference for what source should assemble to."""

import subprocess
from pathlib import Path

from coralsim.program import load_elf
from tests.support import outside_program

SAMPLES = Path(__file__).parent / "samples"
TARGET = ["--target=riscv32", "-march=rv32imf_zicsr_zifencei_zihintpause_zbb_zfbfmin_zve32f_zvl128b_zvfbfmin_zvfbfwma"]
SCRIPT = """MEMORY {
    ITCM : ORIGIN = 0, LENGTH = 8K
    DTCM : ORIGIN = 0x10000, LENGTH = 32K
    EXTMEM : ORIGIN = 0x20000000, LENGTH = 4M
    DDR : ORIGIN = 0x80000000, LENGTH = 4M
}
SECTIONS {
    .text : { *(.text .text.*) } > ITCM
    .rodata : ALIGN(16) { *(.rodata .rodata.* .srodata .srodata.*) } > ITCM
    .data : { *(.data .data.* .sdata .sdata.*) } > DTCM
    .got : ALIGN(16) { *(.got) } > DTCM
    .tdata : ALIGN(16) { *(.tdata .tdata.*) } > DTCM
    .tbss : ALIGN(16) { *(.tbss .tbss.*) } > DTCM
    .bss ((ADDR(.tbss) + SIZEOF(.tbss) + 15) & ~15) : { *(.bss .bss.* .sbss .sbss.*) *(COMMON) } > DTCM
    .extdata : { *(.extdata) } > EXTMEM
    .ddr_data : { *(.ddr_data) } > DDR
    /DISCARD/ : { *(.eh_frame) }
}"""


def run(program, *arguments):
    result = subprocess.run([outside_program(program), *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def build_with_clang(source, folder, *flags):
    (folder / "layout.ld").write_text(SCRIPT)
    run("clang", *TARGET, "-mno-relax", "-I", SAMPLES, *flags, "-c", source, "-o", folder / "reference.o")
    # -O0 keeps lld from merging equal strings.
    run("ld.lld", "-O0", "-T", folder / "layout.ld", folder / "reference.o", "-o", folder / "reference.elf")
    return load_elf(folder / "reference.elf")


def contents(program):
    """Each section that the source itself gives, as its address and words."""
    return {
        section.name: (section.address, program.read(section.address, section.size).hex(" ", -4).split())
        for section in program.sections
        if section.name not in (".halt", ".startup", ".noinit", ".tbss")
    }


def code(assembly):
    """The words of .text."""
    data = assembly.program.segments[0].data
    return [int.from_bytes(data[start : start + 4], "little") for start in range(0, len(data), 4)]
