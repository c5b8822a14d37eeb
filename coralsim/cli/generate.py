"""`coralsim generate`."""

import json
import sys
from typing import TYPE_CHECKING, Any

import click

from coralsim.cli import EXIT_GUEST_FAILED, EXIT_INTERRUPTED
from coralsim.cli.options import clock_option, machine_options
from coralsim.config import Value
from coralsim.errors import CoralsimError
from coralsim.files import STANDARD_OUTPUT, atomic_writer, claim_outputs, write_atomically
from coralsim.text import printable

if TYPE_CHECKING:
    from coralsim.language import Generation, LanguageModel

_EXAMPLE_PROMPT = "Hello"
# The joiners are part of emoji and of some scripts.
_HARMLESS = "\n\t\u200c\u200d"


@click.command("generate", short_help="Generate text with a language model on the simulated chip.")
@click.argument("source", required=False, metavar="MODEL")
@click.option("--prompt", metavar="TEXT", help="What to ask.")
@click.option("--raw", is_flag=True, help="Leave out the model's chat template, and continue the text.")
@click.option(
    "--tokens", type=click.IntRange(1), default=64, show_default=True, metavar="N", help="Generate at most N."
)
@click.option("--weights", type=click.Choice(["int8", "int4"]), default="int8", show_default=True)
@click.option(
    "--example",
    is_flag=False,
    flag_value="tiny",
    metavar="[tiny|gemma-3-270m]",
    help="In place of MODEL, that shape with seeded weights.",
)
@machine_options
@click.option("--no-dma", is_flag=True, help="Have the core move all data.")
@click.option("--check", "checked", is_flag=True, help="Run under the checker.")
@click.option("--logits", metavar="FILE.npy", help="Save the scores of the whole vocabulary for each new token.")
@click.option("-o", "program", metavar="FILE.elf", help="Write the program that was timed.")
@clock_option
@click.option("--html", metavar="FILE", help="Write the report as one page.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(
    source: str | None,
    prompt: str | None,
    raw: bool,
    tokens: int,
    weights: Any,
    example: str | None,
    machine: str | None,
    settings: dict[str, Value],
    no_dma: bool,
    checked: bool,
    logits: str | None,
    program: str | None,
    clock: float | None,
    html: str | None,
    as_json: bool,
) -> None:
    """Generate text with a language model on the simulated chip, and count its cycles.

    MODEL is a name on Hugging Face, or a folder. Decoding is greedy, and the default machine is chip-highmem.
    """
    if (source is None) == (example is None):
        raise click.UsageError("name a model, such as HuggingFaceTB/SmolLM2-135M-Instruct, or try --example tiny")
    if prompt is None and example is None:
        raise click.UsageError("say what to ask with --prompt TEXT")
    if any(path in STANDARD_OUTPUT for path in (logits, program, html)):
        raise CoralsimError("the text needs standard output to itself; send the rest to files")
    if program and not program.lower().endswith(".elf"):
        raise CoralsimError(f"-o writes an ELF file: end the name {program} in .elf")
    claim_outputs(program, logits, html)

    import numpy

    from coralsim import language
    from coralsim.language.report import report_html, report_text

    checkpoint = language.example(example or "") if source is None else source
    model = language.load_model(checkpoint, machine, settings, weights=weights, dma=not no_dma)
    run = _generate(model, _EXAMPLE_PROMPT if prompt is None else prompt, tokens, as_json, raw=raw, check=checked)
    if as_json:
        later = run.token_cycles
        rate = {"tokens_per_second": len(later) * clock * 1e6 / sum(later)} if clock and later else {}
        click.echo(json.dumps(run.to_json() | rate))
    else:
        click.echo("\n" * bool(run.text))
        for diagnostic in run.result.diagnostics:
            click.echo(diagnostic, err=True)
        click.echo(report_text(model, run, clock))
    if html:
        write_atomically(html, report_html(model, run, clock))
    if logits and run.tokens:
        with atomic_writer(logits) as stream:
            numpy.save(stream, run.logits)
    if program and run.ok:
        write_atomically(program, run.elf())
    sys.exit(EXIT_INTERRUPTED if run.ending == "interrupted" else 0 if run.ok else EXIT_GUEST_FAILED)


def _generate(model: "LanguageModel", prompt: str, tokens: int, is_quiet: bool, **options: bool) -> "Generation":
    from coralsim.cli.grid import ProgressLine
    from coralsim.language import Interrupted
    from coralsim.tuning import Progress

    line, has_begun = ProgressLine(), False

    def show(text: str) -> None:
        nonlocal has_begun
        if not has_begun:
            line.clear()
        has_begun = True
        if not is_quiet:
            click.echo(printable(text, _HARMLESS), nl=False)

    def progress(done: int, total: int) -> None:
        line.show(Progress("prompt", 100 * done // total, 100))

    try:
        return model.generate(
            prompt, tokens, on_text=show, progress=progress if sys.stderr.isatty() else None, **options
        )
    except Interrupted as stop:
        return stop.generation
    finally:
        show("")
