"""The model in float32, as `transformers` computes it. It shares no arithmetic with the graph."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from coralsim.compiler.graph import Array
from coralsim.language.architecture import EMBEDDING, LAST_NORM, Attention
from coralsim.language.checkpoint import Checkpoint

_QUERIES_AT_ONCE, _ROWS_AT_ONCE = 256, 4096


def float_logits(checkpoint: Checkpoint, tokens: Sequence[int], first: int = 0) -> Array:
    """For each position from `first` on, the scores of the token that follows it."""
    return Forward(checkpoint).logits(tokens, first)


def divergences(exact: Array, logits: Array) -> Array:
    """For each row, the Kullback-Leibler divergence of `logits` from `exact`, in nats."""

    def logarithms(row: Array) -> Array:
        row = row.astype(np.float64) - row.max()
        return np.asarray(row - np.log(np.exp(row).sum()))

    pairs = zip(map(logarithms, exact), map(logarithms, logits), strict=True)
    return np.array([np.exp(wanted) @ (wanted - got) for wanted, got in pairs])


class Forward:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.checkpoint, self.model = checkpoint, checkpoint.architecture

    def logits(self, tokens: Sequence[int], first: int = 0) -> Array:
        model = self.model
        x = np.concatenate([self.checkpoint.rows(EMBEDDING, slice(each, each + 1)) for each in tokens])
        x *= math.sqrt(model.width) if model.is_gemma else 1
        for index, attention in enumerate(model.blocks):
            block = f"layers.{index}"
            y = self._attend(self._norm(x, f"{block}.input_layernorm"), f"{block}.self_attn", attention)
            if model.is_gemma:
                x += self._norm(y, f"{block}.post_attention_layernorm")
                y = self._mlp(self._norm(x, f"{block}.pre_feedforward_layernorm"), f"{block}.mlp")
                x += self._norm(y, f"{block}.post_feedforward_layernorm")
            else:
                x += y
                x += self._mlp(self._norm(x, f"{block}.post_attention_layernorm"), f"{block}.mlp")
        return self.project(self._norm(x[first:], LAST_NORM), model.head)

    def project(self, x: Array, matrix: str) -> Array:
        outputs = self.model.tensors[f"{matrix}.weight"][0]
        result = np.empty((len(x), outputs), np.float32)
        for rows in _parts(outputs, _ROWS_AT_ONCE):
            result[:, rows] = x @ self.checkpoint.rows(matrix, rows).T
        bias = self.checkpoint.bias(matrix)
        return result if bias is None else result + bias

    def _norm(self, x: Array, name: str) -> Array:
        size = np.sqrt(np.square(x).mean(-1, keepdims=True) + self.model.epsilon)
        return np.asarray(x / size * self.checkpoint.gain(name))

    def _mlp(self, x: Array, name: str) -> Array:
        gate, up = (self.project(x, f"{name}.{each}_proj") for each in ("gate", "up"))
        if self.model.activation == "silu":
            inner = gate / 2
        else:
            inner = math.sqrt(2 / math.pi) * (gate + 0.044715 * gate * gate * gate)
        return self.project(gate * (1 + np.tanh(inner)) / 2 * up, f"{name}.down_proj")

    def _attend(self, x: Array, name: str, attention: Attention) -> Array:
        model, count = self.model, len(x)
        angles = attention.angles(count)

        def heads(kind: str) -> Array:
            y = self.project(x, f"{name}.{kind}_proj")
            y = y.reshape(count, model.groups, -1, model.head_size).transpose(1, 2, 0, 3)
            if kind == "v":
                return y
            low, high = np.split(self._norm(y, f"{name}.{kind}_norm") if model.is_gemma else y, 2, -1)
            cos, sin = np.cos(angles), np.sin(angles)
            return np.concatenate([low * cos - high * sin, high * cos + low * sin], -1)

        queries, keys, values = map(heads, "qkv")
        mixed, positions = np.empty_like(queries), np.arange(count)
        for rows in _parts(count, _QUERIES_AT_ONCE):
            age = positions[rows, None] - positions
            scores = queries[:, :, rows] @ keys.swapaxes(-1, -2) * model.score_scale
            scores[..., (age < 0) | (age >= (attention.window or count))] = -np.inf
            shares = np.exp(scores - scores.max(-1, keepdims=True))
            mixed[:, :, rows] = shares @ values / shares.sum(-1, keepdims=True)
        return self.project(mixed.transpose(2, 0, 1, 3).reshape(count, -1), f"{name}.o_proj")


def _parts(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))
