"""A C++ kernel with the standard library, through building, testing, profiling and debugging."""

import json

import numpy as np
import pytest

from coralsim import Machine
from tests.support import run_cli

pytestmark = pytest.mark.slow

KERNEL = """\
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <vector>
#include "first/k.h"
#include "second/k.h"
namespace net {
int depth = 5;
struct Layer { int32_t bias = 7; };
class Dense : public Layer {
  public:
    __attribute__((noinline, optnone)) int32_t Invoke(const int8_t *a, int count) {
        int32_t sum = bias;
        for (int i = 0; i < count; i++) sum += a[i] * a[i];
        return sum;
    }
};
__attribute__((noinline, optnone)) int Invoke(int x) { return x * depth; }
std::vector<int8_t> values(200, 2);
}
extern "C" { int8_t given[64]; }
extern "C" __attribute__((used, retain)) int32_t squares(int count) { return net::Dense().Invoke(given, count); }
int main() {
    net::Dense layer;
    std::fill_n(net::values.begin(), 100, 1);
    int total = layer.Invoke(net::values.data(), 200) + layer.Invoke(net::values.data(), 100);
    std::printf("%d %.3f %d\\n", total, std::atan2(total, 600.0), net::Invoke(first(1) + second(1)));
}
"""
HEADER = "__attribute__((noinline, optnone)) inline int {}(int x) {{\n    return x + 1;\n}}\n"


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cxx")
    for name in "first", "second":
        (folder / name).mkdir()
        (folder / name / "k.h").write_text(HEADER.format(name))
    (folder / "kernel.cc").write_text(KERNEL)
    built = run_cli("asm", folder / "kernel.cc", "--machine", "chip-highmem", "-o", folder / "kernel.elf")
    assert built.exit_code == 0, built.stderr
    return folder / "kernel.elf", "--machine", "chip-highmem"


def test_it_runs_and_can_be_called(kernel):
    assert run_cli("run", *kernel, "--check").stdout.startswith(f"614 {np.arctan2(614, 600):.3f} 20\n")
    machine, values = Machine("chip-highmem"), np.arange(-32, 32, dtype=np.int8)
    machine.load(kernel[0])
    machine.run()
    machine.write("given", values)
    assert machine.call("squares", 64).value == 7 + (values.astype(int) ** 2).sum()


def test_the_profile_has_names_calls_and_advice(kernel):
    text = run_cli("profile", *kernel, "--function", "Dense::Invoke", "--annotate").stdout
    assert "_ZN" not in text and "A scalar loop in net::Dense::Invoke multiplies" in text
    calls = json.loads(run_cli("profile", *kernel, "--calls", "Dense::Invoke", "--json").stdout)["calls"]
    assert calls[0]["cycles"] == pytest.approx(2 * calls[1]["cycles"], rel=0.05)
    refusal = run_cli("profile", *kernel, "--function", "Invoke").stderr
    assert "net::Invoke(int)" in refusal and "net::Dense::Invoke(" in refusal


def debugged(kernel, *commands):
    done = run_cli("debug", *kernel, "--batch", *(word for command in commands for word in ("-ex", command)))
    assert not done.stderr
    return done.stdout


def test_the_debugger_sees_into_namespaces_and_classes(kernel):
    prints = [f"print {each}" for each in ("count", "bias", "this->bias + net::depth", "depth * 3")]
    text = debugged(kernel, "break Invoke", "run", *prints, "backtrace")
    assert "fits 2 functions" in text and "#0  net::Dense::Invoke (" in text
    assert all(f"${number} = {value}\n" in text for number, value in enumerate((200, 7, 12, 15), 1))
    assert "net::Invoke (x=4)" in debugged(kernel, "break _ZN3net6InvokeEi", "run")


def test_a_line_of_two_headers_with_one_name(kernel):
    text = debugged(kernel, "break k.h:2", "run", "continue")
    assert "first (x=1)" in text and "second (x=1)" in text
    assert "first (x=1)" not in debugged(kernel, "break second/k.h:2", "run")
