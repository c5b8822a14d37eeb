"""Damaged source and ELF files are assembled, loaded or refused, but never crash.

CORALSIM_FUZZ_SCALE=100 runs a hundred times as many.
"""

import os
import random
import re
from contextlib import suppress

import pytest

from coralsim.assembler import assemble, assemble_file
from coralsim.assembler.listing import listing
from coralsim.errors import CoralsimError
from coralsim.program import parse_elf
from tests.assembler.reference import SAMPLES

pytestmark = pytest.mark.slow

SCALE = int(os.environ.get("CORALSIM_FUZZ_SCALE", "1"))
MORE_LINES = """
#define F(x, ...) x ## 1 #x __VA_ARGS__
#if defined(F) && 1 << 2 > 'a'
#elif F(1, 2)
#ifdef F
#endif
#include "blob.txt"
#pragma once
.file 1 "folder" "a.c"
.loc 1 2 3 is_stmt 0 view .LVU1
.type main, @function; main: .size main, . - main
.option pic; la a0, main; la.tls.ie a0, x; lui a0, %tprel_hi(main)
.section .halt, "aw", @nobits
.section .debug_line; .section .tbss; .set _start, 5; .lcomm x, 4
"""
ODD = [*"\"'\\#;:,()=.%@-\t\n\0é²٣\u00a0\udc80", "", "/*", "*/", "1f", "1b", "-1", "0x7fffffff", "1<<63", "9" * 30]


def test_source():
    text = "".join(path.read_text(encoding="utf-8") for path in sorted(SAMPLES.glob("*.s"))) + MORE_LINES
    lines = [line for line in text.splitlines() if line.strip()]
    tokens = re.findall(r"[\w.]+|\S", text)
    accepted = 0
    for seed in range(1500 * SCALE):
        generator = random.Random(seed)
        start = generator.randrange(len(lines))
        chosen = lines[start : start + generator.randint(1, 8)] + generator.sample(lines, generator.randint(0, 2))
        pieces = re.findall(r"[\w.]+|.|\n", "\n".join(["back: word: table: end:", *chosen, "1: 2: elsewhere: nop"]))
        for _ in range(generator.randint(0, 3)):
            pieces[generator.randrange(len(pieces))] = generator.choice(generator.choice((ODD, tokens)))
        source = "".join(pieces)
        try:
            assembly = assemble(source, include_dirs=[SAMPLES])
        except CoralsimError:
            continue
        except Exception:
            pytest.fail(f"seed {seed} crashed on {source!r}")
        accepted += 1
        image = assembly.elf()
        assert not assembly.program.segments or parse_elf(image).segments == assembly.program.segments, source
    assert accepted > 50


def test_elf():
    original = assemble_file(SAMPLES / "directives.s").elf()
    accepted = 0
    for seed in range(300 * SCALE):
        generator = random.Random(seed)
        image = bytearray(original)
        for _ in range(generator.randint(1, 4)):
            # The headers are at the two ends.
            place = generator.choice((generator.randrange(250), -generator.randrange(5, 1600)))
            image[place : place + 4] = generator.choice(
                (bytes(4), b"\xff" * 4, b"\xff\xff\xff\x7f", generator.randbytes(4))
            )
        with suppress(CoralsimError):
            program = parse_elf(bytes(image))
            program.describe(program.entry)
            program.line_at(program.entry)
            sum(1 for _ in listing(program, with_data=seed % 8 == 0))
            accepted += 1
    assert accepted > 30
