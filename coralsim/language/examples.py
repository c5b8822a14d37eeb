"""Models with seeded weights. Their text is noise, and their cycles are those of any model of that shape."""

from collections.abc import Mapping
from typing import Any
from zlib import crc32

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from coralsim.compiler.graph import Array
from coralsim.errors import CoralsimError
from coralsim.language.architecture import read_architecture
from coralsim.language.checkpoint import Checkpoint
from coralsim.language.text import Codec

GEMMA = "gemma-3-270m"
EXAMPLES: dict[str, dict[str, Any]] = {
    "tiny": {
        "model_type": "llama",
        "vocab_size": 256,
        "hidden_size": 64,
        "intermediate_size": 128,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    },
    GEMMA: {
        "model_type": "gemma3_text",
        "vocab_size": 262144,
        "hidden_size": 640,
        "intermediate_size": 2048,
        "num_hidden_layers": 18,
        "num_attention_heads": 4,
        "num_key_value_heads": 1,
        "sliding_window": 512,
        "max_position_embeddings": 32768,
    },
}

_ROWS_A_SEED = 64


def title_of(name: str) -> str:
    return f"The example {name}"


def example(name: str) -> Checkpoint:
    if name not in EXAMPLES:
        raise CoralsimError(f"there is no example {name!r}; there are {' and '.join(EXAMPLES)}")
    return seeded(title_of(name), EXAMPLES[name])


def seeded(name: str, config: Mapping[str, Any]) -> Checkpoint:
    """`config` is as in `config.json`. Each byte of a text is a token, and no token ends an answer."""
    architecture = read_architecture(config)

    def read(tensor: str, rows: slice) -> Array:
        height, *width = architecture.tensors[tensor]
        start, stop, _ = rows.indices(height)
        seeds = range(start // _ROWS_A_SEED, (stop - 1) // _ROWS_A_SEED + 1)
        makers = (np.random.default_rng([crc32(tensor.encode()), seed]) for seed in seeds)
        values = np.concatenate([each.random((_ROWS_A_SEED, *width), np.float32) for each in makers]) - 0.5
        if width:
            values *= 4 / width[0] ** 0.5
        elif tensor.endswith("weight") and not architecture.is_gemma:
            values += 1
        return values[start % _ROWS_A_SEED :][: stop - start]

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return Checkpoint(name, architecture, Codec(tokenizer), frozenset(), read)
