"""From what a user names to a program, and whether that fits a machine."""

import dataclasses
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from coralsim.config import PRESETS, Config
from coralsim.config.config import parse_machine_file
from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.isa.table import find_row
from coralsim.memory.memory import Memory
from coralsim.program import ELF_MAGIC, Program, Section, Segment, parse_elf, read_program_file
from coralsim.program.suffixes import is_c, is_cxx, is_source

Paths = Sequence[str | os.PathLike[str]]
Source = str | os.PathLike[str] | bytes | Program | Paths
Defines = Mapping[str, object]
Folders = Paths

MAP_KEYS = ("itcm.size", "dtcm.base", "dtcm.size")
_ELF_SUFFIXES = (".elf", ".o", ".out")
_FLAT_SUFFIXES = (".bin", ".img", ".raw")
# The start of a function's body, outside any comment or string, which no assembly has.
_C_FUNCTION = re.compile(r"""(?:^|\*/)[^#/"\n]*\)\s*\{""", re.MULTILINE)
# Sections that only a linker writes to, though it may mark them writable.
_CONSTANTS = re.compile(r"\.(text|s?rodata|data\.rel\.ro|got|(preinit|init|fini)[._]array|[cd]tors|eh_frame)\b")
_C_TEXT_NAME = "<source>"
_FLAGS_OFFSET = 36
_FLOAT_ABI_BITS = 6


class HardFloatProgram(Program):
    """Built for the ilp32f ABI: its functions take floats in the f registers."""


def read_program(
    source: Source, config: Config, defines: Defines, include_dirs: Folders, may_switch: bool = False
) -> Program:
    """A file is ELF by its content, a flat image, C or C++ by its suffix, and otherwise assembly."""
    if isinstance(source, Program):
        return source
    if isinstance(source, bytes):
        return program_of_elf(source, "<elf>")
    if isinstance(source, str) and is_source_text(source):
        if _C_FUNCTION.search(source):
            return _compile_text(source, config, defines, include_dirs, may_switch)
        return _assemble(source, config, defines, include_dirs)
    if not isinstance(source, str | os.PathLike):
        return _compile_files(source, config, defines, include_dirs, may_switch)
    path = Path(source)
    content = read_program_file(path)
    if content.startswith(ELF_MAGIC) or path.suffix.lower() in _ELF_SUFFIXES:
        return program_of_elf(content, str(path))
    if content[4:8] == b"TFL3" or path.suffix.lower() == ".tflite":
        raise CoralsimError(f"{path} is a TFLite model, not a program; run it with `coralsim model`")
    if path.suffix.lower() in _FLAT_SUFFIXES:
        return _flat_program(content, str(path))
    if is_c(path) or is_cxx(path):
        return _compile_files([path], config, defines, include_dirs, may_switch)
    if b"\0" in content and not is_source(path):
        raise CoralsimError(
            f"{path} is not text, and not an ELF file; a flat image of memory runs if its file name ends in .bin"
        )
    return _assemble(path, config, defines, include_dirs)


def fallback_for(config: Config, may_switch: bool) -> Config | None:
    """The machine for code that outgrows `config`, if the user has chosen neither a machine nor a memory map."""
    if may_switch and config.changes.keys().isdisjoint(MAP_KEYS):
        return config.on_preset(config.largest_preset)
    return None


def _compile_files(files: Paths, config: Config, defines: Defines, include_dirs: Folders, may_switch: bool) -> Program:
    from coralsim.toolchain import compile_files

    image = compile_files(files, config, defines, include_dirs, fallback_for(config, may_switch))
    return dataclasses.replace(program_of_elf(bytes(image), str(files[0])), notes=image.notes)


def _compile_text(text: str, config: Config, defines: Defines, include_dirs: Folders, may_switch: bool) -> Program:
    from coralsim.toolchain import compile_text

    image = compile_text(text, _C_TEXT_NAME, config, defines, include_dirs, fallback_for(config, may_switch))
    program = program_of_elf(bytes(image), _C_TEXT_NAME)
    return dataclasses.replace(program, sources={_C_TEXT_NAME: text}, notes=image.notes)


def is_source_text(source: str) -> bool:
    """One line is source text only if it has a space, and neither is nor looks like a file."""
    if "\n" in source:
        return True
    return " " in source and not os.path.lexists(source) and not os.path.splitext(source)[1][1:].isalpha()  # noqa: PTH122


def _assemble(source: str | Path, config: Config, defines: Defines, include_dirs: Folders) -> Program:
    from coralsim.assembler import assemble, assemble_file

    if isinstance(source, str):
        assembly = assemble(source, config, defines=defines, include_dirs=include_dirs)
    else:
        assembly = assemble_file(source, config, defines=defines, include_dirs=include_dirs)
    for warning in assembly.warnings:
        warnings.warn(str(warning), CoralsimWarning, stacklevel=4)
    return assembly.program


def program_of_elf(image: bytes, name: str) -> Program:
    program = parse_elf(image, name)
    if not image[_FLAGS_OFFSET] & _FLOAT_ABI_BITS:
        return program
    return HardFloatProgram(**{field.name: getattr(program, field.name) for field in dataclasses.fields(program)})


def _flat_program(image: bytes, name: str) -> Program:
    """Memory from address 0 on, as `objcopy -O binary` writes it. The core starts there."""
    if not image:
        raise CoralsimError(f"{name} is empty")
    first = int.from_bytes(image[:4], "little")
    if len(image) < 4 or find_row(first) is None:
        raise CoralsimError(
            f"{name} is neither an ELF file nor a flat image of memory from address 0: it begins with {first:#010x}, "
            "which is no instruction of this core. Data goes in with --load"
        )
    return Program(entry=0, segments=(Segment(0, image, len(image), executable=True),), name=name)


def made_for(program: Program, settings: Mapping[str, object]) -> Config | None:
    """The machine that a compiled network or language model records, with `settings` on top."""
    if not program.machine_file:
        return None
    try:
        return parse_machine_file(program.machine_file, f"the machine that {program.name} records", settings)
    except CoralsimError as error:
        raise CoralsimError(f"{error}; give the plug-ins that it was made with, or name a machine") from None


def fitting_config(program: Program, config: Config, may_switch: bool) -> Config:
    """`config` if the program fits it. Otherwise another preset that it fits, or an error that names that preset."""
    problem = _misfit(program, config)
    if problem is None:
        return config
    for preset in (name for name in PRESETS if Config(name).extension_names == config.extension_names):
        candidate = config.on_preset(preset, without=MAP_KEYS)
        if _misfit(program, candidate) is not None:
            continue
        if data := next((each for each in data_sections(program) if candidate.itcm.holds(each.address)), None):
            raise CoralsimError(
                f"{program.name} does not fit: {problem}; and on {preset} {_read_only(data)}. "
                "Link it for one of the two memory maps"
            )
        if may_switch and config.changes.keys().isdisjoint(MAP_KEYS):
            return candidate
        raise CoralsimError(f"{program.name} does not fit: {problem}; it fits --machine {preset}")
    larger = "" if config.preset == config.largest_preset else f", link it for {config.largest_preset}"
    raise CoralsimError(f"{program.name} does not fit: {problem}; make it smaller{larger}, or --set a larger size")


def data_sections(program: Program) -> list[Section]:
    """The sections that the program may write to."""
    return [section for section in program.sections if section.writable and not _CONSTANTS.match(section.name)]


def _read_only(section: Section) -> str:
    return f"section {section.name} at {section.address:#x} is writable, but lies in the read-only ITCM"


def _misfit(program: Program, config: Config) -> str | None:
    default_dtcm = Config().dtcm
    for section in program.sections:
        if config.region_at(section.address, section.size) is None:
            return _overflow(f"section {section.name}", section.address, section.size, config)
    for section in data_sections(program):
        if config.itcm.holds(section.address) and default_dtcm.holds(section.address):
            return _read_only(section)
    for segment in program.segments:
        if config.region_at(segment.address, segment.size) is None:
            # One segment may be padded across the gap between two regions, by a linker or in a flat image.
            kept = sum(len(data) - data.count(0) for _, data in _pieces(segment, config))
            is_padded = program.sections or segment.size == len(segment.data)
            if not is_padded or kept != len(segment.data) - segment.data.count(0):
                return _overflow("a segment", segment.address, segment.size, config)
    return None


def _overflow(what: str, address: int, size: int, config: Config) -> str:
    region = config.region_at(address)
    if region is None:
        spans = ", ".join(f"{each.name} {each.start:#x}-{each.end - 1:#x}" for each in config.regions if each.size)
        return f"{what} is at {address:#x}, where this machine has no memory ({spans})"
    return f"{what} ends {address + size - region.end:,} bytes past the {region.size:,}-byte {region.name}"


def _pieces(segment: Segment, config: Config) -> Iterator[tuple[int, bytes]]:
    for region in config.regions:
        start, end = max(segment.address, region.start), min(segment.address + len(segment.data), region.end)
        if start < end:
            yield start, segment.data[start - segment.address : end - segment.address]


def copy_into(memory: Memory, program: Program, config: Config) -> None:
    """Write the contents of a program that fits. What starts as zero is left alone."""
    for segment in program.segments:
        for address, data in _pieces(segment, config):
            memory.write(address, data)
