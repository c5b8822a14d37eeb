"""Assembly text, in columns."""


class Listing:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._labels = 0

    def __call__(self, code: str, comment: str = "") -> None:
        """Add instructions, with `;` between them. The comment goes on the first."""
        for statement in code.split(";"):
            mnemonic, _, operands = statement.strip().partition(" ")
            self._add(f"    {mnemonic:7} {operands}".rstrip(), comment)
            comment = ""

    def label(self, name: str, comment: str = "") -> None:
        self._add(f"{name}:", comment)

    def fresh(self, hint: str) -> str:
        """A local label that nothing else uses."""
        self._labels += 1
        return f".L{hint}{self._labels}"

    def comment(self, text: str) -> None:
        self.lines += [f"# {line}".rstrip() for line in text.splitlines()]

    def heading(self, text: str) -> None:
        self.lines.append("")
        self.comment(text)

    def add(self, target: str, source: str, amount: int, comment: str = "") -> None:
        """target = source + amount. It may use t2."""
        if source == "zero":
            self(f"li {target}, {amount}", comment)
        elif not -2048 <= amount < 2048:
            self(f"li t2, {amount}; add {target}, {source}, t2", comment)
        elif amount or target != source:
            self(f"addi {target}, {source}, {amount}" if amount else f"mv {target}, {source}", comment)

    def scale(self, target: str, source: str, factor: int) -> None:
        """target = source * factor. It may use t2."""
        if factor == 1:
            self.add(target, source, 0)
        elif factor.bit_count() == 1:
            self(f"slli {target}, {source}, {factor.bit_length() - 1}")
        else:
            self(f"li t2, {factor}; mul {target}, {source}, t2")

    def _add(self, text: str, comment: str) -> None:
        self.lines.append(f"{text:43} # {comment}" if comment else text)
