"""Building C as users do: from the command line and from `Machine.load`."""

import importlib.util
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from coralsim import CoralsimError, CoralsimWarning, Machine
from coralsim.isa.csrs import ENGINE_CONSTANTS, ENGINE_CSRS
from coralsim.resources import FIRMWARE
from coralsim.toolchain import find_compiler
from coralsim.toolchain.compilers import ZIGLANG_RELEASE
from tests.support import ROOT, run_cli

# They wait for clang, and a second pass with the uncompiled core would show nothing new.
pytestmark = pytest.mark.slow

HELLO = '#include <stdio.h>\n#include "word.h"\nint main(void) {\n    printf("%s %d\\n", WORD, COUNT);\n}\n'
PLACES = """
#include <coralnpu.h>
const int constant[2] = {1, 2};
int plain = 3, cleared[100], near DTCM_DATA, third DTCM_BANK(2);
int far DRAM_DATA = 4, blank DRAM_BSS, huge[1 << 20] DDR_BSS;
static int constructed;
__attribute__((constructor)) static void construct(void) { constructed = cycle_count() > 0; }
int main(void) { return !constructed + cleared[99]; }
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(folder, name, text):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    return name


def test_the_header_has_the_machines_numbers():
    header = (FIRMWARE / "include" / "coralnpu.h").read_text()
    defined = {name: int(value, 0) for name, value in re.findall(r"^#define (\w+) (0x\w+|\d+)$", header, re.MULTILINE)}
    assert (ENGINE_CSRS | ENGINE_CONSTANTS).items() <= defined.items()
    for_assembly = re.findall(r"\.set (\w+), (0x\w+)", "".join(map(Path.read_text, FIRMWARE.glob("include/*.s"))))
    assert {name: int(value, 0) for name, value in for_assembly} == ENGINE_CSRS | ENGINE_CONSTANTS


def test_the_extra_pins_the_release_of_ziglang_that_the_libraries_follow():
    assert f'"ziglang~={ZIGLANG_RELEASE}.0"' in (ROOT / "pyproject.toml").read_text()


def test_run_compiles_with_defines_and_include_folders(compiler, folder):
    write(folder, "my headers/word.h", '#define WORD "hello"')
    (folder / "-hello.c").write_bytes(b"\xef\xbb\xbf" + HELLO.replace("\n", "\r\n").encode())
    result = run_cli("run", "-I", "my headers", "-D", "COUNT=6*7", "--check", "--json", "--", "-hello.c")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["output"], report["diagnostics"]) == (0, "hello 42\n", [])


def test_asm_links_c_with_assembly_into_an_elf_file(compiler, folder):
    write(folder, "shell.c", "int depth(void);\nint main(void) { return depth(); }")
    write(
        folder, "kernel.s", ".globl depth\ndepth: csrwi KSCM_K, ENABLE | START\ncsrr a0, KSCM_K\ncsrr t0, mcycle\nret"
    )
    assert run_cli("asm", "shell.c", "kernel.s", "-o", "out.elf").exit_code == 0
    assert json.loads(run_cli("run", "out.elf", "--json").stdout)["exit_code"] == 3
    program = Machine().load("out.elf")
    assert str(program.line_at(program.symbol("depth").address + 4)).endswith("kernel.s:3")


@pytest.mark.parametrize("settings", [{}, {"dtcm.base": 0x400000, "dtcm.size": "96KiB", "itcm.size": "1KiB"}])
def test_the_layout_follows_the_machine(compiler, settings):
    machine = Machine(settings=settings)
    machine.load(PLACES)
    config = machine.config
    expected = {"ITCM": ["constant"], "DTCM": ["plain", "near"], "EXTMEM": ["far", "blank"], "DDR": ["huge"]}
    for region, names in expected.items():
        assert {config.region_at(machine.address_of(name)).name for name in names} == {region}
    assert machine.address_of("third") == config.dtcm.start + config.dtcm.size // 2
    with pytest.raises(CoralsimError, match="room for 4"):
        machine.write("near", bytes(5))
    assert machine.run().ok and machine.registers["sp"] == config.dtcm.end and machine.read("far", np.int32) == [4]


def test_addresses_may_be_pointers_or_integers_and_inline_assembly_knows_the_csrs(compiler):
    machine = Machine()
    machine.load("""
        #include <coralnpu.h>
        #define DTCM_DATA __attribute__((section(".dtcm_data")))
        int8_t a[256] DTCM_DATA, b[256] DTCM_DATA, far[256] DRAM_DATA;
        int32_t o[256] DTCM_DATA;
        int main(void) {
            dma_memcpy((uint32_t)a, (uint32_t)far, 256);
            dma_memcpy(b, far, 256);
            while (!(csr_read(DMA_STATUS) & DONE_BIT)) {}
            matrix_start(a, b, (uint32_t)o);
            uint32_t status;
            do __asm__ volatile("csrr %0, MATRIX_STATUS" : "=r"(status) : : "memory"); while (!(status & DONE_BIT));
        }
    """)
    far = np.arange(256).astype(np.int8).reshape(16, 16)
    machine.write("far", far)
    assert machine.run().ok and (machine.read("o", np.int32, (16, 16)) == far.astype(int) @ far).all()


def test_inline_assembly_needs_no_header_and_takes_no_common_name(compiler):
    machine = Machine()
    machine.load('int START = 1;\nint main(void) { int k; __asm__("csrr %0, KSCM_K" : "=r"(k)); return k + START; }')
    assert machine.run().exit_code == 17


def test_a_fault_names_its_line_of_c(compiler, folder):
    write(folder, "bad.c", "#include <assert.h>\nvolatile int one = 1;\nint main(void) {\n    assert(one == 2);\n}\n")
    result = run_cli("run", "bad.c")
    assert result.exit_code == 1 and "bad.c:4" in result.stderr


def test_a_call_leaves_a_deep_stack_room(compiler):
    machine = Machine()
    machine.load("int get(int *x) { volatile int big[4000]; for (int i = 0; i < 4000; i += 4) big[i] = 0; return *x; }")
    assert machine.call("get", np.full(1000, 7, np.int32)).value == 7


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("int main(void) {\n    return x;\n}", r"bad.c:2:12: error: use of undeclared identifier 'x'"),
        ("void missing(void);\nint main(void) { missing(); }", r"undefined symbol: missing\n.*bad.c:2"),
        ("char big[40000];\nint main(void) {}", r"bad.c does not fit: section '.bss' .* 'DTCM'.*coralnpu-highmem"),
        ("char big[32000];\nint main(void) {}", r"bad.c does not fit: .* stack"),
        ("#include <coralnpu.h>\nchar big[9000] DTCM_BANK(1);", r"does not fit: DTCM_BANK\(1\)"),
        ("int kernel(void) { return 1; }", r"bad.c has no main"),
    ],
)
def test_bad_source_gets_a_clear_error(compiler, folder, source, message):
    result = run_cli("run", write(folder, "bad.c", source))
    assert result.exit_code == 2 and re.search(message, result.stderr), result.stderr


def test_a_failed_build_keeps_the_old_output(compiler, folder):
    write(folder, "out.elf", "old")
    assert run_cli("asm", write(folder, "bad.c", "nonsense"), "-o", "out.elf").exit_code == 2
    assert (folder / "out.elf").read_text() == "old"


def test_warnings_and_extra_flags_reach_the_user(compiler, monkeypatch):
    monkeypatch.setenv("CORALSIM_CFLAGS", "-O0 -Wall")
    with pytest.warns(CoralsimWarning, match="<source>:1:.*unused variable"):
        Machine().load("int main(void) { int idle; }")


def fake_program(folder, name, text):
    write(folder, name, f"#!/bin/sh\necho '{text}'\n")
    (folder / name).chmod(0o755)


def test_with_no_compiler_c_says_how_to_get_one_and_assembly_runs(folder, monkeypatch):
    fake_program(folder, "clang", "Apple clang version 17.0.0")
    fake_program(folder, "clang-14", "clang version 14.0.6 riscv32")
    fake_program(folder, "clang-18", "clang version 18.1.0 riscv32")
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setitem(sys.modules, "ziglang", None)
    result = run_cli("run", write(folder, "a.c", "int main(void) {}"))
    assert result.exit_code == 2
    for advice in ("ziglang~=0.17.0", "cannot build for RISC-V", "is version 14.0.6", "install lld-18"):
        assert advice in result.stderr
    assert run_cli("run", write(folder, "a.S", "#define END mpause\nEND\n")).exit_code == 0


def test_the_newest_versioned_clang_is_found(folder, monkeypatch):
    for version in (18, 21):
        fake_program(folder, f"clang-{version}", f"clang version {version}.1.0 riscv32")
        fake_program(folder, f"ld.lld-{version}", "")
    monkeypatch.setenv("PATH", str(folder))
    assert find_compiler().linker == (str(folder / "ld.lld-21"),)


@pytest.mark.skipif(not importlib.util.find_spec("ziglang"), reason="the ziglang extra is not installed")
def test_ziglang_builds_even_where_nothing_can_be_cached(folder, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    result = run_cli("run", FIRMWARE / "examples" / "layer_fused.c", "--check")
    assert result.exit_code == 0 and "zig" in find_compiler().clang[0]
