"""Folders as users have them, damaged ones, templates and the hub."""

import json

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, processors

from coralsim.errors import CoralsimError
from coralsim.language import load_model, text
from coralsim.language.checkpoint import open_checkpoint
from coralsim.language.floating import float_logits
from tests.language.checkpoints import CONFIGS, LOGITS, TOKENS, write_checkpoint


@pytest.fixture
def folder(tmp_path):
    return write_checkpoint(tmp_path / "model", CONFIGS["llama"], dtype=np.float16)


def change(path, **values):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | values))


def refusal(source):
    with pytest.raises(CoralsimError) as error:
        float_logits(load_model(source).checkpoint, [1])
    return str(error.value)


def test_the_text_model_inside_gemma_3(tmp_path):
    write_checkpoint(tmp_path, CONFIGS["gemma3"], prefix="language_model.model.")
    weights = tmp_path / "model.safetensors"
    save_file(load_file(weights) | {"vision_tower.patches": np.zeros(3, np.float32)}, weights)
    config = {"model_type": "gemma3", "text_config": CONFIGS["gemma3"], "eos_token_id": [1, 106]}
    (tmp_path / "config.json").write_text(json.dumps(config, indent=1), "utf-8-sig", newline="\r\n")
    checkpoint = open_checkpoint(tmp_path)
    np.testing.assert_allclose(float_logits(checkpoint, TOKENS)[-1], np.load(LOGITS)["gemma3"][-1], atol=3e-5)
    assert checkpoint.stops == {1, 106}


def test_stops_come_from_the_generation_config_first(folder):
    change(folder / "config.json", eos_token_id=2)
    assert open_checkpoint(folder).stops == {2}
    change(folder / "generation_config.json", eos_token_id=[5, 7])
    assert open_checkpoint(folder).stops == {5, 7}


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"model_type": "gpt2"}, "'gpt2', an architecture that coralsim does not know"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "no model that generates"),
        ({"auto_map": {"AutoModel": "evil.Model"}}, "auto_map"),
        ({"quantization_config": {"bits": 4}}, "quantization_config"),
        ({"final_logit_softcapping": 30.0}, "final_logit_softcapping"),
        ({"rope_scaling": {"type": "yarn", "factor": 4}}, "yarn"),
        ({"rope_parameters": {"partial_rotary_factor": 0.5}}, "partial_rotary_factor"),
        ({"rope_scaling": 3}, "not a JSON object"),
        ({"hidden_act": "relu"}, "relu"),
        ({"layer_types": ["sliding_attention"] * 2}, "layer_types"),
        ({"hidden_size": "40"}, "whole number"),
        ({"num_hidden_layers": 10**9}, "num_hidden_layers"),
        ({"num_key_value_heads": 3}, "does not divide"),
        ({"rms_norm_eps": -1}, "positive"),
        ({"eos_token_id": "two"}, "eos_token_id"),
        ({"intermediate_size": 10**9}, "does not fit"),
        ({"intermediate_size": 80}, "has the shape (72, 40)"),
        ({"num_hidden_layers": 3}, "lack layers.2."),
        ({"num_hidden_layers": 1}, "has no place"),
        ({"tie_word_embeddings": False}, "lack lm_head"),
    ],
)
def test_a_configuration_is_refused_with_its_cause(folder, values, cause):
    change(folder / "config.json", **values)
    assert cause in refusal(folder)


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors"])
def test_a_damaged_or_missing_file_is_named(folder, name):
    whole = (folder / name).read_bytes()
    for content in whole[: len(whole) // 2], b"", b"\xff" * 64, b"[]":
        (folder / name).write_bytes(content)
        assert name in refusal(folder)
    (folder / name).unlink()
    assert f"has no {name}" in refusal(folder)


@pytest.mark.parametrize(
    ("values", "cause"), [(np.full(40, np.nan, np.float32), "not finite"), (np.ones(40, np.int8), "is I8")]
)
def test_a_bad_tensor_is_named(folder, values, cause):
    save_file(load_file(path := folder / "model.safetensors") | {"model.norm.weight": values}, path)
    assert "norm.weight" in refusal(folder) and cause in refusal(folder)


def test_shards_must_be_there_and_in_the_folder(tmp_path):
    write_checkpoint(tmp_path, CONFIGS["llama"], shards=2)
    (tmp_path / "model-00002-of-00002.safetensors").unlink()
    assert "has no model-00002-of-00002.safetensors" in refusal(tmp_path)
    change(tmp_path / "model.safetensors.index.json", weight_map={"a": "../other.safetensors"})
    assert "in its own folder" in refusal(tmp_path)


def test_a_template_wraps_the_prompt_unless_it_is_raw(folder):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(["<s>"])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 256)])
    tokenizer.enable_truncation(2)
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{{ bos_token }}{% for m in messages %}\n[{{ m.role }}: {{ m.content }}]{% endfor %}"
    change(folder / "tokenizer_config.json", chat_template=template, bos_token={"content": "<s>"})
    codec = open_checkpoint(folder).codec
    for ids, expected in (codec.encode("{{ 1 }} é"), "[user: {{ 1 }} é]"), (codec.encode("abc", raw=True), "abc"):
        assert ids.count(256) == 1 and codec.decode(ids) == expected
    (folder / "chat_template.jinja").write_text("{{ 'go' if add_generation_prompt }}")
    assert codec.decode(open_checkpoint(folder).codec.encode("x")) == "go"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ ''.__class__.__mro__[1].__subclasses__() }}", "unsafe"),
        ("{% include 'config.json' %}", "no loader"),
        ("{{ raise_exception('no system turn') }}", "no system turn"),
        ("{% if %}", "Expected an expression"),
        ("{{ 'a' * 20000000 }}", "characters"),
    ],
)
def test_a_bad_template_is_refused(folder, template, cause):
    change(folder / "tokenizer_config.json", chat_template=template)
    with pytest.raises(CoralsimError, match=cause):
        open_checkpoint(folder).codec.encode("x")


def test_an_endless_template_is_refused(folder, monkeypatch):
    monkeypatch.setattr(text, "_MOST_TEMPLATE_SECONDS", 0.5)
    change(folder / "tokenizer_config.json", chat_template="{% for _ in range(99999) %}" * 3 + "{% endfor %}" * 3)
    with pytest.raises(CoralsimError, match="ran for more than"):
        open_checkpoint(folder).codec.encode("x")


def test_a_name_that_cannot_be_fetched(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "cannot be reached over the network" in refusal("someone/model")
    assert "no folder, and no name" in refusal(tmp_path / "missing")
    (tmp_path / "model.gguf").touch()
    assert "is a file" in refusal(tmp_path / "model.gguf")


@pytest.mark.slow
def test_weights_that_overflow_are_refused(folder):
    huge = {"model.norm.weight": np.full(40, 3e38, np.float32)}
    save_file(load_file(path := folder / "model.safetensors") | huge, path)
    with pytest.raises(CoralsimError, match="overflow float32"):
        load_model(folder).generate([1], 1)
