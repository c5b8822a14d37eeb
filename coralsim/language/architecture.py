"""What a checkpoint's `config.json` says of the arithmetic. Keys that it leaves out default as in `transformers`."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from coralsim.compiler.graph import Array, Shape
from coralsim.errors import CoralsimError

Activation = Literal["silu", "gelu_pytorch_tanh"]

EMBEDDING, HEAD, LAST_NORM = "embed_tokens", "lm_head", "norm"

_FULL, _SLIDING = "full_attention", "sliding_attention"
_COMMON = {
    "vocab_size": 32000,
    "hidden_size": 4096,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "rms_norm_eps": 1e-6,
    "rope_theta": 10_000,
    "hidden_act": "silu",
}
_WINDOWED = _COMMON | {"sliding_window": 4096}
_DEFAULTS: dict[str, dict[str, Any]] = {
    "llama": _COMMON | {"intermediate_size": 11008, "max_position_embeddings": 2048},
    "mistral": _WINDOWED | {"intermediate_size": 14336, "max_position_embeddings": 131072, "num_key_value_heads": 8},
    "qwen2": _WINDOWED
    | {"vocab_size": 151936, "intermediate_size": 22016, "max_position_embeddings": 32768, "max_window_layers": 28},
    "gemma3_text": _WINDOWED
    | {"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26}
    | {"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256}
    | {"max_position_embeddings": 131072, "sliding_window_pattern": 6, "tie_word_embeddings": True}
    | {"rope_theta": 1_000_000, "rope_local_base_freq": 10_000, "hidden_activation": "gelu_pytorch_tanh"},
}
# Keys that would change the arithmetic, each with the value at which it does not.
_UNFOLLOWED = {
    "quantization_config": None,
    "auto_map": None,
    "attn_logit_softcapping": None,
    "final_logit_softcapping": None,
    "use_bidirectional_attention": False,
    "is_causal": True,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "use_mrope": False,
}
_MOST_BLOCKS, _MOST_SIZE = 1024, 1 << 30


class Attention(NamedTuple):
    window: int | None
    """How many positions it sees, its own among them."""
    frequencies: tuple[float, ...]
    """Of the rotary positions, in radians for each."""

    def angles(self, positions: int) -> Array:
        return np.arange(positions, dtype=np.float32)[:, None] * np.array(self.frequencies, np.float32)


@dataclass(frozen=True)
class Architecture:
    family: str
    vocabulary: int
    width: int
    inner_width: int
    heads: int
    groups: int
    """The heads that keys and values have."""
    head_size: int
    blocks: tuple[Attention, ...]
    most_positions: int
    epsilon: float
    score_scale: float
    activation: Activation
    is_tied: bool
    biased: frozenset[str]

    @property
    def is_gemma(self) -> bool:
        """It scales its embedding, adds 1 to the gain of a norm, and has four more norms in a block."""
        return self.family == "gemma3_text"

    @property
    def projections(self) -> dict[str, Shape]:
        """The matrices of a block."""
        queries, keys = self.heads * self.head_size, self.groups * self.head_size
        return {
            "self_attn.q_proj": (queries, self.width),
            "self_attn.k_proj": (keys, self.width),
            "self_attn.v_proj": (keys, self.width),
            "self_attn.o_proj": (self.width, queries),
            "mlp.gate_proj": (self.inner_width, self.width),
            "mlp.up_proj": (self.inner_width, self.width),
            "mlp.down_proj": (self.width, self.inner_width),
        }

    @property
    def head(self) -> str:
        """The matrix that scores the vocabulary."""
        return EMBEDDING if self.is_tied else HEAD

    @cached_property
    def tensors(self) -> dict[str, Shape]:
        """All that a checkpoint must hold."""
        return dict(self._tensors())

    def _tensors(self) -> Iterator[tuple[str, Shape]]:
        norms = dict.fromkeys(("input", "post_attention"), self.width)
        if self.is_gemma:
            norms |= dict.fromkeys(("pre_feedforward", "post_feedforward"), self.width)
        for name in EMBEDDING, self.head:
            yield f"{name}.weight", (self.vocabulary, self.width)
        yield f"{LAST_NORM}.weight", (self.width,)
        for block in (f"layers.{index}" for index in range(len(self.blocks))):
            yield from ((f"{block}.{name}_layernorm.weight", (size,)) for name, size in norms.items())
            yield from ((f"{block}.self_attn.{name}_norm.weight", (self.head_size,)) for name in "qk" * self.is_gemma)
            for name, shape in self.projections.items():
                yield f"{block}.{name}.weight", shape
                if name in self.biased:
                    yield f"{block}.{name}.bias", shape[:1]

    @property
    def block_parameters(self) -> int:
        """The parameters in the blocks' matrices, by which each token of a prompt is multiplied."""
        return len(self.blocks) * sum(map(math.prod, self.projections.values()))

    @property
    def parameters(self) -> int:
        return sum(map(math.prod, self.tensors.values()))


class _Keys:
    """A JSON object whose values are checked as they are taken."""

    def __init__(self, values: Any, place: str) -> None:
        if not isinstance(values, Mapping):
            raise CoralsimError(f"{place} is not a JSON object")
        self.values, self.place, self.get = values, place, values.get
        for key, harmless in _UNFOLLOWED.items():
            if self.get(key) not in (None, harmless):
                self.refuse(key, "which would change the arithmetic in a way that coralsim does not follow")

    def refuse(self, key: str, why: str) -> NoReturn:
        raise CoralsimError(f"{self.place}: {key} is {self.get(key)!r:.80}, {why}")

    def size(self, key: str, otherwise: int | None = None, least: int = 1, most: int = _MOST_SIZE) -> int:
        value = otherwise if self.get(key) is None else self.get(key)
        if type(value) is not int or not least <= value <= most:
            self.refuse(key, f"and must be a whole number from {least} to {most:,}")
        return value

    def number(self, key: str) -> float:
        value = self.get(key)
        if not isinstance(value, int | float) or not 0 < value < 1e30:
            self.refuse(key, "and must be a positive number")
        return float(value)

    def flag(self, key: str) -> bool:
        if not isinstance(self.get(key), bool | None):
            self.refuse(key, "and must be true or false")
        return bool(self.get(key))


def read_architecture(config: Any, place: str = "config.json") -> Architecture:
    keys = _Keys(config, place)
    family, classes = keys.get("model_type"), keys.get("architectures") or []
    if family == "gemma3":
        family, keys = "gemma3_text", _Keys(keys.get("text_config"), f"{place}: text_config")
    if not isinstance(family, str) or family not in _DEFAULTS:
        keys.refuse("model_type", f"an architecture that coralsim does not know; it has {', '.join(_DEFAULTS)}")
    if not isinstance(classes, list) or not all(str(each).endswith(("CausalLM", "Generation")) for each in classes):
        keys.refuse("architectures", "which is no model that generates text")
    keys = _Keys(_DEFAULTS[family] | dict(keys.values), keys.place)
    is_gemma = family == "gemma3_text"

    width, heads = keys.size("hidden_size"), keys.size("num_attention_heads")
    groups, head_size = keys.size("num_key_value_heads", heads), keys.size("head_dim", width // heads, most=4096)
    if heads % groups:
        keys.refuse("num_key_value_heads", f"which does not divide the {heads} heads")
    if head_size % 2:
        raise CoralsimError(f"{place}: a head of {head_size} elements cannot be rotated in pairs")
    activation: Any = keys.get(key := "hidden_activation" if is_gemma else "hidden_act")
    if activation not in ("silu", "gelu_pytorch_tanh"):
        keys.refuse(key, "and coralsim has only silu and gelu_pytorch_tanh")
    biased = [
        f"self_attn.{name}_proj" for name in ("qkv" if family == "qwen2" else "qkvo" * keys.flag("attention_bias"))
    ]
    biased += [f"mlp.{name}_proj" for name in ("gate", "up", "down") if keys.flag("mlp_bias")]
    kinds = _kinds_of_attention(keys, family)
    attention = {
        kind: Attention(
            keys.size("sliding_window") if kind == _SLIDING else None, _frequencies(keys, kind, is_gemma, head_size)
        )
        for kind in set(kinds)
    }
    return Architecture(
        family=family,
        vocabulary=keys.size("vocab_size"),
        width=width,
        inner_width=keys.size("intermediate_size"),
        heads=heads,
        groups=groups,
        head_size=head_size,
        blocks=tuple(attention[kind] for kind in kinds),
        most_positions=keys.size("max_position_embeddings"),
        epsilon=keys.number("rms_norm_eps"),
        score_scale=(keys.number("query_pre_attn_scalar") if is_gemma else head_size) ** -0.5,
        activation=activation,
        is_tied=keys.flag("tie_word_embeddings"),
        biased=frozenset(biased),
    )


def _kinds_of_attention(keys: _Keys, family: str) -> list[str]:
    blocks = range(keys.size("num_hidden_layers", most=_MOST_BLOCKS))
    has_window = keys.get("sliding_window") is not None
    if family == "gemma3_text":
        slides = [(index + 1) % keys.size("sliding_window_pattern") > 0 for index in blocks]
    elif family == "qwen2":
        has_window &= keys.flag("use_sliding_window")
        slides = [has_window and index >= keys.size("max_window_layers", least=0) for index in blocks]
    else:
        slides = [has_window and family == "mistral"] * len(blocks)
    usual = [_SLIDING if each else _FULL for each in slides]
    kinds = keys.get("layer_types") or usual
    if kinds != usual and family in ("llama", "mistral"):
        keys.refuse("layer_types", f"which {family} does not follow")
    known = (_FULL, _SLIDING) if has_window else (_FULL,)
    if not isinstance(kinds, list) or len(kinds) != len(blocks) or any(each not in known for each in kinds):
        keys.refuse("layer_types", f"and must have {' or '.join(known)} for each of the {len(blocks)} layers")
    return kinds


def _frequencies(keys: _Keys, kind: str, is_gemma: bool, head_size: int) -> tuple[float, ...]:
    is_local = is_gemma and kind == _SLIDING
    key = "rope_scaling" if keys.get("rope_scaling") and not is_local else "rope_parameters"
    place = f"{keys.place}: {key}"
    given = _Keys(keys.get(key) or {}, place).values
    if is_gemma:
        by_kind = _Keys(keys.get("rope_parameters") or {}, place).get(kind) or {}
        given = {**_Keys(by_kind, place).values, **(given if key == "rope_scaling" else {})}
    base = keys.get("rope_local_base_freq" if is_local else "rope_theta")
    rope = _Keys({"rope_theta": base, "rope_type": given.get("type", "default"), **given}, place)
    frequencies = rope.number("rope_theta") ** -(np.arange(0, head_size, 2) / head_size)
    match rope.get("rope_type"):
        case "default":
            pass
        case "linear":
            frequencies /= rope.number("factor")
        case "llama3":
            turns = frequencies * rope.number("original_max_position_embeddings") / (2 * math.pi)
            bounds = rope.number("low_freq_factor"), rope.number("high_freq_factor")
            frequencies *= np.interp(turns, bounds, (1 / rope.number("factor"), 1))
        case _:
            rope.refuse("rope_type", "and coralsim has only default, linear and llama3")
    return tuple(frequencies.tolist())
