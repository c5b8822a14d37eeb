"""Options that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from coralsim.config import PRESETS, parse_assignments
from coralsim.config.config import settings_table, with_plugins

Function = TypeVar("Function", bound=Callable[..., Any])

_CLOCK = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmg])(?:hz)?)?\s*", re.IGNORECASE)
_MEGAHERTZ = {"k": 1e-3, "m": 1.0, "g": 1e3}
_FASTEST_MEGAHERTZ = 100_000


def _parse_clock(_context: click.Context, _parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    found = _CLOCK.fullmatch(text)
    megahertz = float(found[1]) * _MEGAHERTZ[(found[2] or "m").lower()] if found else 0
    if not 0 < megahertz <= _FASTEST_MEGAHERTZ:
        raise click.BadParameter(f"{text!r} is not a clock in MHz, such as 800 or 1.2GHz")
    return megahertz


clock_option = click.option("--clock", callback=_parse_clock, metavar="MHZ", help="Give the time at this clock too.")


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


def _load_plugins(context: click.Context, _parameter: click.Parameter, files: tuple[str, ...]) -> None:
    context.meta[__name__] = with_plugins({}, () if context.resilient_parsing else files)


def named_plugins() -> dict[str, Any]:
    """What --plugin has loaded, as settings."""
    return dict(click.get_current_context().meta.get(__name__, {}))


# It is read first, as a plug-in may add a setting that --set changes.
plugin_option = click.option(
    "--plugin",
    multiple=True,
    metavar="FILE.py",
    is_eager=True,
    expose_value=False,
    callback=_load_plugins,
    help="Add the instructions, devices and kernels that this Python file declares.",
)


def _parse_settings(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, Any]:
    return parse_assignments(texts, settings_table(named_plugins())) | named_plugins()


def source_options(function: Function) -> Function:
    """Add -D and -I, as `defines: dict[str, str]` and `include_dirs: tuple[str, ...]`."""
    defines = click.option(
        "-D", "defines", multiple=True, metavar="NAME[=VALUE]", callback=_parse_defines, help="Define a macro."
    )
    return stacked(defines, include_option)(function)


def machine_options(function: Function) -> Function:
    """Add --machine and --set, as `machine: str | None` and `settings: dict[str, Value]`, for `load_config`.

    The plug-ins of --plugin are among those settings.
    """
    settings = click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_parse_settings,
        help="Change a setting; `coralsim settings` lists them.",
    )
    return stacked(machine_option, settings, plugin_option)(function)
