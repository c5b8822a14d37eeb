"""C++ names. The mangled ones are clang's, and what they stand for is in each test's table."""

import pytest

from coralsim import CoralsimError, Machine
from coralsim.assembler import assemble
from coralsim.config import Config
from coralsim.program.names import demangled, fitted, parse_name
from tests.support import run_cli

INVOKE = "_ZN6tflite16MicroInterpreter6InvokeEv"
SOURCE = f"""
_start: call {INVOKE}; mpause
{INVOKE}: li a0, 0x5000; lw a0, 0(a0)
_ZN2ns4TileILi4EE4loadEi: ret
_ZN2ns4TileILi8EE4loadEi: ret
_ZN2ns5scaleEi: ret
_ZN2ns5scaleEf: ret
_Z5scalei: ret
_ZNK2ns3VecltERKS0_: ret
    .data
_ZN2ns12_GLOBAL__N_16outputE: .word 7
"""


@pytest.mark.parametrize(
    "symbol, scopes, parameters",
    [
        (INVOKE, ("tflite", "MicroInterpreter", "Invoke"), "()"),
        ("_ZN2ns12_GLOBAL__N_14EvalEPi.constprop.0", ("ns", "Eval"), "(int*)"),
        ("_ZN2ns3maxIiEEPKT_S3_", ("ns", "max<int>"), "(int const*)"),
        ("_ZNK2ns3VecltERKS0_", ("ns", "Vec", "operator<"), "(ns::Vec const&) const"),
        ("_ZN2ns3VecclEi", ("ns", "Vec", "operator()"), "(int)"),
        ("_Znaj", ("operator new[]",), "(unsigned int)"),
        ("_ZZNK1A1fEvE5count", ("A", "f() const", "count"), ""),
        ("_Z5applyPFviE", ("apply",), "(void (*)(int))"),
        ("_ZNSt3__14swapB8ne190107IiEEvRT_S2_", ("std", "__1", "swap<int>"), "(int&, int&)"),
        ("_ZTVN2ns3VecE", ("vtable for ns", "Vec"), ""),
        ("_Znonsense", ("_Znonsense",), ""),
    ],
)
def test_a_name_divides_into_scopes_and_parameters(symbol, scopes, parameters):
    assert parse_name(demangled(symbol)) == (scopes, parameters)


def test_the_least_telling_parts_go_first():
    name = "void tflite::ops::Tile<signed char, 16>::load<4>(int const*, int)"
    assert [fitted(name, width) for width in (70, 50, 30, 24, 18, 6, 3)] == [
        "tflite::ops::Tile<signed char, 16>::load<4>(int const*, int)",
        "tflite::ops::Tile<signed char, 16>::load<4>",
        "tflite::ops::Tile::load<4>",
        "tflite::ops::Tile::load",
        "…ops::Tile::load",
        "…load",
        "lo…",
    ]


@pytest.mark.parametrize(
    "typed, symbol",
    [
        ("Invoke", INVOKE),
        ("MicroInterpreter::Invoke", INVOKE),
        ("tflite::MicroInterpreter::Invoke(void)", INVOKE),
        (INVOKE, INVOKE),
        ("Tile<8>::load", "_ZN2ns4TileILi8EE4loadEi"),
        ("scale( float )", "_ZN2ns5scaleEf"),
        ("::scale", "_Z5scalei"),
        ("Vec::operator<", "_ZNK2ns3VecltERKS0_"),
        ("ns::output", "_ZN2ns12_GLOBAL__N_16outputE"),
    ],
)
def test_any_part_of_a_name_that_fits_one_symbol_finds_it(typed, symbol):
    assert assemble(SOURCE, Config()).program.symbol(typed).name == symbol


def test_several_matches_are_listed_and_a_slip_gets_a_suggestion():
    program = assemble(SOURCE, Config()).program
    with pytest.raises(CoralsimError, match=r"(?s)any of 2.*ns::Tile<4>::load\(int\).*ns::Tile<8>::load\(int\)"):
        program.symbol("load")
    with pytest.raises(CoralsimError, match="did you mean Invoke"):
        program.symbol("tflite::Invok")
    with pytest.raises(CoralsimError, match="no symbol"):
        program.symbol("Interpreter::Invoke")


def test_faults_traces_dumps_and_listings_speak_cxx(tmp_path):
    source, dump = tmp_path / "a.s", tmp_path / "out.bin"
    source.write_text(SOURCE)
    shown = run_cli("run", source, "--trace", "-", "--dump", f"output:4={dump}").output
    assert "in tflite::MicroInterpreter::Invoke" in shown and "_ZN" not in shown
    assert dump.read_bytes() == b"\7\0\0\0"

    listing = run_cli("disasm", source).stdout
    assert f"{INVOKE}:  # tflite::MicroInterpreter::Invoke()" in listing
    again = Machine()
    again.load(assemble(listing, Config()).program)
    assert again.read_bytes(0, 32) == assemble(SOURCE, Config()).program.read(0, 32)
