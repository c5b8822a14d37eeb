"""A generation's figures, as text and as a page."""

from collections.abc import Iterator

from coralsim.language.decoder import CHOICE, VOCABULARY
from coralsim.language.examples import GEMMA, title_of
from coralsim.language.generation import Cost, Generation, by_kind
from coralsim.language.model import LanguageModel
from coralsim.profile.views import terminal
from coralsim.profile.views.tables import Table, figure, percent
from coralsim.reporting.layers import layer_results
from coralsim.reporting.page import Page
from coralsim.text import printable

# Upstream's run of Gemma 3 270M in int8, at a latency of 1.
_UPSTREAM_CYCLES, _UPSTREAM_WORDS = 32_000_000, 530
_ENDINGS = {
    "stop token": "the model ended its answer",
    "token limit": "--tokens ended the answer",
    "interrupted": "Ctrl-C ended the answer",
    "failed": "the run failed",
}


def report_text(model: LanguageModel, run: Generation, megahertz: float | None = None) -> str:
    totals = [f"{name:12}{text}" for name, text in totals_of(model, run, megahertz)]
    table = [terminal.table_lines(layers_of(run))] if run.turns else []
    return terminal.joined([[_title(model)], *table, totals])


def report_html(model: LanguageModel, run: Generation, megahertz: float | None = None) -> str:
    facts = dict(totals_of(model, run, megahertz))
    verdict = (
        f"A token takes {facts['a token']}."
        if "a token" in facts
        else f"The prompt: {facts.get('prompt', 'cut short')}."
    )
    verdict += " The timing is partly assumed." * bool(run.result.assumptions)
    if run.difference or run.ending == "failed":
        verdict = f"It does not run right: {run.difference or run.result.reason}."
    layers = layer_results(run.code, run.spent, {})
    return Page(_title(model), verdict, run.ok, [("text", run.text), *facts.items()], run.code, layers).html()


def _title(model: LanguageModel) -> str:
    return f"{printable(model.checkpoint.name)}, in {model.weights} on {model.config.preset}"


def layers_of(run: Generation) -> Table:
    parts = {"prompt": run.turns[:1], "a token": run.turns[1:]}
    columns = [(by_kind(turns), len(turns)) for turns in parts.values() if turns]
    rows = []
    for kind in sorted(columns[0][0], key=lambda kind: -columns[-1][0].get(kind, Cost()).cycles):
        row = [kind]
        for costs, count in columns:
            cycles, macs, _ = costs.get(kind, Cost())
            share = percent(cycles / Cost.of(costs.values()).cycles)
            row += [f"{round(cycles / count):,}", share, figure(macs / cycles) if macs else ""]
        rows.append(row)
    headings = [text for name, turns in parts.items() if turns for text in (name, "share", "MACs a cycle")]
    return Table(("layers", *headings), "<" + ">" * len(headings), rows)


def totals_of(model: LanguageModel, run: Generation, megahertz: float | None) -> Iterator[tuple[str, str]]:
    if run.turns:
        cost = Cost.of(run.turns[0].values())
        time = f"; {figure(cost.cycles / megahertz / 1000)} ms at {megahertz:g} MHz" if megahertz else ""
        yield "prompt", f"{len(run.prompt_tokens):,} tokens in {_pace(cost, 1)}{time}"
    if later := len(run.token_cycles):
        cost = Cost.of(by_kind(run.turns[1:]).values())
        rate = (
            f"; {figure(later * megahertz * 1e6 / cost.cycles)} tokens a second at {megahertz:g} MHz"
            if megahertz
            else ""
        )
        yield "a token", f"{_pace(cost, later)}{rate}"
        if read := cost.ddr_bytes / cost.cycles:
            helped = ", since the DMA brings some" if read > run.bus_limit else ""
            yield (
                "bus",
                f"{cost.ddr_bytes // later:,} bytes of DDR a token, {figure(read)} a cycle: {read / run.bus_limit:.0%} "
                f"of the {figure(run.bus_limit)} that the core's bus can bring{helped}",
            )
        if model.checkpoint.name == title_of(GEMMA):
            yield "upstream", _beside_upstream(model, run)
    regions = ", ".join(f"{name} {size:,}" for name, size in run.code.footprint.by_region().items())
    yield "memory", f"weights {run.weight_bytes:,} bytes, cache {run.cache_bytes:,}; in all {regions}"
    yield "tokens", f"{len(run.tokens):,}; {_ENDINGS[run.ending]}" + f": {run.result.reason}" * (run.ending == "failed")
    yield "result", run.difference or "every layer that ran equals the reference"
    if run.divergence is not None:
        yield "float32", f"a mean KL divergence of {run.divergence:.2g}"
    if run.result.assumptions:
        yield "assumed", f"the timing of: {', '.join(run.result.assumptions)}"
    yield from (("note", note) for note in run.result.notes)


def _pace(cost: Cost, count: int) -> str:
    return f"{round(cost.cycles / count):,} cycles, at {figure(cost.macs / cost.cycles)} MACs a cycle"


def cycles_as_upstream_counts(model: LanguageModel, run: Generation) -> int:
    """A token's cycles, with the scoring of the vocabulary scaled down to the few words that upstream scores."""
    share = _UPSTREAM_WORDS / model.checkpoint.architecture.vocabulary
    costs = by_kind(run.turns[1:])
    cycles = sum(cost.cycles * (share if kind in (VOCABULARY, CHOICE) else 1) for kind, cost in costs.items())
    return round(cycles / len(run.token_cycles))


def _beside_upstream(model: LanguageModel, run: Generation) -> str:
    theirs = f"{_UPSTREAM_CYCLES:,} cycles a token, scoring {_UPSTREAM_WORDS} words"
    if model.weights != "int8" or model.config["dram.latency"] != 1:
        return f"{theirs}; for like terms, take int8 and --set dram.latency=1"
    return f"{theirs}; scaled to those, this run takes {cycles_as_upstream_counts(model, run):,}"
