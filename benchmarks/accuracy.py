"""Compare coralsim with the RTL on the corpus: print a table by group, and draw the cycles of each program."""

import argparse
import gzip
import io
import json
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from coralsim import Machine
from coralsim.charts import BLUE, GREY, ORANGE, Axis, Chart
from coralsim.machine.traces import DispatchTrace

CORPUS = Path(__file__).parent.parent / "tests" / "corpus"


class Comparison(NamedTuple):
    name: str
    rtl_cycles: int
    cycles: int
    instructions: int
    same_trace: bool

    def error(self, estimate: int) -> float:
        return abs(estimate - self.rtl_cycles) / self.rtl_cycles


def compare(name: str, dram_latency: int, cycles: int) -> Comparison:
    machine = Machine(settings={"dram.latency": dram_latency})
    machine.load(CORPUS / f"{name}.elf")
    stream = io.BytesIO()
    trace = DispatchTrace(stream)
    machine.attach(trace)
    result = machine.run()
    trace.finish()
    measured = gzip.decompress((CORPUS / f"{name}.dispatch.gz").read_bytes())
    return Comparison(name, cycles, result.cycles, result.instructions, stream.getvalue() == measured)


def print_table(comparisons: list[Comparison]) -> None:
    groups: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        groups.setdefault(f"`{comparison.name.partition('/')[0]}`", []).append(comparison)
    print("| Group | Programs | Equal traces | Mean error | Worst error | Mean error of counting instructions |")
    print("|---" * 6 + "|")
    for name, group in {**groups, "all": comparisons}.items():
        errors = [each.error(each.cycles) for each in group]
        counting = mean(each.error(each.instructions) for each in group)
        equal = sum(each.same_trace for each in group)
        print(f"| {name} | {len(group)} | {equal} | {mean(errors):.2%} | {max(errors):.2%} | {counting:.0%} |")


def plot(comparisons: list[Comparison]) -> str:
    counts = [count for each in comparisons for count in (each.rtl_cycles, each.instructions)]
    across, up = (Axis.fitting(label, counts, log=True) for label in ("cycles on the RTL", "simulated cycles"))
    legend = [("coralsim", BLUE), ("one cycle an instruction", ORANGE)]
    chart = Chart(across, up, title=f"{len(comparisons)} programs against the RTL", legend=legend)
    chart.line([(across.low, up.low), (across.high, up.high)], GREY, dashed=True)
    for each in comparisons:
        chart.point(each.rtl_cycles, each.instructions, ORANGE, radius=3)
    for each in comparisons:
        chart.point(each.rtl_cycles, each.cycles, BLUE, radius=3)
    return chart.svg()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path, help="the SVG file to write")
    arguments = parser.parse_args()
    comparisons = [compare(**row) for row in json.loads((CORPUS / "index.json").read_text())]
    print_table(comparisons)
    arguments.picture.write_text(plot(comparisons), encoding="utf-8")
