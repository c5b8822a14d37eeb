"""Model files as users have them, and files that are no model."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest

from coralsim import CoralsimError
from coralsim.network import compile_model
from coralsim.network.builder import Builder
from coralsim.network.ends import random_inputs
from coralsim.network.reading import read
from coralsim.network.writer import serialize
from tests.network.drawing import Drawing
from tests.network.peers import FUZZ_SCALE, assert_close, litert, tflite_micro
from tests.support import shared_path

FILES = Path(__file__).parent / "files"
MACHINES = ("chip", "chip-vme", "coralnpu")


def assert_runs_right(path, calls, machine):
    network, content = compile_model(path, machine), path.read_bytes()
    runs = [network.run(inputs, check=True) for inputs in calls]
    assert all(each.ok and not each.result.diagnostics for each in runs)
    # There the converter stored a wrong batch, which TFLite Micro believes.
    expected = "tcn-dilated" not in path.name and tflite_micro(content, calls, len(network.outputs))
    # LiteRT rounds a FULLY_CONNECTED in another way than TFLite Micro does.
    assert_close([list(each.outputs) for each in runs], expected or litert(content, calls), steps=0 if expected else 1)


@pytest.mark.parametrize("path", sorted(FILES.glob("*.tflite")), ids=lambda path: path.stem)
def test_files_that_were_misread_or_refused(path):
    inputs = [np.load(each) for each in sorted(FILES.glob(f"{path.stem}.in?.npy"))]
    assert_runs_right(path, [inputs or random_inputs(read(path))], "chip-highmem")


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["graphs", "models"])
def test_the_shared_networks(folder):
    """The small ones, each on one machine. `make fuzz` runs all on all."""
    for index, path in enumerate(sorted(shared_path(folder).glob("*.tflite"))):
        model = read(path)
        for machine in MACHINES if FUZZ_SCALE > 1 else [MACHINES[index % 3]] * (model.graph.macs < 30_000):
            assert_runs_right(path, [random_inputs(model, seed) for seed in range(2)], machine)


@pytest.mark.parametrize(
    ("spell", "before", "after", "encoding"),
    [
        ("0x{:02x}".format, "unsigned char net_tflite[] = {\n", "\n};\nunsigned int net_tflite_len = 9;\n", "ascii"),
        ("0X{:X}U".format, '#include "m.h"\nnamespace n {\nalignas(16) const uint8_t m[] = {', ",};}\n", "utf-16"),
        ("{}".format, "// {é, 1}\r\nint size[] = {1, 2, 3, 4, 5, 6, 7, 8};\r\nchar m[]={ /* } */", "};", "utf-8-sig"),
        ("{}".format, "// old Mac\r#if NEAR\rchar m[] NEAR = {\r#else\rchar m[] = {\r#endif\r", "};", "ascii"),
        (lambda byte: str(np.uint8(byte).view(np.int8)), "const signed char m[] = {", "};", "ascii"),
    ],
)
def test_a_c_array(spell, before, after, encoding):
    content = (FILES / "one-zero-point.tflite").read_bytes()
    source = (before + ",\n ".join(map(spell, content)) + after).encode(encoding)
    assert read(source).content == content


def zipped(*names):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name in names:
            archive.writestr(name, "{}")
    return stream.getvalue()


ARRAY = "{24, 0, 0, 0, 84, 70, 76, 51, %s};"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\x08\x08\x12\x07pytorch\x1a\x062.13.0", "an ONNX model. Convert"),
        (zipped("net/data.pkl", "net/byteorder"), "a PyTorch model. Convert"),
        (zipped("metadata.json", "config.json"), "a Keras model. Convert"),
        (b"\x89HDF\r\n\x1a\n", "a Keras model. Convert"),
        (zipped("net.tflite"), "an archive"),
        (b"\n\n<!DOCTYPE html>", "a web page"),
        (b"int main(void) { return some_value_or_other; }", "nor a C array"),
        ((ARRAY % 256).encode(), "'256', which is no byte"),
        ((ARRAY % 0).encode() * 2, "2 models"),
        ((ARRAY % 0).encode(), "damaged"),
    ],
)
def test_other_files_are_told_apart(content, words):
    with pytest.raises(CoralsimError, match=words):
        read(content)


def test_an_int16_transposed_convolution_with_an_int32_bias_is_as_in_litert():
    """TFLite Micro reads that bias as int64."""
    d = Drawing(0, "int16")
    x = d.activation((1, 5, 5, 6))
    weights, bias = d.weights(x, (8, 3, 3, 6), 0)
    bias = d.constant(d.elements(8, "int32"), bias.scales)
    case = d.case(d.apply("TRANSPOSE_CONV", d.integers([1, 10, 10, 8]), weights, x, bias, like=2, StrideH=2, StrideW=2))
    run = compile_model(case.content).run(case.inputs)
    assert_close([list(run.outputs)], litert(case.content, [case.inputs]))


def test_a_constant_of_zeros_may_have_the_scale_zero():
    build = Builder()
    x = build.input((1, 8), (2.0**-10, 0), "int16")
    y = build.apply("SUB", build.constant(np.zeros(8, np.int16), 0.0), x, quantization=(2.0**-10, 0))
    values = np.arange(-4000, 4000, 1000, np.int16)[None]
    assert compile_model(serialize(build.model(y))).run(values).outputs[0].tolist() == (-values).tolist()
