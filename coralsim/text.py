"""Users' text: read from bytes, and made fit for a terminal."""

import io
from collections.abc import Iterable

from coralsim.errors import CoralsimError


def decoded(data: bytes) -> str:
    """With every line ending as a newline. Bytes that are not UTF-8 are kept, and reach a string unchanged."""
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig", "surrogateescape").read()


def text_of_file(data: bytes, name: object) -> str:
    if b"\0" in data:
        raise CoralsimError(f"{name} is not text: it holds NUL bytes. If it is UTF-16, save it as UTF-8")
    return decoded(data)


def printable(text: str, keep: str = "") -> str:
    """The text with a space or `?` for each character that could steer a terminal, but for those in `keep`."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else " " if each.isspace() else "?" for each in text)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"


def listed(words: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *others, last = list(words) or [""]
    return " and ".join(filter(None, (", ".join(others), last)))
