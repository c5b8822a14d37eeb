"""`coralsim model`."""

import io
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralsim.cli import EXIT_GUEST_FAILED
from coralsim.cli.data_files import read_array
from coralsim.cli.options import clock_option, machine_options
from coralsim.config import Value
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT, claim_outputs, note_input, write_atomically

if TYPE_CHECKING:
    from coralsim.network import Inference, Network

_ASSEMBLY_SUFFIXES = (".s", ".S")


@click.command("model")
@click.argument("file", required=False, metavar="FILE.tflite")
@click.option("--example", metavar="NAME", help="In place of a file, a network with seeded weights, such as resnet.")
@machine_options
@click.option("--against", metavar="NAME|FILE.toml", help="Set a second machine beside the first.")
@click.option("--input", "inputs", multiple=True, metavar="IN.npy", help="One for each input.  [default: random]")
@click.option("--output", "outputs", multiple=True, metavar="OUT.npy", help="Save an output; one for each, in order.")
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
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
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
    """Compile an int8 TFLite network, run it, and count its cycles by layer.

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
    if as_json and any(path in STANDARD_OUTPUT for path in (program, html, *outputs)):
        raise CoralsimError("--json needs standard output to itself; send the rest to files")
    claim_outputs(program, header, html, search["results"], *outputs)
    if file is not None:
        note_input(file)
    source = networks.example(example or "") if file is None else file
    first = networks.compile_model(source, machine, settings, dma=not no_dma)
    compiled = {machine or first.config.preset: first}
    if against is not None:
        compiled[against + " again" * (against in compiled)] = networks.compile_model(source, against, dma=not no_dma)
    if len(outputs) > len(first.outputs):
        raise CoralsimError(f"the model has {len(first.outputs)} output(s), and --output is given {len(outputs)} times")
    arrays = [read_array(path) for path in inputs] or None

    runs = {name: _run(each, arrays, checked) for name, each in compiled.items()}
    remarks = {} if arrays else {"input": "seeded and random; give your own with --input"}
    if tune:
        untuned = [run.cycles for run in runs.values()]
        compiled = {name: _tuned(each, each is first, **search) for name, each in compiled.items()}
        runs = {name: _run(each, arrays, checked) for name, each in compiled.items()}
        remarks["tuned"] = f"from {' and '.join(f'{cycles:,}' for cycles in untuned)} cycles"
    first, run = next(zip(compiled.values(), runs.values(), strict=True))
    report = Report(Path(file).name if file else f"The example {example}", runs, first.outputs, clock, remarks)
    if html:
        write_atomically(html, report.html())
    if run.ok:
        _save(first, run, arrays, outputs, program, function, header)
    if as_json:
        click.echo(json.dumps(_as_json(list(runs.values()), clock)))
    else:
        for diagnostic in (each for run in runs.values() for each in run.result.diagnostics):
            click.echo(diagnostic, err=True)
        click.echo(report.text(), err=any(path in STANDARD_OUTPUT for path in (program, html, *outputs)))
    sys.exit(0 if all(each.ok for each in runs.values()) else EXIT_GUEST_FAILED)


def _header_for(program: str | None, function: str | None) -> str | None:
    from coralsim.network.header import require_function_name

    if program and program not in STANDARD_OUTPUT and Path(program).suffix not in (*_ASSEMBLY_SUFFIXES, ".elf"):
        raise CoralsimError(f"cannot tell the format of {program}: end its name in .elf or .s")
    if function is None:
        return None
    require_function_name(function)
    if not program or Path(program).suffix not in _ASSEMBLY_SUFFIXES:
        raise CoralsimError("--function needs -o FILE.s, beside which it writes FILE.h")
    return str(Path(program).with_suffix(".h"))


def _run(network: "Network", arrays: Any, checked: bool) -> "Inference":
    from coralsim.cli.grid import ProgressLine
    from coralsim.tuning import Progress

    line = ProgressLine()
    try:
        return network.run(arrays, check=checked, progress=lambda *counts: line.show(Progress("layer", *counts)))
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
    outputs: tuple[str, ...],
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
    for path, array in zip(outputs, run.outputs, strict=False):
        numpy.save(stream := io.BytesIO(), array)
        write_atomically(path, stream.getvalue())


def _as_json(runs: "list[Inference]", megahertz: float | None) -> dict[str, Any]:
    first, *others = (
        run.to_json() | ({"milliseconds": run.cycles / megahertz / 1000} if megahertz else {}) for run in runs
    )
    return first | {"against": others[0]} if others else first
