"""`coralsim model`."""

import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralsim.cli import EXIT_GUEST_FAILED
from coralsim.cli.data_files import read_array
from coralsim.cli.options import clock_option, machine_options
from coralsim.cli.session import parse_cycles
from coralsim.config import Value
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT, claim_outputs, note_input, write_atomically
from coralsim.text import printable

if TYPE_CHECKING:
    from coralsim.network import End, Inference, Network

_ASSEMBLY_SUFFIXES = (".s", ".S")


@click.command("model")
@click.argument("file", required=False, metavar="FILE.tflite")
@click.option("--example", metavar="NAME", help="In place of a file, a network with seeded weights, such as resnet.")
@machine_options
@click.option("--against", metavar="NAME|FILE.toml", help="Set a second machine beside the first.")
@click.option("--signature", metavar="NAME", help="Which of the model's signatures to run.")
@click.option(
    "--input",
    "inputs",
    multiple=True,
    metavar="[NAME=]IN.npy",
    help="One for each input. With one more leading axis, a stream of calls.  [default: random]",
)
@click.option("--output", "outputs", multiple=True, metavar="[NAME=]OUT.npy", help="Save an output.")
@click.option("--arena", metavar="SIZE|min", help="A cap on all the memory that a call writes.")
@click.option("--partial", is_flag=True, help="Time the layers that can run, and leave out the others.")
@click.option("--max-cycles", callback=parse_cycles, metavar="N", help="Give up on a call after this many cycles.")
@click.option("--no-dma", is_flag=True, help="Have the core move all data.")
@click.option("--check", "checked", is_flag=True, help="Run under the checker.")
@click.option("--tune", is_flag=True, help="Choose each layer's kernel and tiles by measuring.")
@click.option("--results", metavar="FILE", help="With --tune: keep its runs in a .csv or .json file, to resume from.")
@click.option("-j", "--jobs", type=int, metavar="N", help="With --tune: processes here.  [default: one a core]")
@click.option("--scheduler", metavar="ADDRESS", help="With --tune: run on this Dask cluster.")
@click.option("-o", "program", metavar="FILE.elf|FILE.s", help="Write the program that was timed.")
@click.option("--function", metavar="NAME", help="Have -o FILE.s write a C function of that name, and FILE.h.")
@clock_option
@click.option("--html", metavar="FILE", help="Write the report as a page, with a chart.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    file: str | None,
    example: str | None,
    machine: str | None,
    settings: dict[str, Value],
    against: str | None,
    signature: str | None,
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    arena: str | None,
    partial: bool,
    max_cycles: int | None,
    no_dma: bool,
    checked: bool,
    tune: bool,
    program: str | None,
    function: str | None,
    clock: float | None,
    html: str | None,
    as_json: bool,
    **search: Any,
) -> None:
    """Compile a TFLite network, run it, and count its cycles by layer.

    Every layer is compared with what TFLite Micro would give. The default machine is chip-highmem, and --set applies
    to --machine alone.
    """
    from coralsim import network as networks
    from coralsim.network.report import Report

    if (file is None) == (example is None):
        raise click.UsageError("name a .tflite file, or try one of ours with --example mobilenet-v2")
    if not tune and any(value is not None for value in search.values()):
        raise click.UsageError("--results, --jobs and --scheduler need --tune")
    header = _header_for(program, function)
    claim_outputs(program, header, html, search["results"])
    if file is not None:
        note_input(file)
    source = networks.example(example or "") if file is None else file
    options: dict[str, Any] = {"arena": arena, "function": function, "signature": signature, "partial": partial}
    first = networks.compile_model(source, machine, settings, dma=not no_dma, **options)
    compiled = {machine or first.config.preset: first}
    if against is not None:
        other = networks.compile_model(source, against, dma=not no_dma, **options)
        compiled[against + " again" * (against in compiled)] = other
    saved, given = _placed(outputs, first.outputs, "output"), _placed(inputs, first.inputs, "input")
    is_piped = any(path in STANDARD_OUTPUT for path in (program, html, *saved.values()))
    if as_json and is_piped:
        raise CoralsimError("--json needs standard output to itself; send the rest to files")
    if first.left_out and (saved or program):
        raise CoralsimError("a partial network computes nothing of use, so --output and -o cannot save it")
    claim_outputs(*saved.values())
    arrays = [read_array(given[index]) for index in sorted(given)] or None

    runs = {name: _run(each, arrays, checked, max_cycles) for name, each in compiled.items()}
    remarks = {} if arrays else {"input": "seeded and random; give your own with --input"}
    if len(first.signatures) > 1:
        others = ", ".join(name for name in first.signatures if name != first.signature)
        remarks["signature"] = printable(
            f"{first.signature or 'none, but the first subgraph'}; --signature can choose {others}"
        )
    if any(run.result.status == "limit" for run in runs.values()):
        remarks["limit"] = "if a loop is only long, raise it with --max-cycles"
    if tune:
        untuned = [run.cycles for run in runs.values()]
        compiled = {name: _tuned(each, each is first, **search) for name, each in compiled.items()}
        runs = {name: _run(each, arrays, checked, max_cycles) for name, each in compiled.items()}
        remarks["tuned"] = f"from {' and '.join(f'{cycles:,}' for cycles in untuned)} cycles"
    first, run = next(zip(compiled.values(), runs.values(), strict=True))
    report = Report(Path(file).name if file else f"The example {example}", runs, first.outputs, clock, remarks)
    if html:
        write_atomically(html, report.html())
    if run.ok:
        _save(first, run, arrays, saved, program, function, header)
    if as_json:
        click.echo(json.dumps(_as_json(list(runs.values()), clock)))
    else:
        for diagnostic in (each for run in runs.values() for each in run.result.diagnostics):
            click.echo(diagnostic, err=True)
        click.echo(report.text(), err=is_piped)
    sys.exit(0 if all(each.ok for each in runs.values()) else EXIT_GUEST_FAILED)


def _header_for(program: str | None, function: str | None) -> str | None:
    from coralsim.network.header import require_function_name, require_ours_or_absent

    if program and program not in STANDARD_OUTPUT and Path(program).suffix not in (*_ASSEMBLY_SUFFIXES, ".elf"):
        raise CoralsimError(f"cannot tell the format of {program}: end its name in .elf or .s")
    if function is None:
        return None
    require_function_name(function)
    if not program or Path(program).suffix not in _ASSEMBLY_SUFFIXES:
        raise CoralsimError("--function needs -o FILE.s, beside which it writes FILE.h")
    require_ours_or_absent(header := Path(program).with_suffix(".h"))
    return str(header)


def _placed(texts: Sequence[str], ends: "Sequence[End]", kind: str) -> dict[int, str]:
    """The file for each end's place. Those without a name take the places that are left, in order."""
    from coralsim.network.ends import place_of

    if len(texts) > len(ends):
        raise CoralsimError(f"the model has {len(ends)} {kind}(s), and --{kind} is given {len(texts)} times")
    named, unnamed = {}, []
    for text in texts:
        known = [name for end in ends for name in (end.name, end.symbol) if text.startswith(f"{name}=")]
        name = max(known, key=len, default=text.partition("=")[0])
        # A file's own name may hold a `=`.
        if not known and (name == text or Path(text).exists() or Path(name).is_absolute() or name.startswith(".")):
            unnamed.append(text)
        elif (place := place_of(name, ends, kind)) in named:
            raise CoralsimError(f"the {kind} {name!r} is given twice")
        else:
            named[place] = text[len(name) + 1 :]
    return named | dict(zip((each for each in range(len(ends)) if each not in named), unnamed, strict=False))


def _run(network: "Network", arrays: Any, checked: bool, max_cycles: int | None) -> "Inference":
    from coralsim.cli.grid import ProgressLine
    from coralsim.tuning import Progress

    line = ProgressLine()
    try:
        return network.run(arrays, check=checked, max_cycles=max_cycles, progress=lambda *at: line.show(Progress(*at)))
    finally:
        line.clear()


def _tuned(network: "Network", keeps: bool, results: str | None, jobs: int | None, scheduler: str | None) -> "Network":
    from coralsim.cli.grid import with_progress
    from coralsim.tuning import Runner

    with with_progress(Runner(output=results if keeps else None, jobs=jobs, scheduler=scheduler)) as (runner, _):
        return network.tuned(runner)


def _save(
    network: "Network",
    run: "Inference",
    arrays: Any,
    outputs: dict[int, str],
    program: str | None,
    function: str | None,
    header: str | None,
) -> None:
    import numpy

    if program and function and header:
        for path, text in zip((program, header), network.function(function), strict=True):
            write_atomically(path, text)
    elif program:
        write_atomically(program, network.elf(arrays) if program.endswith(".elf") else network.assembly(arrays))
    for place, path in outputs.items():
        numpy.save(stream := io.BytesIO(), run.outputs[place])
        write_atomically(path, stream.getvalue())


def _as_json(runs: "list[Inference]", megahertz: float | None) -> dict[str, Any]:
    first, *others = (
        run.to_json() | ({"milliseconds": run.cycles / megahertz / 1000} if megahertz else {}) for run in runs
    )
    return first | {"against": others[0]} if others else first
