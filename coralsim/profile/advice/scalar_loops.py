"""Hot loops that multiply and add one element at a time."""

from collections import defaultdict
from collections.abc import Iterator

from coralsim.isa import kinds
from coralsim.isa.operands import Syntax
from coralsim.profile.figures import Figures, Finding
from coralsim.profile.recording.sites import Site

_FEWEST_TRIPS = 16
_NOTABLE_LOOP = 0.1
_LOADS = (kinds.LOAD, kinds.FLOAT_LOAD)
_REGISTERS = (Syntax.X, Syntax.F)
_ADDITIONS = ("add", "sub", "fadd.s", "fsub.s")

Register = tuple[Syntax, int]


def scalar_products(report: Figures) -> Iterator[Finding]:
    by_function = defaultdict(list)
    for pc in report.code.at:
        by_function[report.code.sites[pc].function].append(report.code.sites[pc])
    for function, sites in by_function.items():
        most = max(site.executed for site in sites)
        hot = [site for site in sites if 8 * site.executed >= most]
        cycles = sum(report.code.at[site.pc].cycles for site in hot)
        is_hot = most >= _FEWEST_TRIPS * max(function.calls, 1) and cycles >= _NOTABLE_LOOP * report.cycles
        if is_hot and not any(site.instruction.is_vector for site in hot) and (products := _summed_products(hot)):
            cost = report.code.at[max(products, key=lambda site: site.executed).pc]
            macs = sum(site.executed for site in products)
            message = f"A scalar loop in {cost.short_function} multiplies and adds while the vector unit idles."
            evidence = f"It does {macs:,} MACs, as in {cost.place}, at {cycles / macs:,.1f} cycles each."
            advice = "The vector unit does several a cycle: use RVV here, or a kernel that does."
            yield Finding("scalar_macs", message, evidence, advice, cycles, cost.pc, bool(report.result.assumptions))


def _summed_products(loop: list[Site]) -> list[Site]:
    """The multiplications of loaded values that go into a sum. An index is multiplied and added too, but not loaded."""
    loaded: set[Register] = set()
    products: dict[Register, Site] = {}
    summed: dict[Site, None] = {}
    # Twice round, for what one trip leaves to the next.
    for site in loop * 2:
        row, word = site.instruction.row, site.instruction.word
        named = [(each.name, (each.syntax, each.decode(word))) for each in row.operands if each.syntax in _REGISTERS]
        sources = [register for name, register in named if not name.endswith("d")]
        is_data = row.kind in _LOADS or not loaded.isdisjoint(sources)
        multiplies = is_data and (row.kind == kinds.MULTIPLY or row.mnemonic == "fmul.s")
        if is_data and row.traits.fused:
            summed[site] = None
        elif row.mnemonic in _ADDITIONS:
            summed |= {products[each]: None for each in sources if each in products}
        for target in (register for name, register in named if name.endswith("d")):
            (loaded.add if is_data else loaded.discard)(target)
            products.pop(target, None)
            products |= {target: site} if multiplies else {}
    return list(summed)
