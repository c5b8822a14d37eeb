"""The instructions in a compiler's assembly output, and where control can go from each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

_LABEL = re.compile(r'\s*("[^"]+"|[^\s:#"]+):')
_FILE = re.compile(r'\s*\.file\s+(\d+)\s.*"([^"]*)"')
_LOCATION = re.compile(r"\s*\.loc\s+(\d+)\s+([1-9]\d*)")
_TABLE_ENTRY = re.compile(r"\s*\.(?:word|long|4byte)\s+(\.L\w+)")
_USERS_START = ("#APP", "# Start of file scope inline assembly")
_USERS_END = ("#NO_APP", "# End of file scope inline assembly")
_BRANCH = re.compile(r"b(eq|ne|[lg][te])[uz]?")


@dataclass(eq=False)
class Statement:
    unit: int
    line: int
    mnemonic: str
    operands: list[str]
    function: str
    # FILE:LINE in the user's source, if the compiler has said.
    source: str
    is_inline_assembly: bool
    # Within its function, where a call is followed by the statement after it; and across calls and returns.
    within: list["Statement"] = field(default_factory=list, repr=False)
    across: list["Statement"] = field(default_factory=list, repr=False)

    @property
    def is_call(self) -> bool:
        return self.mnemonic in ("call", "jal", "jalr")

    @property
    def changes_flow(self) -> bool:
        return self.is_call or self.mnemonic in ("j", "jr", "jump", "tail", "ret") or self.is_branch

    @property
    def is_branch(self) -> bool:
        return _BRANCH.fullmatch(self.mnemonic) is not None


class _Unit:
    def __init__(self, number: int, lines: Sequence[str]) -> None:
        self.statements: list[Statement] = []
        self.labels: dict[str, Statement] = {}
        self._tabled: list[str] = []
        files: dict[str, str] = {}
        unplaced: list[str] = []
        function, source, is_users = "", "", False
        for index, line in enumerate(lines):
            is_users = line.strip() in _USERS_START or (is_users and line.strip() not in _USERS_END)
            if label := _LABEL.match(line):
                unplaced.append(label[1])
                function = function if label[1].startswith(".L") or is_users else label[1]
            elif named := _FILE.match(line):
                files[named[1]] = PurePath(named[2]).name
            elif location := _LOCATION.match(line):
                source = f"{files.get(location[1], '')}:{location[2]}"
            elif entry := _TABLE_ENTRY.match(line):
                self._tabled.append(entry[1])
            elif (words := line.partition("#")[0].replace(",", " ").split()) and not words[0].startswith("."):
                self.statements.append(Statement(number, index, words[0], words[1:], function, source, is_users))
                self.labels.update(dict.fromkeys(unplaced, self.statements[-1]))
                unplaced.clear()

    def table_targets(self) -> dict[str, list[Statement]]:
        """For each function, where its jump tables may lead."""
        targets: dict[str, list[Statement]] = {}
        for target in dict.fromkeys(self.labels[name] for name in self._tabled if name in self.labels):
            targets.setdefault(target.function, []).append(target)
        return targets


def statements_of(listings: Sequence[Sequence[str]]) -> list[Statement]:
    """The statements of one program's units. A return may go to any caller, and an indirect call to any function."""
    units = [_Unit(number, lines) for number, lines in enumerate(listings)]
    functions = {name: first for unit in units for name, first in unit.labels.items() if not name.startswith(".L")}
    entries = list(functions.values())
    after_calls: list[Statement] = []
    for unit in units:
        tables = unit.table_targets()
        for index, each in enumerate(unit.statements):
            following = [other for other in unit.statements[index + 1 : index + 2] if other.function == each.function]
            if not each.changes_flow:
                each.within = each.across = following
                continue
            names = (operand.removesuffix("@plt") for operand in each.operands)
            named = [target for name in names if (target := unit.labels.get(name) or functions.get(name))]
            if each.is_call:
                each.within, each.across = following, entries if each.mnemonic == "jalr" else named
                after_calls += following
            elif each.mnemonic == "ret" or (each.mnemonic, each.operands) == ("jr", ["ra"]):
                each.across = after_calls
            elif each.mnemonic == "jr":
                each.within = tables.get(each.function, [])
                each.across = each.within or entries
            else:
                each.across = named + following * each.is_branch
                each.within = [other for other in each.across if other.function == each.function]
    return [each for unit in units for each in unit.statements]
