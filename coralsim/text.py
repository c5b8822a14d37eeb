"""Users' text, made fit for a terminal."""


def printable(text: str, keep: str = "") -> str:
    """The text with a space or `?` for each character that could steer a terminal, but for those in `keep`."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() or each in keep else " " if each.isspace() else "?" for each in text)


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: width - 1] + "…"
