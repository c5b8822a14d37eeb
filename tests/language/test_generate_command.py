"""`coralsim generate`, and the API under it."""

import json
import os
import signal
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from coralsim import Machine
from coralsim.cli import main
from coralsim.compiler import session
from coralsim.compiler.emission import data
from coralsim.language import Interrupted, example, load_model
from coralsim.language.examples import seeded
from coralsim.language.floating import divergences, float_logits
from coralsim.language.text import Codec
from tests.language.checkpoints import CONFIGS, TOKENS, write_checkpoint

pytestmark = pytest.mark.slow


def generate(*arguments):
    return CliRunner().invoke(main, ["generate", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize(
    ("family", "machine", "weights", "length"),
    [
        ("llama3", "chip-highmem", "int8", 67),
        ("qwen2", "chip-vme", "int4", 18),
        ("gemma3", "coralnpu", "int8", 8),
    ],
)
def test_the_guest_follows_float32(family, machine, weights, length):
    checkpoint, prompt = seeded(family, CONFIGS[family]), (TOKENS * 2)[:length]
    run = load_model(checkpoint, machine, weights=weights).generate(prompt, 3, check=length < 20)
    assert run.ok and not run.result.diagnostics
    assert run.tokens == run.logits.argmax(1).tolist()
    exact = float_logits(checkpoint, prompt + run.tokens[:-1], length - 1)
    assert run.divergence == pytest.approx(divergences(exact, run.logits).mean())
    assert run.divergence < (0.002 if weights == "int8" else 0.15)


def test_json_logits_and_the_program_tell_one_story(tmp_path, monkeypatch):
    # As for a model that is larger than the assembler would store.
    monkeypatch.setattr(data, "_MOST_ASSEMBLED_ZEROS", 1 << 15)
    folder, logits, program = write_checkpoint(tmp_path / "m", CONFIGS["qwen2"]), tmp_path / "l.npy", tmp_path / "p.elf"
    done = generate(folder, "--prompt", "Hi!", "--tokens", 3, "--json", "--logits", logits, "-o", program, "--clock", 1)
    answer, scores = json.loads(done.stdout), np.load(logits)
    assert done.exit_code == 0 and answer["ok"] and len(answer["prompt_tokens"]) == 3
    assert (scores.shape, scores.dtype) == ((3, 259), np.float32) and scores.argmax(1).tolist() == answer["tokens"]
    assert answer["tokens_per_second"] == pytest.approx(2e6 / sum(answer["token_cycles"]))
    machine = Machine("chip-highmem")
    machine.load(program)
    assert machine.run().cycles == answer["prompt_cycles"] + sum(answer["token_cycles"])
    assert machine.read("output", "int32").tolist() == answer["tokens"]


def test_the_guest_stops_at_a_stop_token():
    free = load_model(example("tiny")).generate("Hello", 3)
    stopped = load_model(replace(example("tiny"), stops=frozenset({999, free.tokens[1]}))).generate("Hello", 30)
    assert (free.ending, stopped.ending) == ("token limit", "stop token")
    assert stopped.tokens == free.tokens[: free.tokens.index(free.tokens[1]) + 1]


def test_a_token_costs_by_the_filled_part_of_the_cache():
    run = load_model(example("tiny")).generate(TOKENS[:30], 5)
    attention = [turn["attention"].macs for turn in run.turns[1:]]
    assert attention == [blocks * 32 * 2 * 2 * 64 for blocks in (1, 1, 2, 2)]


def test_a_layer_that_differs_fails_the_run(monkeypatch):
    read = session.Session.read
    monkeypatch.setattr(
        session.Session, "read", lambda self, t: read(self, t) + 1 if t.dtype == "i2" else read(self, t)
    )
    done = generate("--example", "--tokens", 1)
    assert done.exit_code == 1 and "differ from the reference" in done.stdout


def test_the_report_counts_what_comes_from_ddr():
    done = generate("--example", "--tokens", 2, "--machine", "chip", "--set", "extmem.size=64KiB", "--clock", "1GHz")
    assert done.exit_code == 0
    for words in "MLP", "tokens a second at 1000 MHz", "of the 0.727 that", "weights 113,920 bytes, cache 8,192", "KL":
        assert words in done.stdout


def test_text_comes_in_whole_characters_and_steers_no_terminal(monkeypatch):
    stages = ["", "a\ufffd", "aé", "aé\x1b[2J\r\x9b\n"]
    monkeypatch.setattr(Codec, "decode", lambda _, tokens: stages[len(tokens)])
    pieces = []
    load_model(example("tiny")).generate("x", 3, on_text=pieces.append)
    assert pieces == ["a", "é", "\x1b[2J\r\x9b\n"]
    assert generate("--example", "--tokens", 3).stdout.startswith("aé?[2J ?\n")


def test_ctrl_c_reports_what_was_generated(monkeypatch):
    def decode(_, tokens):
        if len(tokens) == 2 and not sent:
            sent.append(True)
            os.kill(os.getpid(), signal.SIGINT)
        return "x" * len(tokens)

    monkeypatch.setattr(Codec, "decode", decode)
    before, sent = signal.signal(signal.SIGINT, signal.default_int_handler), []
    try:
        done = generate("--example", "--json")
        sent.clear()
        with pytest.raises(Interrupted) as stop:
            load_model(example("tiny")).generate("Hello")
    finally:
        signal.signal(signal.SIGINT, before)
    answer = json.loads(done.stdout)
    assert (done.exit_code, answer["ok"], answer["text"], len(answer["token_cycles"])) == (130, False, "xx", 1)
    assert stop.value.generation.tokens == answer["tokens"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a model"),
        (["folder"], "--prompt"),
        (["--example", "huge"], "there are tiny and gemma-3-270m"),
        (["--example", "--prompt", ""], "no tokens"),
        (["--example", "--prompt", "\udcff"], "not UTF-8"),
        (["--example", "--tokens", 0], "--tokens"),
        (["--example", "--tokens", 2045], "context of 2,048"),
        (["--example", "gemma-3-270m", "--set", "ddr.size=64MiB"], "does not fit"),
        (["--example", "-o", "x.bin"], ".elf"),
        (["--example", "--logits", "-"], "standard output"),
        (["--example", "--logits", "missing/x.npy"], "its folder is missing"),
    ],
)
def test_refusals(arguments, cause):
    done = generate(*arguments)
    assert done.exit_code == 2 and cause in done.stderr
