"""`coralsim gemm` and its like."""

import json
import re

import numpy as np
import pytest

from tests.support import ROOT, run_cli


def test_the_written_file_stands_alone(tmp_path):
    program, a, b, c = (tmp_path / name for name in ("gemm.s", "a.npy", "b.npy", "c.bin"))
    made = run_cli("gemm", 18, 20, 12, "--tile", "16x16x8", "--buffers", "inputs=3", "-o", program)
    assert made.exit_code == 0
    assert re.search("equals NumPy.*MAC utilisation.*assumed", made.stdout, re.DOTALL)
    left, right = (np.random.default_rng(0).integers(-128, 128, shape, np.int8) for shape in ((18, 12), (12, 20)))
    np.save(a, left)
    np.save(b, right)
    options = ("--load", f"a={a}", "--load", f"b={b}", "--dump", f"c={c}", "--check")
    ran = run_cli("run", program, *options, "--set", "dram.latency=3", "--machine", "coralnpu-highmem")
    assert (ran.exit_code, ran.stderr) == (0, "")
    assert np.fromfile(c, np.int32).tolist() == (left.astype(int) @ right).ravel().tolist()


@pytest.mark.parametrize(
    ("arguments", "macs"),
    [
        (("gemm", 3, 4, 5, "--fused"), 60),
        (("conv3x3", 3, 4, 2, 2, "--padding", "valid"), 72),
        (("pointwise", 2, 3, 4, 5, "--shift", 7), 120),
        (("add", 3, 50, "--tile", 64, "--no-chains"), 0),
    ],
)
def test_json(arguments, macs):
    report = json.loads(run_cli(*arguments, "--json", "--check").stdout)
    assert report["ok"] and report["macs"] == macs and "DMA" in report["assumptions"]
    assert report["mac_utilisation"] == pytest.approx(macs / 256 / report["cycles"])
    assert report["parameters"]["name"] == arguments[0]


def test_show_prints_each_pass_and_overflow_is_told():
    shown = run_cli("gemm", 200, 200, 300, "--tile", "64,64,64", "--order", "mn", "--no-run", "--show", "all").stdout
    assert re.findall("^== (.*)", shown, re.MULTILINE) == ["loop", "slots", "plan", "schedule", "assembly"]
    assert re.search("^note +overflow: .* sums gives up multi-buffering", shown, re.MULTILINE)


def test_standard_output_holds_only_the_program():
    result = run_cli("add", 9, "-o", "-")
    assert result.stdout.startswith("# add 9") and "equals NumPy" in result.stderr and "NumPy" not in result.stdout


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (("--buffers", 0), 2, "at least 1, not 0"),
        (("--buffers", "two"), 2, "inputs=3,accumulator=1"),
        (("--tile", "big"), 2, "as in 16x32x64"),
        (("--tile", "16x16x32", "--set", "dtcm.size=2K", "--strict"), 2, "2,048 are available"),
        (("--no-run", "--check"), 2, "--check needs a run"),
        (("--max-cycles", 10), 2, "raise --max-cycles"),
        (("--tile", "32x16x32", "--max-cycles", 600), 3, "unfinished"),
    ],
)
def test_a_failure_leaves_the_output_file_alone(tmp_path, arguments, status, message):
    output = tmp_path / "gemm.s"
    output.write_text("mine")
    result = run_cli("gemm", 32, 16, 32, "-o", output, *arguments)
    assert result.exit_code == status and message in result.output
    assert output.read_text() == "mine" and len(list(tmp_path.iterdir())) == 1


@pytest.mark.slow
def test_the_examples_in_the_manual():
    examples = re.findall("```python\n(.*?)```", (ROOT / "docs" / "pipeline.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
