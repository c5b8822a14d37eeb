"""The manual's table of operators is made from their records. Run this file to print it."""

from itertools import groupby

from coralsim.network.operators import FAMILIES, OPERATORS
from coralsim.network.operators.values import TYPES
from tests.support import ROOT


def short(name):
    return name.removeprefix("CUSTOM ")


def types_of(name):
    types = OPERATORS[name].types
    return "any" if types == TYPES else ", ".join(types)


def table():
    lines = ["| Family | Operators | Types |", "|---|---|---|"]
    for family, module in FAMILIES.items():
        names = sorted(name for name, record in OPERATORS.items() if record.lower.__module__ == module.__name__)
        for index, (types, alike) in enumerate(groupby(sorted(names, key=types_of, reverse=True), types_of)):
            lines.append(f"| {'' if index else family} | {', '.join(map(short, alike))} | {types} |")
    return "\n".join(lines) + "\n"


def test_the_manual_lists_every_operator():
    assert all(f" {short(name)}" in table() for name in OPERATORS)
    assert table() + "\n" in (ROOT / "docs" / "networks.md").read_text(encoding="utf-8")


if __name__ == "__main__":
    print(table())
