"""The base of every error that bad input causes."""


class CoralsimError(Exception):
    """Input that coralsim refuses. The message is complete: the command line prints it and exits with 2."""
