"""The base of every error that bad input causes."""

from collections.abc import Iterable


class CoralsimError(Exception):
    """Input that coralsim refuses. The message is complete: the command line prints it and exits with 2."""


class CoralsimWarning(UserWarning):
    """Input that coralsim accepts, but that is unlikely to do what its author meant."""


def suggest(word: str, known: Iterable[str]) -> str:
    """`; did you mean X?` for the known word closest to a mistyped one, or nothing if none is close."""
    import difflib

    close = difflib.get_close_matches(word, list(known), n=5)
    # A dropped or doubled letter is likelier than a wrong one, so a word with the same letters wins.
    best = next((each for each in close if set(each) == set(word)), close[0] if close else None)
    return f"; did you mean {best}?" if best else ""


class MemoMismatch(AssertionError):
    """A fault in coralsim itself, found under CORALSIM_VERIFY_MEMO."""
