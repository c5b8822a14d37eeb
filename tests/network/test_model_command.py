"""`coralsim model`, as a user meets it."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from coralsim.network import compile_model, example
from coralsim.network.builder import Builder
from coralsim.network.model_file import ModelFile, Operation, Signature
from coralsim.network.writer import serialize
from coralsim.tuning import read_results
from tests.network.peers import tflite_micro
from tests.support import run_cli


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny.tflite").write_bytes(example("tiny"))
    return tmp_path / "tiny.tflite"


def small(name="x", type="int8"):
    build = Builder(0)
    x = build.input((1, 4, 4, 2), (0.1, 0), type)
    y = replace(x, name=name)
    build.append(Operation("RESHAPE", (x, build.integers(x.shape)), (y,)))
    return build, y


@pytest.mark.slow
def test_json_files_and_the_tools_agree(model):
    end = compile_model(model).inputs[0]
    np.save("in.npy", np.ones(end.shape, end.dtype))
    done = run_cli("model", model, "--input", "in.npy", "--output", "out.npy", "-o", "net.elf", "--json", "--check")
    report = json.loads(done.stdout)
    assert done.exit_code == 0 and report["ok"] and report["machine"] == "chip-highmem"
    again = json.loads(run_cli("run", "net.elf", "--machine", "chip-highmem", "--json", "--dump", "output=o").stdout)
    assert again.keys() <= report.keys() and again["cycles"] == report["cycles"]
    assert np.load("out.npy").tobytes() == (model.parent / "o").read_bytes()
    symbol = report["layers"][0]["symbol"]
    assert symbol in run_cli("profile", "net.elf", "--machine", "chip-highmem").stdout
    assert symbol in run_cli("debug", "net.elf", "--batch", "-ex", f"break {symbol}", "-ex", "continue").stdout


@pytest.mark.slow
def test_two_machines_side_by_side(model):
    done = run_cli("model", model, "--against", "chip-vme", "--clock", "0.5GHz", "--html", "page.html")
    assert done.exit_code == 0 and "ms at 500 MHz" in done.stdout and "Zvt unit" in done.stdout
    assert "<svg" in (page := (model.parent / "page.html").read_text()) and "chip-vme" in page


@pytest.mark.slow
def test_tuning_is_never_slower_and_keeps_its_runs(model):
    plain, tuned = (
        json.loads(run_cli("model", model, "--machine", "chip", "--json", *more).stdout)
        for more in ((), ("--tune", "--results", "runs.json", "-j", "1"))
    )
    points = read_results("runs.json").points
    assert tuned["ok"] and len(points) > 2 and points[0].cycles == plain["cycles"]
    assert tuned["cycles"] == min(point.cycles for point in points)


def test_names_stay_text(model):
    build, y = small("<script>\x1b[2J\n.word 1 */")
    model.write_bytes(serialize(build.model(y)))
    done = run_cli("model", model, "--html", "page.html", "-o", "net.s")
    assert done.exit_code == 0 and "\x1b" not in done.stdout
    assert "<script>" not in (model.parent / "page.html").read_text()
    assert run_cli("run", "net.s", "--machine", "chip-highmem").exit_code == 0


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--input", "float.npy"], "got float32"),
        (["--input", "flat.npy"], "got int8 of (3,)"),
        (["--output", "tiny.tflite"], "would replace the input"),
        (["-o", "net.bin"], ".elf or .s"),
        (["--function", "f"], "needs -o FILE.s"),
        (["--function", "input", "-o", "net.s"], "is taken"),
        (["--clock", "fast"], "not a clock"),
        (["--example", "tiny"], "name a .tflite file"),
    ],
)
def test_refusals(model, arguments, words):
    np.save("float.npy", np.zeros(compile_model(model).inputs[0].shape, np.float32))
    np.save("flat.npy", np.zeros(3, np.int8))
    done = run_cli("model", model, *arguments)
    assert done.exit_code == 2 and words in done.stderr


def test_models_that_cannot_run(model):
    build, y = small()

    unknown = [Operation(each, (y,), (replace(y, name=each),)) for each in ("CUSTOM Cosine", "CUSTOM Absolute")]
    build.operations += unknown
    known, whole = build.model(y), model.read_bytes()
    for content, words in (
        (serialize(known), "Absolute, Cosine"),
        (whole[:999], "damaged"),
        (b"\x7fELF" * 9, "ELF"),
    ):
        model.write_bytes(content)
        done = run_cli("model", model)
        assert done.exit_code == 2 and all(word in done.stderr for word in words.split(", "))


def two_ends():
    """a - b and a + b, with a signature whose order is not the file's."""
    build = Builder()
    a, b = (build.input((1, 3), None, "float32") for _ in range(2))
    outputs = build.apply("SUB", a, b), build.apply("ADD", a, b)
    named = Signature("both", 0, {b: "b", a: "a"}, {outputs[1]: "sum", outputs[0]: "gap"})
    other = Builder()
    x = other.input((2,), None, "int64")
    (second,) = other.model(y := other.apply("MUL", x, x)).subgraphs
    square = Signature("square", 1, {x: "x"}, {y: "y"})
    return serialize(ModelFile((*build.model(*outputs).subgraphs, second), (square, named)))


def test_ends_go_by_the_signatures_names(model):
    model.write_bytes(two_ends())
    np.save("a=1.npy", np.float32([[5, 6, 7]]))
    np.save("b.npy", np.float32([[1, 1, 2]]))
    for inputs in ("b=b.npy", "a=a=1.npy"), ("b=b.npy", "./a=1.npy"), ("./a=1.npy", "b.npy"):
        done = run_cli("model", model, *(f"--input={each}" for each in inputs), "--output=sum=s.npy", "--output=g.npy")
        assert done.exit_code == 0 and "both; --signature can choose square" in done.stdout
        assert (np.load("g.npy").tolist(), np.load("s.npy").tolist()) == ([[4, 5, 5]], [[6, 7, 9]])
    assert "the model has a, b" in run_cli("model", model, "--input=c=b.npy", "--input=b.npy").stderr
    assert "given twice" in run_cli("model", model, "--input=b=b.npy", "--input=b=b.npy").stderr


def test_another_signature_can_be_chosen(model):
    model.write_bytes(two_ends())
    run = compile_model(model, signature="square").run({"x": np.array([-3, 3_000_000_000])})
    assert run.ok and run.signature == "square" and run.outputs[0].tolist() == [9, 9 * 10**18]
    assert "did you mean square" in run_cli("model", model, "--signature", "sqare").stderr


@pytest.mark.slow
def test_a_stream_keeps_its_state_until_a_reset(model):
    model.write_bytes(content := example("wake-word"))
    network = compile_model(model)
    frames = np.random.default_rng(0).integers(-128, 128, (6, *network.inputs[0].shape), np.int8)
    expected = np.stack([outputs[0] for outputs in tflite_micro(content, [[each] for each in frames])])
    np.save("in.npy", frames)
    report = json.loads(run_cli("model", model, "--input", "in.npy", "--output", "out.npy", "--json").stdout)
    calls = report["calls"]
    assert calls["count"] == 6 and report["cycles"] == calls["first"] and calls["mean"] <= calls["worst"]
    np.testing.assert_array_equal(np.load("out.npy"), expected, strict=True)
    parts = network.run(frames[:2]), network.run(frames[2:], check=True)
    np.testing.assert_array_equal(np.concatenate([each.outputs[0] for each in parts]), expected)
    network.reset()
    np.testing.assert_array_equal(network.run(frames[0]).outputs[0], expected[0], strict=True)


def test_what_cannot_run_can_be_left_out(model):
    build = Builder()
    x = build.dense(build.input((1, 64)), 32)
    build.operations.append(Operation("CUSTOM Odd", (x,), (y := replace(x, name="odd"),)))
    build.samples[y] = build.samples[x]
    model.write_bytes(serialize(build.model(build.dense(y, 8))))
    assert "--partial" in run_cli("model", model).stderr
    report = json.loads(run_cli("model", model, "--partial", "--json", "--html", "page.html").stdout)
    assert report["partial"] and report["macs"] == 64 * 32 + 32 * 8 and "CUSTOM Odd" in report["left_out"][0]
    assert "PARTIAL" in run_cli("model", model, "--partial").stdout and "PARTIAL" in Path("page.html").read_text()
    assert run_cli("model", model, "--partial", "-o", "net.elf").exit_code == 2


def test_a_users_own_header_is_never_replaced(model):
    model.write_bytes(two_ends())
    for _ in range(2):
        assert run_cli("model", model, "-o", "net.s", "--function", "net").exit_code == 0
    Path("own.h").write_text("int mine;\n")
    done = run_cli("model", model, "-o", "own.s", "--function", "net")
    assert done.exit_code == 2 and Path("own.h").read_text() == "int mine;\n" and not Path("own.s").exists()
