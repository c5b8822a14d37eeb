"""One program over a grid of settings and -D values.

Each distinct program is built here, where its sources are, before the first point runs. So workers need no files, and
an edit during the sweep cannot reach some points and miss others.
"""

import itertools
import math
import os
import tempfile
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from coralsim.check import check as attach_checker
from coralsim.config import Config, Setting, load_config
from coralsim.config.config import with_plugins
from coralsim.config.settings import find_setting
from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.hardware.plugin import Source as PluginSource
from coralsim.machine import DEFAULT_MAX_CYCLES, Machine
from coralsim.machine.arrays import bytes_of
from coralsim.machine.loader import made_for
from coralsim.program import ELF_MAGIC, Program, parse_elf, read_program_file
from coralsim.tuning.folders import Folder, read_folder, write_folder
from coralsim.tuning.identity import digest, image_digest, machine_identity
from coralsim.tuning.journal import journal_path
from coralsim.tuning.results import LONGEST_TEXT, Parameters, Point, Results, mac_utilisation, measured, spell
from coralsim.tuning.runner import Runner, open_grid
from coralsim.tuning.workers import Crash

MOST_POINTS = 100_000
UNSET = "unset"

# The settings that a build can depend on. Points that differ only in others share one.
_MEMORY_MAP = ("itcm.", "dtcm.", "extmem.", "ddr.", "dma_core.")

Axes = dict[str, list[int | bool | float | str]]


class _Variant(NamedTuple):
    defines: tuple[tuple[str, Any], ...]
    settings: tuple[tuple[str, Any], ...]


class _Build(NamedTuple):
    program: Program
    digest: str
    warnings: tuple[str, ...]


class _Job(NamedTuple):
    parameters: Parameters
    program: Program


class _Base(NamedTuple):
    """The machine under a point's settings. With no `config`, a program may pick its preset."""

    config: Config | None
    plugins: Mapping[str, Any]

    def resolve(self, settings: Mapping[str, object]) -> Config:
        return load_config(self.config, {**settings, **self.plugins})

    def machine(self, settings: Mapping[str, object], **options: Any) -> Machine:
        return Machine(self.config, {**settings, **self.plugins}, **options)


@dataclass(frozen=True)
class _Builder:
    source: Path
    include_dirs: tuple[str, ...]
    base: _Base
    loads: Mapping[str, bytes]

    def __call__(self, variant: _Variant) -> _Build | str:
        """The program, or why it cannot be built and given its data."""
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", CoralsimWarning)
            try:
                machine = self.base.machine(dict(variant.settings))
                program = machine.load(self.source, defines=dict(variant.defines), include_dirs=self.include_dirs)
                _write_loads(machine, self.loads)
            except CoralsimError as error:
                return str(error)[:LONGEST_TEXT]
        # The host finds these by name, so where they are matters as much as what is loaded.
        named = [*map(machine.address_of, self.loads), *map(program.find_symbol, ("tohost", "_ret"))]
        texts = tuple(str(each.message) for each in caught if each.category is CoralsimWarning)
        return _Build(program, digest(image_digest(program), repr(named)), texts)


@dataclass(frozen=True)
class _Simulator:
    base: _Base
    loads: Mapping[str, bytes]
    stdin: bytes
    folder: Folder | None = field(repr=False)
    max_cycles: int
    checked: bool

    def __call__(self, job: _Job) -> Point:
        with ExitStack() as stack:
            files = None
            if self.folder is not None:
                files = stack.enter_context(tempfile.TemporaryDirectory(prefix="coralsim-"))
                write_folder(Path(files), self.folder)
            machine = self.base.machine(_settings_of(job.parameters), files=files, stdin=self.stdin)
            machine.load(job.program)
            _write_loads(machine, self.loads)
            if self.checked:
                attach_checker(machine)
            result = machine.run(self.max_cycles)
            return measured(job.parameters, result, mac_utilisation(machine))


def sweep(
    program: str | os.PathLike[str],
    *,
    settings: Mapping[str, object] | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    machine: str | os.PathLike[str] | Config | None = None,
    plugins: Collection[PluginSource] = (),
    loads: Mapping[str, Any] | None = None,
    stdin: bytes = b"",
    files: str | os.PathLike[str] | None = None,
    max_cycles: int = DEFAULT_MAX_CYCLES,
    check: bool = False,
    runner: Runner | None = None,
) -> Results:
    """Run the file `program` for every combination of `settings` and `defines`, each a value or a list of values.

    A macro whose value is "unset" is not defined. `loads` has an array or bytes for each place. Each point gets
    its own copy of the folder `files`.
    """
    source = Path(program)
    loaded = with_plugins({}, plugins)
    content = read_program_file(source)
    is_built = content.startswith(ELF_MAGIC)
    if machine is None and is_built:
        machine = made_for(parse_elf(content, str(source)), loaded)
    base = _Base(None if machine is None else load_config(machine, loaded), loaded)
    axes = axes_of(settings or {}, defines or {}, base.resolve({}).table)
    if is_built and defines:
        raise CoralsimError(f"-D cannot change {source}, which is built already; sweep its source")
    data = {where: bytes_of(content) for where, content in (loads or {}).items()}
    output = Path(runner.output) if runner and runner.output else None
    folder = None if files is None else read_folder(Path(files), [output, journal_path(output)] if output else [])
    setup = {
        "command": "sweep",
        "machine": machine_identity(base.resolve({})),
        "data": [[where, digest(content)] for where, content in data.items()],
        "stdin": digest(stdin),
        "files": None if folder is None else digest(*(part or b"" for entry in folder.items() for part in entry)),
        "max_cycles": max_cycles,
        "check": check,
    }
    places = places_of(axes)
    plans = [_plan(parameters, base) for parameters in places]

    with open_grid(runner) as grid:
        builder = _Builder(source, tuple(map(str, include_dirs)), base, data)
        builds = grid.prepare(builder, list(dict.fromkeys(plan for plan in plans if isinstance(plan, _Variant))))
        outcomes = [builds[plan] if isinstance(plan, _Variant) else plan for plan in plans]
        built = {variant: build for variant, build in builds.items() if isinstance(build, _Build)}
        if not built:
            raise CoralsimError(_unbuilt(places[0], outcomes[0]).message)
        _warn_about(built, axes)

        points = list(zip(places, outcomes, strict=True))
        grid.begin(
            setup, len(places), ((place, each.digest if isinstance(each, _Build) else "") for place, each in points)
        )
        jobs = []
        for place, outcome in points:
            if isinstance(outcome, _Build):
                jobs.append(_Job(place, outcome.program))
            else:
                grid.settle(_unbuilt(place, outcome))
        grid.run(_Simulator(base, data, stdin, folder, max_cycles, check), jobs)
        return grid.finish(grid.point_at(place) for place in places)


def axes_of(settings: Mapping[str, object], defines: Mapping[str, object], table: Mapping[str, Setting]) -> Axes:
    axes: Axes = {}
    for name, given in defines.items():
        if not name.isidentifier():
            raise CoralsimError(f"{name!r} cannot be the name of a macro")
        axes[name] = [str(int(value) if isinstance(value, bool) else value) for value in listed_values(name, given)]
    for key, given in settings.items():
        setting = find_setting(key, table)
        axes[setting.key] = [_normal_value(setting, value) for value in listed_values(key, given)]
    return {name: list(dict.fromkeys(values)) for name, values in axes.items()}


def places_of(axes: Axes) -> list[Parameters]:
    if (count := math.prod(map(len, axes.values()))) > MOST_POINTS:
        raise CoralsimError(f"the grid has {count:,} points, and the limit is {MOST_POINTS:,}; sweep fewer values")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def listed_values(name: str, given: object) -> list[object]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    values = list(itertools.islice(given, MOST_POINTS + 1)) if several else [given]  # type: ignore[call-overload]
    if not values:
        raise CoralsimError(f"{name} has no values to sweep")
    return values


def _normal_value(setting: Setting, given: object) -> int | bool | float | str:
    """A value that the setting refuses stays as text, and fails only its own points."""
    try:
        return setting.validate(given)
    except CoralsimError:
        return spell(given)


def _is_setting(name: str) -> bool:
    """Every key has a dot, and no macro's name has."""
    return "." in name


def _settings_of(parameters: Parameters) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if _is_setting(name)}


def _plan(parameters: Parameters, base: _Base) -> _Variant | str:
    """What to build for a point, or what is wrong with its settings."""
    settings = _settings_of(parameters)
    try:
        config = base.resolve(settings)
    except CoralsimError as error:
        return str(error)
    in_header = config.additions.settings if config.additions else {}
    return _Variant(
        tuple((name, value) for name, value in parameters.items() if name not in settings and value != UNSET),
        tuple((key, value) for key, value in settings.items() if key.startswith(_MEMORY_MAP) or key in in_header),
    )


def _write_loads(machine: Machine, loads: Mapping[str, bytes]) -> None:
    for where, content in loads.items():
        try:
            machine.write(where, content)
        except CoralsimError as error:
            raise CoralsimError(f"--load {where}: {error}") from None


def _unbuilt(parameters: Parameters, outcome: _Build | Crash | str) -> Point:
    if isinstance(outcome, Crash):
        return Point(parameters, "crashed", message=outcome.message)
    return Point(parameters, "error", message=str(outcome))


def _warn_about(built: Mapping[_Variant, _Build], axes: Axes) -> None:
    texts = [text for build in built.values() for text in build.warnings]
    for name in (name for name, values in axes.items() if len(values) > 1 and not _is_setting(name)):
        # Variants that differ in this macro alone.
        groups: dict[_Variant, list[str]] = {}
        for variant, build in built.items():
            others = variant._replace(defines=tuple(pair for pair in variant.defines if pair[0] != name))
            groups.setdefault(others, []).append(build.digest)
        if all(len(group) == len(axes[name]) and len(set(group)) == 1 for group in groups.values()):
            texts.append(
                f"-D {name} changes nothing: is it misspelt, or set again in the source? "
                f"For a macro that is only tested with ifdef, sweep {name}={UNSET},1"
            )
    for text in dict.fromkeys(texts):
        warnings.warn(text, CoralsimWarning, stacklevel=3)
