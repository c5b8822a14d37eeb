"""`coralsim model`."""

import json
import re
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralsim.cli import EXIT_GUEST_FAILED
from coralsim.cli.options import clock_option, machine_options, named_plugins
from coralsim.cli.session import Variant, is_model, parse_cycles, varied
from coralsim.config import Value
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT, claim_outputs, note_input, write_atomically
from coralsim.text import printable

if TYPE_CHECKING:
    from coralsim.cli.model_files import Data
    from coralsim.network import Inference, Network
    from coralsim.network.report import Report
    from coralsim.tuning import Runner

_TIME = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(s|ms|us|µs|μs)\s*", re.IGNORECASE)
# Advice runs the network again several times, so past these it has to be asked for.
_MOST_ADVISED_CYCLES, _MOST_ADVISED_LAYERS = 100_000_000, 200


@dataclass(frozen=True)
class _Running:
    """How each network is run."""

    checked: bool
    max_cycles: int | None
    results: str | None
    jobs: int | None
    scheduler: str | None

    def _runner(self) -> "Runner":
        from coralsim.tuning import Runner

        return Runner(jobs=self.jobs, scheduler=self.scheduler)

    def run(self, network: "Network", data: "Data") -> "Inference":
        from coralsim.cli.grid import ProgressLine
        from coralsim.tuning import Progress

        line = ProgressLine()
        network.reset()
        try:
            return network.run(
                data.arrays or None,
                labels=data.labels,
                check=self.checked,
                max_cycles=self.max_cycles,
                runner=self._runner(),
                progress=lambda *at: line.show(Progress(*at)),
            )
        finally:
            line.clear()

    def tuned(self, network: "Network", keeps: bool) -> "Network":
        from coralsim.cli.grid import with_progress

        with with_progress(replace(self._runner(), output=self.results if keeps else None)) as (runner, _):
            return network.tuned(runner)


@click.command("model", short_help="Compile and run a TFLite network, and say what it costs.")
@click.argument("file", required=False, metavar="FILE.tflite")
@click.option("--example", metavar="NAME", help="In place of a file, a network with seeded weights, such as resnet.")
@machine_options
@click.option("--against", multiple=True, metavar="B", help="Compare with a model, machine, KEY=VALUE or no-plugins.")
@click.option("--signature", metavar="NAME", help="Which of the model's signatures to run.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]FILE",
    help="A .npy file, a picture, a sound or a folder of them, for each input.  [default: random]",
)
@click.option("--range", "span", metavar="LOW,HIGH", help="The real numbers that black and white stand for.")
@click.option("--quantize", "--quantise", "quantizes", is_flag=True, help="Convert floats to the input's own type.")
@click.option("--labels", metavar="FILE.npy|folders", help="The right class for each call; gives the accuracy.")
@click.option("--classes", metavar="FILE.txt", help="The names of the classes, one on each line.")
@click.option("--output", "outputs", multiple=True, metavar="[NAME=]OUT.npy", help="Save an output.")
@click.option("--arena", metavar="SIZE|min", help="A cap on all the memory that a call writes.")
@click.option("--budget", metavar="TIME|CYCLES", help="What a call may take, such as 10ms; fail if it takes more.")
@clock_option
@click.option("--advice/--no-advice", default=None, help="Measure the changes that would gain most.")
@click.option("--replace", "replaced", multiple=True, metavar="LAYER=FILE[:FUNCTION]", help="Run your own function.")
@click.option("--partial", is_flag=True, help="Time the layers that can run, and leave out the others.")
@click.option("--max-cycles", callback=parse_cycles, metavar="N", help="Give up on a call after this many cycles.")
@click.option("--no-dma", is_flag=True, help="Have the core move all data.")
@click.option("--check", "checked", is_flag=True, help="Run under the checker.")
@click.option("--tune", is_flag=True, help="Choose fusion, layout, kernels and tiles by measuring.")
@click.option("--results", metavar="FILE", help="With --tune: keep its runs in a .csv or .json file, to resume from.")
@click.option("-j", "--jobs", type=int, metavar="N", help="Processes for --tune or a data set.  [default: one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="Run --tune or a data set on this Dask cluster.")
@click.option(
    "-o", "program", metavar="FILE.elf|FILE.s", help="Write the program that was timed, or an example as .tflite."
)
@click.option("--function", metavar="NAME", help="Have -o FILE.s write a C function of that name, and FILE.h.")
@click.option("--html", metavar="FILE", help="Write the report as one page.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    file: str | None,
    example: str | None,
    machine: str | None,
    settings: dict[str, Value],
    against: tuple[str, ...],
    inputs: tuple[str, ...],
    span: str | None,
    quantizes: bool,
    labels: str | None,
    classes: str | None,
    outputs: tuple[str, ...],
    budget: str | None,
    clock: float | None,
    advice: bool | None,
    replaced: tuple[str, ...],
    no_dma: bool,
    tune: bool,
    program: str | None,
    html: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Compile a TFLite network, run it, and say what it costs and what to change.

    Every layer is compared with what TFLite Micro would give. The default machine is chip-highmem.
    """
    from coralsim import network as networks
    from coralsim.cli import model_files as files
    from coralsim.network.report import Report

    if (file is None) == (example is None):
        raise click.UsageError("name a .tflite file, or try one of ours with --example mobilenet-v2")
    running = _Running(**{name: options.pop(name) for name in _Running.__annotations__})
    if not tune and running.results is not None:
        raise click.UsageError("--results needs --tune")
    if example is not None and program and is_model(program):
        claim_outputs(program)
        write_atomically(program, networks.example(example))
        return
    header, most_cycles = files.header_for(program, options["function"]), _in_cycles(budget, clock)
    claim_outputs(program, header, html, running.results)
    base = Variant(file or "", machine, settings, {})
    variants = {machine or networks.DEFAULT_MACHINE: base}
    if against:
        variants[" ".join(against) + " again" * (against == (*variants,))] = _second(base, against)
    compiled = {}
    for name, variant in variants.items():
        if variant.file:
            note_input(variant.file)
        source = variant.file or networks.example(example or "")
        own = _replacements(replaced) if variant.file == (file or "") else {}
        compiled[name] = networks.compile_model(
            source, variant.machine, variant.settings, dma=not no_dma, replace=own, **options
        )
    first, *others = compiled.values()
    saved = files.placed(outputs, first.outputs, "output")
    is_piped = any(path in STANDARD_OUTPUT for path in (program, html, *saved.values()))
    if as_json and is_piped:
        raise CoralsimError("--json needs standard output to itself; send the rest to files")
    if first.left_out and (saved or program):
        raise CoralsimError("a partial network computes nothing of use, so --output and -o cannot save it")
    claim_outputs(*saved.values())
    data = [files.read_data(each, inputs, quantizes, span, labels, classes) for each in compiled.values()]

    runs = {name: running.run(each, given) for (name, each), given in zip(compiled.items(), data, strict=True)}
    remarks = data[0].remarks | _remarks(first, list(runs.values()))
    if tune:
        untuned = [run.cycles for run in runs.values()]
        compiled = {name: running.tuned(each, each is first) for name, each in compiled.items()}
        runs = {name: running.run(each, given) for (name, each), given in zip(compiled.items(), data, strict=True)}
        is_same = untuned == [run.cycles for run in runs.values()]
        before = " and ".join(f"{cycles:,}" for cycles in untuned)
        remarks["tuned"] = "the default was best" if is_same else f"from {before} cycles"
    first, run = next(zip(compiled.values(), runs.values(), strict=True))
    if advice is None:
        is_quick = run.cycles <= _MOST_ADVISED_CYCLES and len(run.layers) <= _MOST_ADVISED_LAYERS
        advice = bool(html) or (is_quick and not (as_json or others))
        remarks |= {} if advice or is_quick else {"advice": "--advice measures the changes that would gain most"}
    found = first.advice(run, data[0].arrays or None) if advice and run.ok else None
    title = Path(file).name if file else f"The example {example}"
    report = Report(title, first, runs, clock, most_cycles, data[0].classes, found, remarks)
    if html:
        write_atomically(html, report.html())
    if run.ok:
        files.save(first, run, data[0].arrays or None, saved, program, options["function"], header)
    if as_json:
        click.echo(json.dumps(_as_json(report)))
    else:
        for diagnostic in (each for run in runs.values() for each in run.result.diagnostics):
            click.echo(diagnostic, err=True)
        click.echo(report.text(), err=is_piped)
    sys.exit(0 if all(each.ok for each in runs.values()) and report.is_within_budget else EXIT_GUEST_FAILED)


def _in_cycles(budget: str | None, megahertz: float | None) -> int | None:
    if not (time := _TIME.fullmatch(budget or "")):
        try:
            return parse_cycles(None, None, budget)
        except click.BadParameter:
            raise click.UsageError(
                f"--budget {budget} is neither a time, such as 10ms, nor a count of cycles"
            ) from None
    if megahertz is None:
        raise click.UsageError(f"--budget {budget} needs the clock, as in --clock 800")
    return max(1, round(min(float(time[1]), 1e12) * {"s": 1e6, "ms": 1e3}.get(time[2].lower(), 1) * megahertz))


def _second(first: Variant, changes: tuple[str, ...]) -> Variant:
    """Another machine starts from its own settings."""
    alone = varied(first._replace(machine=None, settings=named_plugins()), changes)
    if alone.defines:
        raise CoralsimError("-D is for programs: a network has no macros")
    return alone if alone.machine else varied(first, changes)


def _replacements(texts: tuple[str, ...]) -> dict[int | str, str]:
    if strays := [text for text in texts if not all(text.partition("=")[::2])]:
        raise click.UsageError(f"--replace {strays[0]} is not LAYER=FILE, as in 3=mine.c or MyOperator=mine.c:run")
    return dict(text.partition("=")[::2] for text in texts)


def _remarks(network: "Network", runs: "list[Inference]") -> dict[str, str]:
    remarks = {}
    if len(network.signatures) > 1:
        others = ", ".join(name for name in network.signatures if name != network.signature)
        chosen = network.signature or "none, but the first subgraph"
        remarks["signature"] = printable(f"{chosen}; --signature can choose {others}")
    if any(run.result.status == "limit" for run in runs):
        remarks["limit"] = "if a loop is only long, raise it with --max-cycles"
    return remarks


def _as_json(report: "Report") -> dict[str, Any]:
    first, *others = (
        run.to_json() | ({"milliseconds": run.cycles / report.megahertz / 1000} if report.megahertz else {})
        for run in report.runs.values()
    )
    asked = {
        "least_arena": report.network.least_arena,
        "against": others[0] if others else None,
        "within_budget": report.budget and report.is_within_budget,
        "advice": None if report.advice is None else [asdict(each) for each in report.advice],
    }
    return first | {key: value for key, value in asked.items() if value is not None}
