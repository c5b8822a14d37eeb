"""The preprocessor gives the tokens that `clang -E` gives, and the rarer directives the bytes that GNU as gives."""

import random
import re
import subprocess

import pytest

from coralsim import Config, CoralsimError, Machine
from coralsim.assembler import assemble, assemble_file
from coralsim.assembler.includes import Includes
from coralsim.assembler.preprocessor import preprocess
from coralsim.assembler.preprocessor.predefined import PREDEFINED
from tests.assembler.reference import SAMPLES
from tests.support import ROOT, outside_program, run_cli, shared_path

OBJECTS, FUNCTIONS, VARIADICS = ("A", "b", "lx"), ("F", "g"), ("V", "w")


def by_clang(text):
    target = "--target=riscv32", f"-march={Config().march}", "-mabi=ilp32"
    command = [outside_program("clang"), *target, "-E", "-P", "-w", "-x", "assembler-with-cpp", "-"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    return None if done.returncode else done.stdout


def by_us(text):
    try:
        return "\n".join(code for code, _ in preprocess(text, "drawn.S", {}, Includes([]), []))
    except CoralsimError:
        return None


def words(text):
    return None if text is None else re.findall(r'"(?:[^"\\]|\\.)*"|\w+|\S', text)


def drawn_tokens(draw, parameters=(), depth=0):
    parts = []
    for _ in range(draw.randint(0 if depth else 1, 3)):
        kind = draw.randrange(10)
        if kind < 3 and depth < 2:
            name = draw.choice(FUNCTIONS + VARIADICS)
            count = {"F": 1, "g": 2}.get(name) or draw.randint(1, 3)
            parts.append(f"{name}({','.join(drawn_tokens(draw, parameters, depth + 1) for _ in range(count))})")
        elif kind < 6 and parameters:
            one, other = draw.choice(parameters), draw.choice((*parameters, "b", "1"))
            parts.append(draw.choice((one, one, f"{one}##{other}", f"{other} ## {one}", f"#{one}")))
        elif kind == 6 and "__VA_ARGS__" in parameters and not depth:
            parts.append(draw.choice((f"__VA_OPT__({drawn_tokens(draw, parameters, 1)})", "k, ## __VA_ARGS__")))
        else:
            parts.append(draw.choice((*OBJECTS, "F", "1b", "2f", "0x1e+A", ".A", "A$b", "+", '"A b"', "'b'", "k")))
    return " ".join(parts)


def drawn_condition(draw, depth=0):
    if depth > 2 or not draw.randrange(3):
        return draw.choice(("0", "1", "-7", "3u", "010", "0x10", "'a'", "defined A", "defined(F)", "k", "~0", "!2"))
    left, right = drawn_condition(draw, depth + 1), drawn_condition(draw, depth + 1)
    sign = draw.choice("+ - * < <= > == != & | ^ && || ?1: /3+ %5+".split())
    return draw.choice((f"({left} {sign} {right})", f"{left} {sign} {right}", f"({left} >> 1)"))


def drawn_source(seed):
    draw = random.Random(seed)
    heads = {"F(x)": ("x",), "g(x, y)": ("x", "y"), "V(...)": ("__VA_ARGS__",), "w(x, ...)": ("x", "__VA_ARGS__")}
    lines = [
        f"{draw.choice(('#', '# ', '  #  '))}define {head} {drawn_tokens(draw, parameters)}"
        for head, parameters in (dict.fromkeys(OBJECTS, ()) | heads).items()
        if draw.randrange(5)
    ]
    for _ in range(3):
        arms = f"# if {drawn_condition(draw)}", draw.choice(("#elifdef b", "# elifndef lx", "#elif 0")), "# else"
        lines += [*(line for arm in arms for line in (arm, f"; {drawn_tokens(draw)} ;")), "#endif"]
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("seed", range(60))
def test_drawn_sources(seed):
    source = drawn_source(seed)
    expected = by_clang(source)
    assert words(by_us(source)) == words(expected) or len(expected) > 20_000, source


@pytest.mark.parametrize(
    "source",
    [
        "# define lx lw\nlx a0, 0(a1)\n",
        "#define b a1\nbnez b, 1b\n",
        "#define F(x) <x>\nF\n(1) F\nnop\nF(a\n#define Q\n)\n",
        "#define A 1 /* one\n two */ + 2\nA\n",
        "#define LONG 1 \\\n + 2\nLONG __LINE__\n#line 100\n__LINE__ __COUNTER__ __COUNTER__\n",
        '#define A 1\n#pragma push_macro("A")\n#undef A\nA\n#pragma pop_macro("A")\nA\n',
        '#if defined __has_include && !__has_include("absent.h")\nyes\n#endif\n',
        "#if 0 && 1 / 0\n#elif -1 > 0u\nunsigned\n#endif\n",
        '#define S(x) #x\n#define f(a) a*g\n#define g(a) f(a)\nf(2)(9) S( a  "b\\n" )\n',
        "# if the tile is ready\n#endif\n",
        "#define F(x) x\nF(1, 2)\n",
    ],
)
def test_corners(source):
    assert words(by_us(source)) == words(by_clang(source))


def test_predefined_macros_have_the_values_of_clang():
    names = [name for name in PREDEFINED if not re.search("coralsim|PREFIX|WIDTH|FLOAT_WORD", name)]
    source = "".join(f"#if {name} != {PREDEFINED[name]}\n{name}_differs\n#endif\n" for name in names)
    assert words(by_clang(source)) == [] and len(names) > 50


def test_a_comment_that_reads_as_a_directive_is_explained(tmp_path):
    (file := tmp_path / "k.S").write_text("# include the bias\n# if it is ready\nnop\n")
    assert [each.line for each in assemble_file(file).warnings] == [1, 2]
    file.write_text("# error handling\nnop\n")
    with pytest.raises(CoralsimError, match="start it with // if it is a comment"):
        assemble_file(file)
    assert assemble("# if it is ready\nli a0, N", defines={"N": 3}).program.read(0, 4) == b"\x13\x05\x30\x00"


@pytest.mark.parametrize(
    "source",
    [
        ".altmacro\n.macro m n\n.byte \\n, n\n.endm\n.set k, 2\n.rept 3\nm %k * 2\n.set k, k + 1\n.endr",
        ".altmacro\n.macro m text\nLOCAL here\nhere: .byte text, . - here\n.endm\nm <1, 2>\nm <4 !> 3>",
        ".altmacro\n.macro m a, b\n.byte a&b\n.endm\nm 1, 2\n.noaltmacro\n.macro n k\n.byte k\n.endm\nk = 9\nn 3",
        ".struct 4\nx: .space 2\n.balign 4\ny: .word 0\nsize = .\n.data\n.byte x, y, size",
        ".offset 0\nx: .ds.l 3\ny:\n.data\n.byte x, y",
        ".dc.b 1\n.dc.w 2\n.dc.l 3\n.dc 4\n.dc.s 1.5\n.dcb.w 2, 7\n.ds.b 3\n.ds 1",
        ".weakref alias, absent\n.weakref other, there\n.word alias\nthere: .word other - there",
        "a:\n1$: .byte 1$ - a, 2$ - a\n2$: .byte 0\nb:\n.byte 1$ - a\n1$: .byte 0",
    ],
)
def test_rarer_directives(source, tmp_path):
    (file := tmp_path / "k.s").write_text(f".data\n{source}\n")
    tools = "riscv64-unknown-elf-"
    subprocess.run([outside_program(tools + "as"), "-march=rv32i", file, "-o", tmp_path / "k.o"], check=True)
    link = [outside_program(tools + "ld"), "-melf32lriscv", "-e0", "-Tdata=0x10000", "--oformat=elf32-littleriscv"]
    subprocess.run([*link, tmp_path / "k.o", "-o", tmp_path / "k.elf"], check=True)
    copy = [outside_program(tools + "objcopy"), "-Obinary", "-j.data", tmp_path / "k.elf", tmp_path / "k.bin"]
    subprocess.run(copy, check=True)
    expected = (tmp_path / "k.bin").read_bytes()
    assert expected and assemble_file(file).program.read(0x10000, len(expected)) == expected


def test_a_repeat_counts_its_trips():
    assert assemble(".irp x, 5, 6\n.byte \\x, \\+\n.endr").program.read(0, 4) == bytes([5, 0, 6, 1])


@pytest.mark.parametrize("name", ["spaced-define.S", "elifdef.S", "byte-order.S", "number-token.S", "altmacro.s"])
def test_samples_take_the_path_that_gcc_and_clang_take(name):
    (machine := Machine()).load(SAMPLES / "preprocessor" / name)
    assert machine.run().ok


def test_the_articles_listing_runs_as_it_is_pasted(tmp_path, monkeypatch):
    (tmp_path / "pasted.s").write_bytes(shared_path("tile-loop/listing.s").read_bytes())
    monkeypatch.chdir(tmp_path)
    assert "article_loop.S -D LISTING=pasted.s" in run_cli("run", "pasted.s").stderr
    command = "run", ROOT / "asm" / "article_loop.S", "-D", "LISTING=pasted.s"
    assert (done := run_cli(*command)).exit_code == 0 and "cycles" in done.stdout
    assert "race" in run_cli(*command, "-D", "RACY", "--check").stderr
