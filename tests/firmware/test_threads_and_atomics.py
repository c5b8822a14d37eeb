"""Thread-locals and atomics, with each kind of compiler. A program's exit code is the line of its first wrong value."""

import numpy as np
import pytest

from coralsim import CoralsimError, Machine
from tests.support import outside_program, run_cli

pytestmark = pytest.mark.slow

EXPECT = "#define EXPECT(condition) if (!(condition)) return __LINE__\n"
ZEROED = """
_Thread_local volatile char total[40];
volatile int limit = 9, cleared;
int main(void) {
    for (int i = 0; i < 40; i++) { EXPECT(total[i] == 0); total[i] = 5; }
    EXPECT(limit == 9 && cleared == 0);
}
"""
MIXED = """
#include <stdatomic.h>
#include <stdint.h>
_Thread_local volatile char letter = 'a';
_Thread_local _Alignas(64) volatile int aligned[3];
_Thread_local volatile int calls = 40;
volatile int limit = 9;
__attribute__((noinline)) int next(void) { return ++calls; }

typedef struct { int a, b, c; } triple;
atomic_int events = 2; atomic_char small; atomic_llong wide = 1ll << 40; _Atomic float level = 1.5f;
_Atomic triple three; _Atomic(volatile int *) pointer; atomic_flag flag = ATOMIC_FLAG_INIT; short plain = 6;

int main(void) {
    EXPECT(next() == 41 && letter == 'a' && aligned[2] == 0);
    volatile uintptr_t address = (uintptr_t)aligned;
    aligned[0] = aligned[1] = aligned[2] = -1;
    EXPECT(address % 64 == 0 && limit == 9 && events == 2);

    events++; events *= 5; small = 7; small ^= 2; wide += 3; level += 1; pointer = &limit;
    EXPECT(events == 15 && small == 5 && wide == (1ll << 40) + 3 && level == 2.5f && *pointer == 9);
    three = (triple){1, 2, 3};
    triple old = atomic_exchange(&three, ((triple){4, 5, 6})), now = three;
    EXPECT(old.c == 3 && now.a == 4 && now.c == 6);
    int expected = 14;
    EXPECT(!atomic_compare_exchange_strong(&events, &expected, 0) && expected == 15);
    EXPECT(atomic_compare_exchange_strong(&events, &expected, 1) && events == 1 && atomic_is_lock_free(&events));
    EXPECT(!atomic_flag_test_and_set(&flag) && atomic_flag_test_and_set(&flag));
    EXPECT(__sync_fetch_and_add(&plain, 2) == 6 && __sync_sub_and_fetch(&plain, 1) == 7);
    EXPECT(__sync_val_compare_and_swap(&plain, 7, 3) == 7 && __atomic_or_fetch(&plain, 4, __ATOMIC_SEQ_CST) == 7);
}
"""
CXX = """
#include <atomic>
#include <cstdio>
struct Noisy { int n; Noisy() : n(std::puts("made") >= 0) {} ~Noisy() { std::puts("gone"); } };
thread_local Noisy noisy;
std::atomic<double> level{1};
int main() { level = level + noisy.n; EXPECT(level == 2); }
"""


@pytest.fixture(params=["clang", "ziglang", "riscv64-unknown-elf-gcc"])
def each_compiler(request, monkeypatch):
    monkeypatch.setenv("CORALSIM_CC", request.param if request.param == "ziglang" else outside_program(request.param))


def loaded(source):
    machine = Machine("coralnpu-highmem")
    machine.load(EXPECT + source)
    return machine


def test_zeroed_thread_locals_have_room_of_their_own(each_compiler):
    assert loaded(ZEROED).run().exit_code == 0


def test_zeroed_thread_locals_are_loaded_where_their_symbols_say(each_compiler):
    machine = loaded("_Thread_local int given[2]; int main(void) { return given[1]; }")
    address = machine.address_of("given")
    assert any(0 <= address - each.address < len(each.data) for each in machine.program.segments)
    machine.write("given", np.int32([6, 7]))
    assert machine.run().exit_code == 7


def test_the_type_of_each_global_is_known(each_compiler):
    machine = loaded("int a[2], b[2]; enum { OFF, ON } c[2]; int main(void) { return a[1] + b[1] + c[1]; }")
    for name in "abc":
        with pytest.raises(CoralsimError, match=f"float32, but {name} holds"):
            machine.write(name, np.ones(2, np.float32))


def test_thread_locals_and_atomics(each_compiler):
    machine = loaded(MIXED)
    assert machine.run().exit_code == 0 and machine.read("calls", np.int32) == [41]
    machine.reset()
    machine.write("calls", np.int32(6))
    assert machine.call("next").value == 7


def test_a_thread_local_object_is_made_and_destroyed(compiler):
    result = loaded(CXX).run()
    assert (result.exit_code, result.output) == (0, "made\ngone\n")


def test_a_linker_script_that_leaves_them_no_room_is_refused(compiler, tmp_path):
    source, script = tmp_path / "a.c", tmp_path / "a.ld"
    source.write_text(EXPECT + ZEROED)
    script.write_text("""SECTIONS {
        .text 0 : { *(._init) *(.text*) *(.rodata*) }
        .tbss 0x10000 : { __tdata_start = .; *(.tbss*) } .data : { *(.data*) }
        .bss : { __bss_start = .; *(.bss*) __bss_end = .; }
        __init_array_start = 0; __init_array_end = 0; __stack_end__ = 0x18000; }""")
    with pytest.raises(CoralsimError, match="put nothing on top of .tbss"):
        Machine().load([source, script])
    assert run_cli("run", source).exit_code == 0
