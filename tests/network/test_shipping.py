"""Whether a model ships, and what to change: budgets, advice, real data, other tools, and users' own functions."""

import json
import re
import shlex
import wave
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from coralsim import CoralsimError
from coralsim.compiler.graph import reference
from coralsim.network import compile_model, example, read_media
from coralsim.network.builder import Builder
from coralsim.network.model_file import Operation
from coralsim.network.writer import serialize
from coralsim.tuning import read_results
from tests.support import ROOT, run_cli

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("tiny.tflite").write_bytes(example("tiny"))


def report(*arguments):
    done = run_cli("model", *arguments, "--json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments):
    done = run_cli("model", *arguments)
    assert done.exit_code == 2
    return done.stderr


def saved(name, build, *outputs):
    Path(name).write_bytes(serialize(build.model(*outputs)))
    return name


def passing(shape, type="int8", quantization=(1 / 128, 0)):
    """A model whose output is its input."""
    build = Builder()
    x = build.input(shape, quantization, type)
    build.append(Operation("RESHAPE", (x, build.integers(shape)), (y := replace(x, name="y"),)))
    return saved("passing.tflite", build, y)


def test_the_tutorial(compiler):
    tutorial = (ROOT / "docs" / "shipping.md").read_text(encoding="utf-8").split("\n## ")[1]
    printed = []
    for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", tutorial, re.MULTILINE | re.DOTALL):
        if kind == "sh":
            done = run_cli(*shlex.split(text)[1:])
            assert done.exit_code == 0, done.output
            printed.append(done.stdout)
        else:
            Path(text.split()[1]).write_text(text)
    _, asked, _, written, ran = printed
    before, after = (int(re.search(r"writes ([\d,]+)", each)[1].replace(",", "")) for each in (asked, written))
    assert before > 96 << 10 >= after
    assert "meets its budget" in written and "class " in ran


def test_a_budget_decides_the_exit_status():
    cycles = report("tiny.tflite")["cycles"]
    assert report("tiny.tflite", "--budget", cycles)["within_budget"]
    missed = run_cli("model", "tiny.tflite", "--clock", 1, "--budget", f"{cycles - 1}us", "--no-advice")
    assert missed.exit_code == 1 and "MISSES its budget" in missed.stdout
    assert "needs the clock" in refusal("tiny.tflite", "--budget", "1ms")


def test_advice_on_channels_is_what_the_changed_model_takes():
    def model(channels):
        build = Builder()
        return serialize(build.model(build.convolution(build.input((1, 24, 24, 32)), channels, 1)))

    network = compile_model(model(17))
    (advice,) = (each for each in network.advice(network.run()) if "channels" in each.change)
    assert "16 output channels in place of 17" in advice.change
    assert advice.cycles == pytest.approx(compile_model(model(16)).run().cycles, rel=0.02)


def test_advice_on_the_machine_is_what_its_options_give():
    found = report("tiny.tflite", "--machine", "chip", "--set", "dtcm.size=4KiB", "--advice")
    assert any("DTCM of" in each["change"] for each in found["advice"])
    for each in found["advice"]:
        again = report("tiny.tflite", "--machine", "chip", "--set", "dtcm.size=4KiB", *each["options"].split())
        assert again["cycles"] == each["cycles"] == found["cycles"] - each["gain"]


def test_pictures_are_mapped_as_the_report_says():
    pixels = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    Image.fromarray(pixels).save("a.PNG")
    done = run_cli("model", passing((1, 4, 6, 3)), "--input", "a.PNG", "--output", "out.npy")
    assert "all of int8, which is -1 to 0.992" in done.stdout
    assert (np.load("out.npy")[0] == pixels.astype(int) - 128).all()
    end = compile_model(passing((1, 3, 4, 6), "float32")).inputs[0]
    np.testing.assert_allclose(
        read_media("a.PNG", end, (-1, 1)).array[0, 0], pixels.transpose(2, 0, 1) / 127.5 - 1, 0, 1e-6
    )
    exif = Image.Exif()
    exif[0x112] = 6
    Image.fromarray(np.rot90(pixels)).save("turned.png", exif=exif)
    assert (read_media("turned.png", end).array == read_media("a.PNG", end).array).all()
    Path("broken.jpg").write_bytes(b"\xff\xd8\xff")
    assert "cannot read the picture broken.jpg" in refusal("passing.tflite", "--input", "broken.jpg")


def test_folders_give_classes_and_accuracy():
    for index, (name, color) in enumerate([("red", "red"), ("red", "blue"), ("green", "lime"), ("blue", "blue")]):
        Path("set", name).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (5, 5), color).save(f"set/{name}/{index}.png")
    Path("set/red/._0.png").write_bytes(b"junk")
    Path("names.txt").write_bytes(b"\xef\xbb\xbfred\r\ngreen\r\nblue\r\n")
    model = passing((1, 1, 1, 3))
    assert report(model, "--input", "set", "--labels", "folders", "--classes", "names.txt")["accuracy"] == 0.75
    assert "[1] green 0.992" in run_cli("model", model, "--input", "set/green/2.png", "--classes", "names.txt").stdout


def test_a_sound_is_a_stream_of_samples():
    samples = np.random.default_rng(0).integers(-(2**15), 2**15, 250, np.int16)
    with wave.open("a.wav", "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    assert report(passing((1, 100), "int16"), "--input", "a.wav", "--output", "out.npy")["calls"]["count"] == 3
    assert np.load("out.npy").ravel().tolist() == [*samples.tolist(), *[0] * 50]
    assert "features" in refusal(passing((1, 49, 10)), "--input", "a.wav")


def test_floats_are_quantized_only_on_request():
    np.save("x.npy", np.array([[0.5, -0.25, 9.0]]))
    assert "--quantize" in refusal(model := passing((1, 3), quantization=(1 / 64, 3)), "--input", "x.npy")
    assert (
        "1 of 3 were clipped" in run_cli("model", model, "--input", "x.npy", "--quantize", "--output", "y.npy").stdout
    )
    assert np.load("y.npy").tolist() == [[35, -13, 127]]


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_data_set_gives_each_calls_own_result(jobs, monkeypatch):
    monkeypatch.setattr("coralsim.network.batches._CYCLES_PER_BATCH", 200_000)
    values = np.random.default_rng(0).integers(-128, 128, (60, 1, 7), np.int8)
    labels = values[:, 0].argmax(1)
    labels[-15:] = (labels[-15:] + 1) % 7
    np.save("x.npy", values), np.save("y.npy", labels), np.save("short.npy", labels[1:])
    found = report(passing((1, 7)), "--input", "x.npy", "--labels", "y.npy", "--output", "out.npy", "-j", jobs)
    assert (found["accuracy"], found["compared_calls"], found["calls"]["count"]) == (0.75, 16, 60)
    assert (np.load("out.npy") == values).all()
    assert "each of 60 calls" in refusal("passing.tflite", "--input", "x.npy", "--labels", "short.npy")


def test_a_wrong_call_late_in_a_data_set_is_found(monkeypatch):
    compute, values = reference._compute, np.zeros((40, 1, 7), np.int8)
    values[33] = 9

    def wrongly(layer, held):
        compute(layer, held)
        held.of(layer.output)[...] += held.of(layer.output) == 9

    build = Builder()
    network = compile_model(
        saved("relu.tflite", build, build.apply("RELU", build.input((1, 7)), quantization=(1 / 128, 0)))
    )
    monkeypatch.setattr(reference, "_compute", wrongly)
    assert network.run(values[:33]).ok
    assert network.run(values).difference.startswith("call 33, layer 0")


@pytest.mark.parametrize("machine", ["chip", "chip-highmem"])
def test_the_least_arena_is_what_min_takes_and_no_less_will_do(machine):
    free = compile_model(content := example("wake-word"), machine)
    least = free.least_arena
    assert free.footprint["arena"] >= least == compile_model(content, machine, arena="min").footprint["arena"]
    assert compile_model(content, machine, arena=least).run().ok
    with pytest.raises(CoralsimError, match=f"the least that would do is {least:,}"):
        compile_model(content, machine, arena=least - 1)


@pytest.mark.parametrize(("names", "shown"), [("0 no\r\n1  yes\r\n", "[1] yes"), ("1 up\n2 up\n", "[1] 2 up")])
def test_class_names_may_follow_their_numbers(names, shown):
    Path("names.txt").write_text(names, newline="")
    assert shown in run_cli("model", passing((1, 2)), "--classes", "names.txt").stdout


@pytest.mark.parametrize("arena", [None, "min"])
def test_a_lone_reshape_moves_nothing(arena):
    build = Builder()
    content = serialize(build.model(build.reshape(build.input((1, 40, 50)), 1, -1)))
    values = np.arange(2000).astype(np.int8).reshape(1, 40, 50)
    run = compile_model(content, arena=arena).run(values)
    np.testing.assert_array_equal(run.outputs[0], values.reshape(1, -1))
    assert sum(each.cycles for each in run.layers) == run.cycles < 50


def test_every_tool_takes_a_network():
    sizes = {size: report("tiny.tflite", "--machine", "chip", "--set", f"dtcm.size={size}") for size in (8192, 32768)}
    swept = run_cli(
        "sweep", "tiny.tflite", "--machine", "chip", "--set", "dtcm.size=8KiB,32KiB", "-o", "s.json", "-j", 1
    )
    assert swept.exit_code == 0
    assert [point.cycles for point in read_results("s.json").points] == [each["cycles"] for each in sizes.values()]
    against = report("tiny.tflite", "--machine", "chip", "--against", "dtcm.size=8KiB")["against"]
    assert against["cycles"] == sizes[8192]["cycles"]
    assert "RESHAPE" not in run_cli("model", "tiny.tflite", "--against", passing((1, 4))).stderr
    profile = json.loads(run_cli("profile", "tiny.tflite", "--machine", "chip", "--json").stdout)
    assert profile["cycles"] == sizes[32768]["cycles"]
    assert (
        "layer0_conv_2d" in run_cli("debug", "tiny.tflite", "--batch", "-ex", "break layer0_conv_2d", "-ex", "c").stdout
    )


def test_two_networks_share_an_arena_on_the_chip(compiler):
    expected = []
    for name, model in ("one", "resnet"), ("two", "mobilenet-v1"):
        end = compile_model(example(model)).inputs[0]
        np.save("zeros.npy", np.zeros(end.shape, end.dtype))
        files = "--input", "zeros.npy", "--output", "out.npy", "-o", f"{name}.s"
        report("--example", model, "--machine", "chip", "--function", name, *files)
        expected.append(np.load("out.npy").tobytes())
    Path("main.c").write_text("""
        #include "one.h"
        #include "two.h"
        #define FAR __attribute__((section(".extbss"), aligned(32)))
        uint8_t coralsim_arena[CORALSIM_ARENA_SIZE] __attribute__((aligned(32)));
        FAR uint8_t shared[ONE_EXTMEM_ARENA_SIZE + TWO_EXTMEM_ARENA_SIZE];
        ONE_EXTMEM_ARENA_IS(shared);
        TWO_EXTMEM_ARENA_IS(shared);
        FAR int8_t zeros[ONE_INPUT_SIZE + TWO_INPUT_SIZE];
        int8_t first[ONE_OUTPUT_SIZE], second[TWO_OUTPUT_SIZE];
        int main(void) { two(zeros, second); one(zeros, first); two(zeros, second); }
    """)
    done = run_cli("run", "main.c", "one.s", "two.s", "--machine", "chip", "--dump", "first=1", "--dump", "second=2")
    assert done.exit_code == 0, done.output
    assert [Path(each).read_bytes() for each in "12"] == expected


def test_a_users_function_is_timed_and_checked(compiler):
    build = Builder()
    pooled = build.pool("MAX_POOL_2D", build.input((1, 2, 2, 8)), 2, 2)
    build.operations.append(Operation("CUSTOM Halve", (pooled,), (halved := replace(pooled, name="halved"),)))
    model = saved("custom.tflite", build, halved)
    assert "--replace" in refusal(model)
    source = """
        void halve(const signed char *x, signed char *y) { for (int i = 0; i < 8; i++) y[i] = x[i] >> 1; }
        void pool(const signed char *x, signed char *y) {
            for (int i = 0; i < 32; i++) if (i < 8 || x[i] > y[i % 8]) y[i % 8] = x[i];
        }"""
    Path("mine.c").write_text(source)
    np.save("x.npy", values := np.arange(32, dtype=np.int8).reshape(1, 2, 2, 8))
    own = "--replace", "Halve=mine.c:halve", "--replace", "0=mine.c:pool", "--input", "x.npy"
    found = report(model, *own, "--output", "y.npy", "--check")
    assert [(each["kernel"], each["cycles"] > 50) for each in found["layers"]] == [
        ("your pool", True),
        ("your halve", True),
    ]
    assert (np.load("y.npy") == values.max((1, 2)) >> 1).all()
    Path("mine.c").write_text(source.replace("x[i] >", "x[i] <").replace("<>", ">>"))
    wrong = run_cli("model", model, *own)
    assert wrong.exit_code == 1 and "layer 0, MAX_POOL_2D" in wrong.stdout
    assert "absent" in refusal(model, "--replace", "Halve=mine.c:absent")
    assert "no layer" in refusal("tiny.tflite", "--replace", "99=mine.c:pool")


def test_the_page_keeps_names_as_text():
    build = Builder()
    x = build.input((1, 8))
    build.append(Operation("RELU", (x,), (y := replace(x, name="<script>alert(1)</script>"),)))
    assert run_cli("model", saved("<b>.tflite", build, y), "--html", "page.html").exit_code == 0
    page = Path("page.html").read_text()
    assert "<script" not in page and "<b>.tflite" not in page and "&lt;script&gt;" in page
    assert (
        page.index("It runs on") < page.index("The costliest layers") < page.index("Memory") < page.index("to change")
    )


def test_an_output_with_no_axis_is_reported():
    assert "largest: [0]" in run_cli("model", passing(())).stdout
