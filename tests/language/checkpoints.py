"""Tiny seeded checkpoints of each family, as folders.

`python -m tests.language.checkpoints`, where `transformers` and PyTorch are installed, remakes their stored logits.
"""

import json
import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file

from coralsim.language.examples import seeded

LOGITS = Path(__file__).with_name("transformers_logits.npz")
TOKENS = [(37 * index * index + 11 * index + 3) % 256 for index in range(44)]
LAST_ROWS = 3

_SMALL = {"vocab_size": 259, "hidden_size": 40, "intermediate_size": 72, "num_hidden_layers": 2}
_SMALL |= {"num_attention_heads": 4, "num_key_value_heads": 2, "eos_token_id": None}
_LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
_GEMMA = _SMALL | {"model_type": "gemma3_text", "head_dim": 16, "num_key_value_heads": 1, "sliding_window": 7}
CONFIGS = {
    "llama": _SMALL | {"model_type": "llama", "rope_theta": 100000, "rms_norm_eps": 1e-2, "tie_word_embeddings": True},
    "llama3": _SMALL
    | {"model_type": "llama", "head_dim": 24, "attention_bias": True, "mlp_bias": True, "num_key_value_heads": None}
    | {"rope_scaling": {"rope_type": "llama3", **_LLAMA3}, "rope_theta": 500},
    "mistral": _SMALL
    | {"model_type": "mistral", "sliding_window": 5}
    | {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 300}},
    "qwen2": _SMALL | {"model_type": "qwen2", "use_sliding_window": True, "sliding_window": 9, "max_window_layers": 1},
    "gemma3": _GEMMA
    | {"query_pre_attn_scalar": 12, "sliding_window_pattern": 2, "rope_local_base_freq": 50}
    | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    "gemma3-layer-types": _GEMMA
    | {"layer_types": ["full_attention", "sliding_attention"]}
    | {
        "rope_parameters": {
            "full_attention": {"rope_type": "default", "rope_theta": 900},
            "sliding_attention": {"rope_type": "default", "rope_theta": 30},
        }
    },
}


def write_checkpoint(folder, config, *, shards=1, dtype=ml_dtypes.bfloat16, prefix="model."):
    model = seeded("tiny", config)
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    model.codec.tokenizer.save(str(folder / "tokenizer.json"))
    tensors = {
        prefix * (name != "lm_head.weight") + name: model.read(name, slice(None)).astype(dtype)
        for name in model.architecture.tensors
    }
    if shards == 1:
        save_file(tensors, folder / "model.safetensors", {"format": "pt"})
        return folder
    files = {name: f"model-{index % shards + 1:05}-of-{shards:05}.safetensors" for index, name in enumerate(tensors)}
    for file in set(files.values()):
        save_file({name: each for name, each in tensors.items() if files[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    return folder


def _logits_of_transformers(config):
    import torch
    from transformers import AutoModelForCausalLM

    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        write_checkpoint(Path(folder), config)
        model, loading = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
        assert not any(loading.values()), loading
        return model(torch.tensor([TOKENS])).logits[0, -LAST_ROWS:].numpy()


if __name__ == "__main__":
    np.savez(LOGITS, **{name: _logits_of_transformers(config) for name, config in CONFIGS.items()})
