"""The float32 pass against `transformers`, and the graph against the float32 pass."""

from dataclasses import replace

import numpy as np
import pytest

from coralsim.compiler.graph import reference
from coralsim.errors import CoralsimError
from coralsim.language.checkpoint import open_checkpoint
from coralsim.language.decoder import Lengths, generation_graph
from coralsim.language.examples import seeded
from coralsim.language.floating import divergences, float_logits
from coralsim.language.weights import Weights
from tests.language.checkpoints import CONFIGS, LAST_ROWS, LOGITS, TOKENS, write_checkpoint


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("family", CONFIGS)
def test_float32_equals_transformers(tmp_path, family, shards):
    checkpoint = open_checkpoint(write_checkpoint(tmp_path, CONFIGS[family], shards=shards))
    logits = float_logits(checkpoint, TOKENS, len(TOKENS) - LAST_ROWS)
    np.testing.assert_allclose(logits, np.load(LOGITS)[family], atol=3e-5)


def test_divergence_is_that_of_the_definition():
    exact, other = np.log([[0.5, 0.5]]), np.log([[0.25, 0.75]]) + 100
    assert divergences(exact, other) == pytest.approx([0.5 * np.log(2) + 0.5 * np.log(2 / 3)])


def elements(tensor):
    return tensor.within(tensor.storage.data)


def integers_of(matrix):
    """By panel, input and lane."""
    integers = elements(matrix.integers).astype(np.int64)
    if matrix.group_scales:
        integers = (
            np.stack([(integers + 8) % 16 - 8, integers >> 4], 3) * elements(matrix.group_scales)[:, :, None, None]
        )
    return integers.reshape(len(integers), -1, 64)


def restored(weights):
    """The checkpoint whose float weights are the quantised ones."""

    def read(name, rows):
        shape = weights.checkpoint.architecture.tensors[name]
        if len(shape) == 1:
            return weights.checkpoint.read(name, rows)
        matrix = weights.matrix(name.removesuffix(".weight"))
        panels = (integers_of(matrix) * elements(matrix.scales)[:, None]).astype(np.float32)
        return np.concatenate(panels.swapaxes(1, 2))[: shape[0], : shape[1]][rows]

    return replace(weights.checkpoint, read=read)


@pytest.mark.parametrize(
    ("precision", "length", "count"), [("int8", 1, 1), ("int8", 30, 5), ("int8", 131, 2), ("int4", 9, 2)]
)
@pytest.mark.parametrize("family", CONFIGS)
def test_the_graph_equals_float32_on_its_own_weights(family, precision, length, count):
    weights, prompt = Weights(seeded(family, CONFIGS[family]), precision), (TOKENS * 3)[:length]
    tokens, scores = reference.call(generation_graph(weights, Lengths(length, count)), [np.array(prompt, np.int32)])
    exact = float_logits(restored(weights), prompt + tokens[:-1].tolist(), length + count - 2)
    assert tokens[-1] == scores.argmax() < exact.size
    assert divergences(exact, scores[:, : exact.size]) < 1e-4


@pytest.mark.parametrize(("precision", "group", "steps", "share"), [("int8", 72, 127, 1.001), ("int4", 8, 7, 1.05)])
def test_weights_are_as_close_as_by_plain_rounding(precision, group, steps, share):
    """int4 matches plain rounding that has twice as many scales."""
    checkpoint, name = seeded("tiny", CONFIGS["llama"]), "layers.0.mlp.down_proj"
    exact = checkpoint.rows(name).reshape(-1, group)
    step = abs(exact).max(1, keepdims=True) / steps
    ours = restored(Weights(checkpoint, precision)).rows(name).reshape(exact.shape)
    assert np.std(ours - exact) < share * np.std(np.rint(exact / step) * step - exact)


@pytest.mark.parametrize("precision", ["int8", "int4"])
def test_no_sum_can_overflow(precision):
    checkpoint = seeded("wide", CONFIGS["llama"] | {"intermediate_size": 8192})
    matrix = Weights(checkpoint, precision).matrix("layers.0.mlp.down_proj")
    largest = abs(integers_of(matrix)).sum(1).max()
    assert matrix.most_input * largest < 2**31 <= (matrix.most_input + 1) * largest


@pytest.mark.slow
def test_a_real_model_answers():
    """It downloads 270 MB once. `benchmarks/language.py` runs the same graph in the guest."""
    try:
        checkpoint = open_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct")
    except CoralsimError as error:
        pytest.skip(str(error))
    prompt = checkpoint.codec.encode("Why is the sky blue?")
    graph = generation_graph(Weights(checkpoint, "int8"), Lengths(len(prompt), 2))
    tokens, scores = reference.call(graph, [np.array(prompt, np.int32)])
    assert len(prompt) == 36 and checkpoint.codec.decode(tokens.tolist()) == "The sky"
    assert divergences(float_logits(checkpoint, [*prompt, tokens[0]], len(prompt)), scores) < 0.02
