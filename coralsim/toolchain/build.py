"""From sources to an ELF image: choosing a kit, compiling and linking."""

import os
import re
import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from coralsim.config import Config
from coralsim.errors import CoralsimError, CoralsimWarning
from coralsim.files import note_input
from coralsim.toolchain.cache import Cache
from coralsim.toolchain.compilers import INSTALL_ZIGLANG, Gcc, find_compiler, named_compiler
from coralsim.toolchain.kits import GccKit, Kit, LibraryKit
from coralsim.toolchain.link import DoesNotFit, archive, link
from coralsim.toolchain.mending import describe, may_need_mending, mend
from coralsim.toolchain.sources import Paths, Sources, sources_of_files, sources_of_text
from coralsim.toolchain.tools import flags_in, run, side_by_side
from coralsim.toolchain.ziglang import Ziglang

# As upstream builds. There is one thread.
_CXX_FLAGS = ("-fno-exceptions", "-fno-rtti", "-fno-threadsafe-statics")
_MAKE_WORD = re.compile(r"(?:\\.|[^\s\\])+")
_MAKE_ESCAPE = re.compile(r"\\(?=[ #])|\$(?=\$)")
_MISSING_LIBRARY = re.compile(r"undeclared library function|#include <|exception")
# `.global` and then `.weak` is GNU as's way to make a weak symbol, and upstream's start-up code has it.
_WEAK_GLOBAL = re.compile(r".*warning: \S+ changed binding to STB_WEAK\n.*\n.*\n?")


class Built(bytes):
    """A file's content, with what the user should know of how it was made."""

    notes: tuple[str, ...] = ()


def compile_files(
    files: Paths, config: Config, defines: Mapping[str, object], include_dirs: Paths, fallback: Config | None = None
) -> Built:
    """An ELF executable from C and C++ files, and any assembly, objects, archives and linker script beside them.

    A program that needs the libraries, and with them outgrows the ITCM, is linked for `fallback` with a warning.
    """
    return _build(sources_of_files(files), config, defines, include_dirs, partial(link, config, fallback))


def compile_archive(files: Paths, config: Config, defines: Mapping[str, object], include_dirs: Paths) -> Built:
    """A static library, of which a program later takes only the functions and variables that it uses."""
    sources = sources_of_files(files)
    if others := [*sources.scripts, *(file for file in sources.objects if file.suffix == ".a")]:
        raise CoralsimError(f"{others[0].name} cannot go into a library; name it when you link the program")
    return _build(sources, config, defines, include_dirs, archive, ["-ffunction-sections", "-fdata-sections"])


def preprocess_files(files: Paths, config: Config, defines: Mapping[str, object], include_dirs: Paths) -> bytes:
    """All that the compiler would see, without line marks."""

    def join(_kit: Kit, _sources: Sources, texts: Sequence[Path], _scratch: Path) -> tuple[bytes, list[str]]:
        return b"".join(text.read_bytes() for text in texts if text.exists()), []

    return _build(sources_of_files(files), config, defines, include_dirs, join, ["-E", "-P"])


def compile_text(
    text: str,
    name: str,
    config: Config,
    defines: Mapping[str, object],
    include_dirs: Paths,
    fallback: Config | None = None,
) -> Built:
    """As `compile_files`, from one C or C++ text, which messages and the line table call `name`."""
    return _build(sources_of_text(text, name), config, defines, include_dirs, partial(link, config, fallback))


def _build(
    sources: Sources,
    config: Config,
    defines: Mapping[str, object],
    include_dirs: Paths,
    join: Callable[[Kit, Sources, Sequence[Path], Path], tuple[bytes, list[str]]],
    more_flags: Sequence[str] = (),
) -> Built:
    flags = ["-g", *more_flags, *flags_in("CORALSIM_CFLAGS")]
    flags += [f"-D{macro}={_macro_text(value)}" for macro, value in defines.items()]
    flags += [f"-I{Path(folder).absolute()}" for folder in include_dirs]
    cxx_flags = [*_CXX_FLAGS, *flags, *flags_in("CORALSIM_CXXFLAGS")]
    if any(flag.startswith("-flto") for flag in cxx_flags):
        # The linker would make the code, where it could not be mended and would not know the engines' names.
        warnings.warn("-flto is ignored: coralsim compiles each file by itself", CoralsimWarning, stacklevel=2)
        flags, cxx_flags = [*flags, "-fno-lto"], [*cxx_flags, "-fno-lto"]
    sources = sources.for_plugins(config)
    for kit in _kits(sources, config, rtti="-frtti" in cxx_flags):
        try:
            with tempfile.TemporaryDirectory(prefix="coralsim-") as scratch:
                more = _write_plugins_header(config, Path(scratch))
                commands = [
                    [*kit.compile_command(unit.language), *(cxx_flags if unit.language == "c++" else flags), *more]
                    for unit in sources.units
                ]
                objects, messages = _compile(kit, sources, commands, Path(scratch))
                notes = _mend(kit, sources, commands, objects) if config.has_measured_errata else ()
                image, remarks = join(kit, sources, objects, Path(scratch))
        except DoesNotFit:
            raise
        except CoralsimError as error:
            failure = error
            continue
        for message in filter(None, (*messages, *remarks)):
            warnings.warn(message, CoralsimWarning, stacklevel=2)
        built = Built(image)
        built.notes = notes
        return built
    raise failure


def _write_plugins_header(config: Config, folder: Path) -> list[str]:
    """Return the flags with which the compiler finds it."""
    if config.additions is None:
        return []
    from coralsim.program.plugin_header import HEADER_NAME, c_header

    (folder / HEADER_NAME).write_text(c_header(config))
    return ["-isystem", str(folder)]


def _kits(sources: Sources, config: Config, rtti: bool) -> Iterator[Kit]:
    """The kits to try. C for which the small runtime is enough gets that, so its cycles do not depend on ziglang."""
    cache, named = Cache(), named_compiler()
    if isinstance(named, Gcc):
        yield GccKit(named, config, cache)
    elif sources.has_cxx:
        if (library := Ziglang.find(cache, rtti)) is None:
            raise CoralsimError(f"{sources.name} is C++, whose library comes with {INSTALL_ZIGLANG}")
        # libc++ is written for the clang of its own release.
        yield LibraryKit(named or library.compiler, config, cache, library)
    else:
        compiler = named or find_compiler()
        library = Ziglang.find(cache, rtti)
        # The small runtime's start-up code is only for our own linker script.
        if not (library and sources.scripts):
            yield Kit(compiler, config, cache)
        if library:
            yield LibraryKit(compiler, config, cache, library)


def _compile(kit: Kit, sources: Sources, commands: Sequence[list[str]], scratch: Path) -> tuple[list[Path], list[str]]:
    """The object files, and the compiler's warnings."""
    objects = [scratch / f"{index}.o" for index in range(len(sources.units))]

    def compile_unit(index: int) -> str:
        language, arguments, text = sources.units[index]
        command = list(commands[index])
        if language != "assembler":
            command += ["-MMD", "-MF", str(objects[index].with_suffix(".d"))]
        try:
            return _WEAK_GLOBAL.sub("", run([*command, "-c", *arguments, "-o", objects[index]], text=text))
        except CoralsimError as error:
            if _MISSING_LIBRARY.search(str(error)):
                raise CoralsimError(f"{error}\n{kit.missing_advice}") from None
            raise

    messages = side_by_side(compile_unit, range(len(objects)))
    for rule in scratch.glob("*.d"):
        for name in _MAKE_WORD.findall(os.fsdecode(rule.read_bytes()))[1:]:
            note_input(_MAKE_ESCAPE.sub("", name))
    return objects, messages


def _mend(kit: Kit, sources: Sources, commands: Sequence[list[str]], objects: Sequence[Path]) -> tuple[str, ...]:
    """Make again, by way of mended assembly, the objects of C and C++ that would meet an erratum. Return a note."""
    compiled = [index for index, unit in enumerate(sources.units) if unit.language in ("c", "c++")]
    if not any(objects[index].exists() and may_need_mending(objects[index].read_bytes()) for index in compiled):
        return ()

    def listing_of(index: int) -> list[str]:
        _, arguments, text = sources.units[index]
        listing = objects[index].with_suffix(".s")
        run([*commands[index], *kit.listing_flags, "-S", *arguments, "-o", listing], text=text)
        return listing.read_text(encoding="latin-1").split("\n")

    listings = side_by_side(listing_of, compiled)
    mends = mend(listings)
    for position in {each.statement.unit for each in mends}:
        index = compiled[position]
        command = [*commands[index], "-w", "-g0", "-c", "-xassembler", "-", "-o", str(objects[index])]
        run(command, text="\n".join(listings[position]).encode("latin-1"))
    return (describe(mends),) if mends else ()


def _macro_text(value: object) -> object:
    return 1 if value is None else int(value) if isinstance(value, bool) else value
