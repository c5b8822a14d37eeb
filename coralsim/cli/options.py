"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from coralsim.config import PRESETS, parse_assignments

Function = TypeVar("Function", bound=Callable[..., Any])


def _parse_defines(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, str]:
    defines = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not name.isidentifier():
            raise click.BadParameter(f"{text!r} is not NAME or NAME=VALUE")
        defines[name] = value if equals else "1"
    return defines


def stacked(*options: Callable[[Function], Function]) -> Callable[[Function], Function]:
    """One decorator for several options, which the help lists in this order."""

    def add(command: Function) -> Function:
        for option in reversed(options):
            command = option(command)
        return command

    return add


include_option = click.option(
    "-I", "include_dirs", multiple=True, metavar="DIR", help="Look for included files here too."
)
machine_option = click.option("--machine", metavar="NAME|FILE.toml", help=f"{', '.join(PRESETS)}, or a machine file.")


def source_options(function: Function) -> Function:
    """Add -D and -I, as `defines: dict[str, str]` and `include_dirs: tuple[str, ...]`."""
    defines = click.option(
        "-D", "defines", multiple=True, metavar="NAME[=VALUE]", callback=_parse_defines, help="Define a macro."
    )
    return stacked(defines, include_option)(function)


def machine_options(function: Function) -> Function:
    """Add --machine and --set, as `machine: str | None` and `settings: dict[str, Value]`, for `load_config`."""
    settings = click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        callback=lambda _context, _parameter, texts: parse_assignments(texts),
        help="Change a setting; `coralsim settings` lists them.",
    )
    return stacked(machine_option, settings)(function)
