"""A checkpoint on a machine: it compiles a generation, and follows the guest from token to token."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from coralsim.compiler import Code, Options, Session, Spent, compile_graph
from coralsim.compiler.graph import Array
from coralsim.config import Config, load_config
from coralsim.errors import CoralsimError
from coralsim.language.architecture import Architecture
from coralsim.language.checkpoint import Checkpoint, open_checkpoint
from coralsim.language.decoder import CHOICE, Lengths, generation_graph
from coralsim.language.floating import divergences, float_logits
from coralsim.language.generation import Cost, Ending, Generation
from coralsim.language.weights import BYTES_A_WEIGHT, Precision, Weights

DEFAULT_MACHINE, DEFAULT_TOKENS = "chip-highmem", 64


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, with what was generated until then."""

    def __init__(self, generation: Generation) -> None:
        self.generation = generation


class LanguageModel:
    """Its weights are quantised at the first generation, and serve all that follow."""

    def __init__(self, checkpoint: Checkpoint, config: Config, weights: Precision = "int8", dma: bool = True) -> None:
        self.checkpoint, self.config, self.weights = checkpoint, config, weights
        self._quantised, self._options = Weights(checkpoint, weights), Options(dma=dma)

    def generate(
        self,
        prompt: str | Sequence[int],
        tokens: int = DEFAULT_TOKENS,
        *,
        raw: bool = False,
        check: bool = False,
        on_text: Callable[[str], None] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> Generation:
        """Generate at most so many tokens, greedily, after a text or its ids. `check` runs it under the checker.

        `on_text` gets each new piece of the text, and `progress` how many of the prompt's MACs are done, of how many.
        """
        codec, model = self.checkpoint.codec, self.checkpoint.architecture
        ids = codec.encode(prompt, raw) if isinstance(prompt, str) else list(map(int, prompt))
        lengths = Lengths(len(ids), tokens)
        self._admit(ids, lengths)
        code = compile_graph(generation_graph(self._quantised, lengths), self.config, self._options)
        run, shown = _Run(code, check, model.vocabulary), ""
        about = len(ids) * model.block_parameters

        def show(text: str) -> None:
            nonlocal shown
            if on_text and text.startswith(shown) and text != shown:
                on_text(text[len(shown) :])
                shown = text

        is_interrupted = False
        try:
            for spent in run.session.steps([np.array(ids, np.int32)]):
                if run.add(spent):
                    # A character may take several tokens, and is a replacement character until its last.
                    show(codec.decode(run.tokens).rstrip("\ufffd"))
                elif progress and not run.tokens:
                    progress(min(run.macs, about), about)
        except KeyboardInterrupt:
            is_interrupted = True
        show(codec.decode(run.tokens))
        generation = self._finished(run, ids, lengths, is_interrupted)
        if is_interrupted:
            raise Interrupted(generation)
        return generation

    def _admit(self, ids: Sequence[int], lengths: Lengths) -> None:
        model, name = self.checkpoint.architecture, self.checkpoint.name
        if lengths.tokens < 1:
            raise CoralsimError(f"cannot generate {lengths.tokens} tokens; ask for 1 or more")
        if not ids:
            raise CoralsimError("the prompt has no tokens")
        if strays := [each for each in ids if not 0 <= each < model.vocabulary]:
            raise CoralsimError(f"the prompt has the token {strays[0]}, and {name} has only {model.vocabulary:,}")
        if lengths.prompt + lengths.tokens - 1 > model.most_positions:
            raise CoralsimError(
                f"a prompt of {lengths.prompt:,} tokens and {lengths.tokens:,} new ones do not fit the model's context "
                f"of {model.most_positions:,}; shorten the prompt, or lower --tokens"
            )
        _require_room(self.config, self.weights, model, lengths.cache_bytes(model))

    def _finished(self, run: "_Run", ids: list[int], lengths: Lengths, is_interrupted: bool) -> Generation:
        checkpoint, tokens, result = self.checkpoint, run.tokens, run.session.result
        logits = np.array(run.logits, np.float32).reshape(len(tokens), checkpoint.architecture.vocabulary)
        exact = float_logits(checkpoint, ids + tokens[:-1], len(ids) - 1) if tokens else logits
        ending: Ending = "interrupted" if is_interrupted else "failed"
        if result.ok and not is_interrupted:
            ending = "stop token" if tokens[-1] in checkpoint.stops else "token limit"
            run.end()
        return Generation(
            text=checkpoint.codec.decode(tokens),
            prompt_tokens=ids,
            tokens=tokens,
            ending=ending,
            turns=run.turns,
            logits=logits,
            divergences=divergences(exact, logits).tolist(),
            difference=run.difference,
            weight_bytes=self._quantised.nbytes,
            cache_bytes=lengths.cache_bytes(checkpoint.architecture),
            result=result,
            code=run.session.code,
            spent=list(run.spent.values()),
        )


class _Run:
    """What the guest has done so far."""

    def __init__(self, code: Code, check: bool, vocabulary: int) -> None:
        self.session, self._vocabulary = Session(code, check, max_cycles=None), vocabulary
        self.difference: str | None = None
        self.macs, self.spent = 0, {each: Spent(each) for each in code.graph.origins}
        self._chosen: list[tuple[int, Array, dict[str, Cost]]] = []
        self._costs: dict[str, Cost] = {}

    @property
    def tokens(self) -> list[int]:
        return [token for token, _, _ in self._chosen]

    @property
    def logits(self) -> list[Array]:
        return [scores for _, scores, _ in self._chosen]

    @property
    def turns(self) -> list[dict[str, Cost]]:
        return [costs for _, _, costs in self._chosen]

    def add(self, spent: Spent) -> bool:
        """Return whether it chose a token."""
        kind, name = spent.origin.operator, spent.origin.name
        _charge(self._costs, kind, Cost(spent.cycles, spent.macs, spent.ddr_bytes))
        self.macs += spent.macs
        self.spent[spent.origin].add(spent)
        if spent.difference and not self.difference:
            self.difference = f"for token {len(self._chosen)}, {kind} {name}: {spent.difference}"
        if kind != CHOICE or self.session.result.status == "fault":
            return False
        tokens, scores = self.session.outputs
        if not self.difference and not np.isfinite(scores).all():
            raise CoralsimError("the model's scores overflow float32, so its weights are probably damaged")
        self._chosen.append((int(tokens[len(self._chosen)]), scores[0, : self._vocabulary], self._costs))
        self._costs = {}
        return True

    def end(self) -> None:
        """The way from the last choice to the halt counts for the last token."""
        for kind, cost in self._costs.items():
            _charge(self.turns[-1], kind, cost)


def _charge(costs: dict[str, Cost], kind: str, cost: Cost) -> None:
    costs[kind] = Cost.of([costs.get(kind, Cost()), cost])


def _require_room(config: Config, weights: Precision, model: Architecture, cache_bytes: int = 0) -> None:
    """A quick refusal, before gigabytes are fetched or quantised. The compiler has the last word."""
    needed = round(model.parameters * BYTES_A_WEIGHT[weights])
    room = config.dtcm.size + config.extmem.size + config.ddr.size
    if needed + cache_bytes > room:
        cache = f" and its cache {cache_bytes:,}" * bool(cache_bytes)
        raise CoralsimError(
            f"the model does not fit: its weights take {needed:,} bytes in {weights}{cache}, "
            f"and {config.preset} has {room:,}"
        )


def load_model(
    source: str | os.PathLike[str] | Checkpoint,
    machine: str | os.PathLike[str] | Config | None = None,
    settings: Mapping[str, object] | None = None,
    *,
    weights: Precision = "int8",
    dma: bool = True,
) -> LanguageModel:
    """Load a folder, a name on Hugging Face, or an `example`. Without `dma`, the core moves all data."""
    if weights not in BYTES_A_WEIGHT:
        raise CoralsimError(f"weights can be {' or '.join(BYTES_A_WEIGHT)}, and not {weights!r}")
    config = load_config(DEFAULT_MACHINE if machine is None else machine, settings)
    if not isinstance(source, Checkpoint):
        source = open_checkpoint(source, partial(_require_room, config, weights))
    return LanguageModel(source, config, weights, dma)
