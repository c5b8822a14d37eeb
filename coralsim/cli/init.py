"""`coralsim init`."""

import importlib.util
import os
import re
import shlex
from pathlib import Path

import click

from coralsim.config import PRESETS, Config
from coralsim.config.presets import DEFAULT_PRESET
from coralsim.errors import CoralsimError
from coralsim.resources import ASSEMBLY_EXAMPLES, FIRMWARE
from coralsim.toolchain import find_compiler

_STARTER = FIRMWARE / "starter"
_TEST = "test_shell.py"
_COPY_MACRO = re.compile(r" *\.macro copy .*?\.endm\n", re.DOTALL)


@click.command("init")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
@click.option("--assembly", is_flag=True, help="Write the kernel and the shell in assembly, which needs no compiler.")
@click.option("--examples", is_flag=True, help="Also copy coralsim's examples to DIR/examples.")
@click.option(
    "--machine",
    type=click.Choice(list(PRESETS), case_sensitive=False),
    default=DEFAULT_PRESET,
    help="Write them for it.",
)
def command(folder: Path, assembly: bool, examples: bool, machine: str) -> None:
    """Start a kernel, a shell and their property tests in DIR. No file is overwritten."""
    shell = "shell.s" if assembly else "shell.c"
    files = _contents(_STARTER / ("assembly" if assembly else "c"), folder)
    files[folder / _TEST] = (_STARTER / _TEST).read_bytes().replace(b"shell.c", shell.encode())
    run = f"coralsim run {shell}"
    if machine != DEFAULT_PRESET:
        run += f" --machine {machine}"
        for path in (folder / shell, folder / _TEST):
            text = files[path].decode().replace(f"coralsim run {shell}", run)
            files[path] = _adapted(text, Config(machine)).encode()
    if examples:
        files |= _contents(FIRMWARE / "examples", folder / "examples") | _contents(
            ASSEMBLY_EXAMPLES, folder / "examples"
        )
    _create(files)

    click.echo("".join(f"wrote {path}\n" for path in files))
    for need in _missing(needs_compiler=not assembly):
        click.echo(f"{need}\n")
    click.echo("Next:")
    if not folder.samefile("."):
        click.echo(f"  cd {shlex.quote(str(folder))}")
    click.echo(f"  {run}\n  python -m pytest")


def _adapted(text: str, config: Config) -> str:
    """A shell or its tests, for another preset than the default."""
    text = re.sub(r"(Guest\(SOURCE, .*)\)", rf'\1, machine="{config.preset}")', text)
    if config.dma_outruns_core:
        return text
    copy = (_STARTER / "copy_on_the_chip.s").read_text()
    # The chip's DMA has no bursts, so the budget of cycles is larger.
    return _COPY_MACRO.sub(lambda _: copy, text).replace("16_000", "45_000")


def _contents(source: Path, target: Path) -> dict[Path, bytes]:
    return {target / file.name: file.read_bytes() for file in sorted(source.iterdir()) if file.is_file()}


def _create(files: dict[Path, bytes]) -> None:
    if existing := [str(path) for path in files if os.path.lexists(path)]:
        raise CoralsimError(f"wrote nothing, as that would overwrite {', '.join(existing)}; name another folder")
    for parent in sorted({path.parent for path in files}):
        if os.path.lexists(parent) and not parent.is_dir():
            raise CoralsimError(f"{parent} is not a folder; name one that is, or a new one")
        parent.mkdir(parents=True, exist_ok=True)
    for path, content in files.items():
        with path.open("xb") as stream:
            stream.write(content)


def _missing(needs_compiler: bool) -> list[str]:
    needs = []
    if not all(map(importlib.util.find_spec, ("pytest", "hypothesis"))):
        needs.append("The tests need coralsim's testing extra: pip install pytest hypothesis")
    if needs_compiler:
        try:
            find_compiler()
        except CoralsimError as error:
            needs.append(f"{error}\n`coralsim init --assembly` starts the same project in assembly.")
    return needs
