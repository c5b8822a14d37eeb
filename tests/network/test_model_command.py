"""`coralsim model`, as a user meets it."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

from coralsim import CoralsimError
from coralsim.network import compile_model, example
from coralsim.network.builder import Builder
from coralsim.network.model_file import Operation
from coralsim.network.writer import serialize
from coralsim.tuning import read_results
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


@pytest.mark.slow
def test_a_damaged_file_runs_exactly_or_is_refused():
    whole, draw, outcomes = example("tiny"), random.Random(0), set()
    for _ in range(150):
        content = bytearray(whole)
        for _ in range(draw.randint(1, 3)):
            content[draw.randrange(len(content))] = draw.choice((0, 1, 255, draw.randrange(256)))
        try:
            network = compile_model(bytes(content))
        except CoralsimError:
            outcomes.add("refused")
        else:
            outcomes.add("ran" if draw.randrange(8) or network.run().ok else "wrong")
    assert outcomes == {"refused", "ran"}
