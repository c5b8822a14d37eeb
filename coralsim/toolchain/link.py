"""Linking for one machine's memory map, with those pieces of library that the program turns out to need."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from coralsim.config import Config
from coralsim.errors import CoralsimError
from coralsim.resources import FIRMWARE
from coralsim.toolchain.kits import Kit
from coralsim.toolchain.sources import Sources
from coralsim.toolchain.tools import flags_in, run, side_by_side

_UNDEFINED = re.compile(r"undefined (?:hidden )?symbol: (\S+)|undefined reference to [`']([^'\n]+)'")


class DoesNotFit(CoralsimError):
    pass


def link(
    config: Config, fallback: Config | None, kit: Kit, sources: Sources, compiled: Sequence[Path], scratch: Path
) -> tuple[bytes, list[str]]:
    """The ELF image and the warnings."""
    try:
        image, messages = _link_for(config, kit, sources, compiled, scratch)
    except DoesNotFit as error:
        if not (fallback and kit.has_libraries and "'ITCM'" in str(error)):
            raise
        image, messages = _link_for(fallback, kit, sources, compiled, scratch)
        outgrown = f"{sources.name} outgrows the {config.itcm.size:,}-byte ITCM of {config.preset}"
        return image, [messages, f"{outgrown}, so it is built for {fallback.preset}; --machine chooses one"]
    return image, [messages]


def archive(kit: Kit, sources: Sources, compiled: Sequence[Path], scratch: Path) -> tuple[bytes, list[str]]:
    """The static library and the warnings."""
    messages = run([*kit.archiver, "qcs", scratch / "library.a", *compiled, *sources.objects])
    return (scratch / "library.a").read_bytes(), [messages]


def _link_for(config: Config, kit: Kit, sources: Sources, compiled: Sequence[Path], scratch: Path) -> tuple[bytes, str]:
    """The pieces are found anew each time, so that the image does not depend on what the cache happens to hold."""
    runtime, memory, output = scratch / "runtime.o", scratch / "memory.ld", scratch / "program.elf"
    runtime.write_bytes(kit.runtime())
    memory.write_text(_memory_command(config))
    scripts = [f"-T{script}" for script in sources.scripts or (memory, FIRMWARE / "sections.ld")]
    # A script sees only the symbols that are defined before it.
    flags = [*flags_in("CORALSIM_LDFLAGS"), *scripts, "--gc-sections", "--nmagic", "-o", str(output)]
    files = [*compiled, *sources.objects, runtime]
    pieces: list[str] = []
    while True:
        try:
            messages = run(kit.link_command(flags, files, demangle=False))
        except CoralsimError as error:
            wanted = _next_pieces(kit, str(error), pieces)
            if not wanted:
                break
        else:
            if sources.scripts:
                _require_room_for_thread_locals(output, sources)
            return output.read_bytes(), messages.replace(f"{scratch}{os.sep}", "")
        for piece, content in zip(wanted, side_by_side(kit.build, wanted), strict=True):
            files.append(scratch / f"{len(pieces)}-{Path(piece).stem}.o")
            files[-1].write_bytes(content)
            pieces.append(piece)
    try:
        run(kit.link_command(flags, files, demangle=True))
    except CoralsimError as error:
        raise _explained(str(error).replace(f"{scratch}{os.sep}", ""), kit, sources, config) from None
    raise CoralsimError(f"cannot link {sources.name}: the linker failed, and then did not")


def _require_room_for_thread_locals(output: Path, sources: Sources) -> None:
    """Our start-up code uses the thread-locals where they are loaded, and a user's linker script must allow for it."""
    from elftools.elf.elffile import ELFFile

    with output.open("rb") as stream:
        elf = ELFFile(stream)
        segment = next(elf.iter_segments("PT_TLS"), None)
        if segment is None or not segment["p_memsz"]:
            return
        tables: Iterable[Any] = elf.iter_sections("SHT_SYMTAB")
        symbols = [symbol for table in tables for symbol in table.iter_symbols()]
    addresses = {symbol.name: symbol["st_value"] for symbol in symbols}
    span = range(segment["p_vaddr"], segment["p_vaddr"] + segment["p_memsz"])
    is_shared = any(each["st_info"]["type"] == "STT_OBJECT" and each["st_value"] in span for each in symbols)
    # Only our start-up code refers to __constructed, so the linker drops it if the program has its own.
    if "__constructed" in addresses and (is_shared or addresses.get("__tdata_start") != span.start):
        raise CoralsimError(
            f"{sources.name} has thread-local variables, so {sources.scripts[0].name} must define __tdata_start where "
            f"they begin, and put nothing on top of .tbss; {FIRMWARE / 'sections.ld'} shows how"
        )


def _next_pieces(kit: Kit, messages: str, tried: Sequence[str]) -> list[str]:
    symbols = {"".join(groups) for groups in _UNDEFINED.findall(messages)}
    untried = ([piece for piece in kit.pieces_for(symbol) if piece not in tried] for symbol in symbols)
    wanted = {pieces[0] for pieces in untried if pieces}
    return sorted(wanted.union(*map(kit.companions, wanted)).difference(tried))


def _memory_command(config: Config) -> str:
    regions = (f"{each.name} : ORIGIN = {each.start:#x}, LENGTH = {each.size:#x}\n" for each in config.regions)
    return f"MEMORY {{\n{''.join(regions)}}}\n"


def _explained(messages: str, kit: Kit, sources: Sources, config: Config) -> CoralsimError:
    lines = [line.split("error: ", 1)[-1] for line in messages.splitlines() if not line.startswith(">>>    ")]
    overflow = next((line for line in lines if "will not fit" in line), None)
    if overflow and not sources.scripts:
        larger = "" if config.preset == config.largest_preset else f", use --machine {config.largest_preset}"
        shrink = "compile with CORALSIM_CFLAGS=-Os" if "'.text'" in overflow else "put large arrays in DRAM_DATA"
        return DoesNotFit(f"{sources.name} does not fit: {overflow}; {shrink}{larger}, or --set a larger size")
    if _UNDEFINED.search(messages):
        lines.append(f"Define it, or add the file that does. {kit.missing_advice}")
    return CoralsimError(f"cannot link {sources.name}: " + "\n".join(filter(None, lines)))
