"""A whole generation as one graph: the prompt in batches, and then a loop that chooses a token and feeds it back."""

import math
from dataclasses import dataclass

import numpy as np

from coralsim.compiler.graph import End, Graph, Origin, Tensor, While, load, number
from coralsim.compiler.graph.expression import INT32
from coralsim.compiler.sizes import ceil_div, round_up
from coralsim.language.architecture import EMBEDDING, LAST_NORM, Architecture, Attention
from coralsim.language.operators import CACHE_BLOCK, Cache, Operators, counting
from coralsim.language.weights import Weights

VOCABULARY = "vocabulary"
CHOICE = "choice"
"""The operator after which a new token stands in the output."""

_LARGEST_BATCH = 64


@dataclass(frozen=True)
class Lengths:
    prompt: int
    tokens: int

    @property
    def batches(self) -> int:
        return ceil_div(self.prompt, _LARGEST_BATCH)

    @property
    def batch(self) -> int:
        """The last one may run past the prompt. No token sees what it leaves there, and later tokens replace that."""
        return ceil_div(self.prompt, self.batches)

    @property
    def cached(self) -> int:
        return round_up(max(self.batches * self.batch, self.prompt + self.tokens - 1), CACHE_BLOCK)

    def cache_bytes(self, model: Architecture) -> int:
        return 4 * self.cached * len(model.blocks) * model.groups * model.head_size


def generation_graph(weights: Weights, lengths: Lengths) -> Graph:
    """Its input is the prompt's ids. Its outputs are the new ids, then -1 if a stop came early, and the last scores."""
    return _Decoder(weights, lengths).graph()


class _Decoder(Operators):
    def __init__(self, weights: Weights, lengths: Lengths) -> None:
        super().__init__()
        self.weights, self.lengths = weights, lengths
        self.model = model = weights.checkpoint.architecture
        self.caches = [Cache(lengths.cached, model.groups, model.head_size) for _ in model.blocks]
        self.turns = {each: _turns(each, lengths.cached) for each in dict.fromkeys(model.blocks)}

    def graph(self) -> Graph:
        model, lengths = self.model, self.lengths
        prompt, goes_on = Tensor.empty((lengths.prompt,), INT32, "prompt"), Tensor.empty((1,), bool)
        self.origin = Origin("control", "start")
        hidden = Tensor.empty((1, model.width), np.float32, "hidden")
        tokens, count = self.variable(number(-1, INT32), lengths.tokens), self.variable(number(0, INT32))
        positions = self.variable(load(counting(lengths.batch)), lengths.batch)
        with self.block() as batch:
            self.origin = Origin("embedding", "prompt")
            x = self._blocks(self.gather(prompt, positions), positions)
            self.origin = Origin("control", "next batch")
            self.copy(x[(lengths.prompt - 1) % lengths.batch][None], hidden)
            self.map(load(positions) + lengths.batch, positions)
            self.map(load(positions[:1]) < lengths.prompt, goes_on)
        self.layers.append(While(Origin("control", "batches"), goes_on, (tuple(batch), ())))

        with self.block() as choosing:
            normed = self._norm(hidden, LAST_NORM)
            self.origin = Origin(VOCABULARY, model.head)
            scores = self.project(normed, self.weights.matrix(model.head))
            self.origin = Origin(CHOICE, "token")
            token = self.first_highest(scores)
            self.scatter(token, count, tokens)
            self.map(load(count) + 1, count)
            has_more = load(count) < lengths.tokens
            for stop in sorted(self.weights.checkpoint.stops):
                has_more &= load(token).differs(stop)
            self.map(has_more, goes_on)
        with self.block() as feeding:
            self.origin = Origin("embedding", "token")
            self.copy(self._blocks(token, self.map(load(count) + (lengths.prompt - 1))), hidden)
        self.layers.append(While(Origin("control", "tokens"), goes_on, (tuple(choosing), tuple(feeding))))
        return self.finish([End("prompt", prompt)], [End("tokens", tokens), End("scores", scores)])

    def _blocks(self, tokens: Tensor, positions: Tensor) -> Tensor:
        model = self.model
        factor = math.sqrt(model.width) if model.is_gemma else 1
        x = self.look_up(self.weights.matrix(EMBEDDING), tokens, factor)[:, : model.width]
        turns = {attention: self.gather(table, positions) for attention, table in self.turns.items()}
        before, after = ("pre_feedforward", "post_feedforward") if model.is_gemma else ("post_attention", "")
        for index, attention in enumerate(model.blocks):
            block = f"layers.{index}"
            y = self._attention(self._norm(x, f"{block}.input_layernorm"), index, positions, turns[attention])
            x = self._residual(x, y, f"{block}.post_attention_layernorm")
            y = self._mlp(self._norm(x, f"{block}.{before}_layernorm"), f"{block}.mlp")
            x = self._residual(x, y, f"{block}.{after}_layernorm")
        return x

    def _norm(self, x: Tensor, name: str) -> Tensor:
        self.origin = Origin("norm", name)
        return self.norm(x, self.weights.gain(name), self.model.epsilon)

    def _residual(self, x: Tensor, y: Tensor, gemmas_norm: str) -> Tensor:
        y = y[:, : self.model.width]
        return self.map(load(x) + (self._norm(y, gemmas_norm) if self.model.is_gemma else y))

    def _attention(self, x: Tensor, index: int, positions: Tensor, turns: Tensor) -> Tensor:
        model, name, cache = self.model, f"layers.{index}.self_attn", self.caches[index]
        rows, groups, size = positions.size, model.groups, model.head_size
        self.origin = Origin("projections", f"{name}.qkv")
        y = self.project(x, self.weights.matrix(*(f"{name}.{each}_proj" for each in "qkv")))
        ends = [0, *(size * (model.heads + groups * each) for each in range(3))]
        q, k, v = (
            self.reshape(y[:, start:end], (rows, groups, (end - start) // (groups * size), size))
            for start, end in zip(ends, ends[1:], strict=False)
        )
        if model.is_gemma:
            q, k = self._norm(q, f"{name}.q_norm"), self._norm(k, f"{name}.k_norm")
        self.origin = Origin("rotary and cache", name)
        queries = Tensor.empty((groups, rows, q.shape[2], 2, size // 2), np.float32, name)
        self.map(self.rotated(q, turns) * model.score_scale, queries.transposed(1))
        self.remember(self.rotated(k, turns), load(v), cache, positions)
        self.origin = Origin("attention", name)
        queries = self.reshape(queries, (*queries.shape[:3], size))
        mixed = self.attend(queries, cache, positions, model.blocks[index].window)
        self.origin = Origin("projections", f"{name}.o")
        return self.project(mixed, self.weights.matrix(f"{name}.o_proj"))

    def _mlp(self, x: Tensor, name: str) -> Tensor:
        self.origin, inner = Origin("MLP", name), self.model.inner_width
        both = self.project(x, self.weights.matrix(f"{name}.gate_proj", f"{name}.up_proj"))
        gated = self.gated(both[:, :inner], both[:, inner : 2 * inner], self.model.activation)
        return self.project(gated, self.weights.matrix(f"{name}.down_proj"))


def _turns(attention: Attention, positions: int) -> Tensor:
    """For each position, what multiplies the two halves of a head, and what multiplies them once swapped."""
    angles = attention.angles(positions)
    cos, sin = np.cos(angles), np.sin(angles)
    return Tensor.constant(np.stack([cos, cos, -sin, sin], 1).reshape(positions, 2, 2, -1), "rotary")
