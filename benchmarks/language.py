"""Print the tables of docs/language.md. The argument is a model; the default is SmolLM2-135M-Instruct.

Each run has a process of its own, so that its CPU time and memory are its own.
"""

import json
import resource
import subprocess
import sys
import time

from coralsim.language import example, load_model
from coralsim.language.examples import GEMMA
from coralsim.language.generation import Cost, by_kind
from coralsim.language.report import cycles_as_upstream_counts

QUESTION, TOKENS = "Why is the sky blue?", 16
# The machine, its DDR's latency, the weights, and the new tokens. Those with one have a prompt of 64 tokens.
RUNS = [
    ("chip-highmem", 20, "int8", TOKENS),
    ("chip-highmem", 20, "int4", TOKENS),
    ("chip-highmem", 1, "int8", 4),
    ("chip", 20, "int8", 2),
    ("coralnpu-highmem", 20, "int8", 2),
    ("chip-vme", 1, "int8", 1),
]
HEADINGS = [
    "Machine",
    "`dram.latency`",
    "Weights",
    "Tokens in, out",
    "Prompt: million cycles",
    "MACs a cycle",
    "A token: million cycles",
    "MACs a cycle",
    "Of the bus's limit",
    "Mean KL",
    "Host: seconds to the first token",
    "for each later one",
    "GB",
]


def measured(name: str, machine: str, latency: int, weights: str, tokens: int) -> list[str]:
    model = load_model(example(name) if name == GEMMA else name, machine, {"dram.latency": latency}, weights=weights)
    times: list[float] = []
    prompt = (model.checkpoint.codec.encode(QUESTION) * 64)[:64] if tokens == 1 else QUESTION
    run = model.generate(prompt, tokens, on_text=lambda _: times.append(time.process_time()))
    if not run.ok:
        sys.exit(f"on {machine}, the run failed: {run.difference or run.result.reason}")
    if name == GEMMA:
        return [
            f"{sum(run.token_cycles) / len(run.token_cycles) / 1e6:.1f}",
            f"{cycles_as_upstream_counts(model, run) / 1e6:.1f}",
        ]
    first, later, count = Cost.of(run.turns[0].values()), Cost.of(by_kind(run.turns[1:]).values()), len(run.tokens) - 1
    cells = [f"`{machine}`", str(latency), weights, f"{len(run.prompt_tokens)}, {len(run.tokens)}"]
    cells += [f"{first.cycles / 1e6:,.0f}", f"{first.macs / first.cycles:.3g}"]
    if count:
        share = later.ddr_bytes / later.cycles / run.bus_limit
        cells += [f"{later.cycles / count / 1e6:.1f}", f"{later.macs / later.cycles:.3g}", f"{share:.0%}"]
    cells += [*[""] * (0 if count else 3), f"{run.divergence:.2g}", f"{times[0]:.0f}"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return [*cells, f"{(times[-1] - times[0]) / count:.1f}" if count else "", f"{peak / 1e9:.1f}"]


def in_a_process(*arguments: object) -> list[str]:
    command = [sys.executable, __file__, "--one", json.dumps(arguments)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measured(*json.loads(sys.argv[2]))))
        sys.exit()
    print("|", " | ".join(HEADINGS), "|\n|---|" + "--:|" * (len(HEADINGS) - 1))
    for run in RUNS:
        print(
            "|",
            " | ".join(in_a_process(*sys.argv[1:2] or ["HuggingFaceTB/SmolLM2-135M-Instruct"], *run)),
            "|",
            flush=True,
        )
    whole, like = in_a_process(GEMMA, "chip-highmem", 1, "int8", 3)
    print(f"\n{GEMMA}: {whole} million cycles a token, and {like} million when 530 words are scored")
