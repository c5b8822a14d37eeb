"""Joins plug-ins to a machine: it runs their instructions, keeps their state, and connects their devices."""

from collections.abc import Callable
from typing import Any

from coralsim.config import Config
from coralsim.core.causes import ILLEGAL_INSTRUCTION
from coralsim.core.plugged import PluginPort
from coralsim.core.vector.legality import Group, broken_rule, register_groups, why_vill
from coralsim.hardware.instructions import Declared, Trap
from coralsim.hardware.plugin import failure
from coralsim.isa.operands import Syntax
from coralsim.isa.traits import Unit
from coralsim.isa.vtype import VILL
from coralsim.machine.plugins import scalars
from coralsim.machine.plugins.devices import Wiring
from coralsim.machine.plugins.memory import AccessFault, CoreMemory
from coralsim.machine.plugins.state import State, from_plain, to_plain
from coralsim.machine.runner import Runner

Step = Callable[[], None]


class Plugins(PluginPort):
    def __init__(self, config: Config, runner: Runner, describe: Callable[[int], str]) -> None:
        """`describe` gives the words for a pc."""
        super().__init__()
        assert config.additions is not None
        self._additions = config.additions
        self._hart = runner.hart
        self._decoder = runner.decoder
        self._describe = describe
        self._memory = CoreMemory(runner.hart, self)
        self.state = State(self._additions.variables, self.csrs)
        self._services = {"state": self.state, "memory": self._memory, "settings": config}
        self._initial = self._save_variables()
        # The plug-ins that the run has used. A word notes its own as it is bound, so a restore unbinds all.
        self._used: set[str] = set()
        self._steps: dict[int, Step] = {}
        self._bound: dict[int, tuple[Step, str]] = {}
        self.devices = {name: Wiring(each, config, describe) for name, each in self._additions.devices.items()}
        for wiring in self.devices.values():
            wiring.connect(runner.add_device(wiring))

    def assumptions(self) -> list[str]:
        started = (each.declared for each in self.devices.values() if each.engine.started)
        return sorted({*self._used, *map(self._additions.credit, started)})

    def execute(self, pc: int, word: int) -> None:
        try:
            (self._steps.get(word) or self._first_use(pc, word))()
        except Trap as trap:
            value = word if trap.value is None else int(trap.value) & 0xFFFF_FFFF
            self._hart.trap(pc, trap.cause, value, f"{self._declared(pc).row.mnemonic} {str(trap) or 'trapped'}")
        except AccessFault as fault:
            self._decoder.at(pc).trap_access(self._hart, fault.address, fault.size, fault.is_store)
        except (Exception, SystemExit) as error:
            # The run stands before the instruction, where a debugger can look at it.
            self._hart.pc, self._hart.instructions = pc, self._hart.instructions - 1
            declared = self._declared(pc)
            name = self._additions.owner(declared).name
            raise failure(
                f"{declared.row.mnemonic} of the plug-in {name} failed at {self._describe(pc)}", error
            ) from error

    def _declared(self, pc: int) -> Declared:
        return self._additions.instructions[self._decoder.at(pc).row.mnemonic]

    def _first_use(self, pc: int, word: int) -> Step:
        if word not in self._bound:
            declared = self._declared(pc)
            is_vector = declared.row.timing_class.is_vector
            step = self._vector_step(declared, word) if is_vector else self._step(declared, word, {})
            self._bound[word] = step, self._additions.credit(declared)
        self._steps[word], name = self._bound[word]
        self._used.add(name)
        return self._steps[word]

    def _vector_step(self, declared: Declared, word: int) -> Step:
        vector, row = self._hart.vector, declared.row
        by_vtype: dict[int, Step] = {}

        def step() -> None:
            vtype = vector.vtype
            if vector.vstart != 0:
                raise _illegal(f"it cannot resume part-way, and vstart is {vector.vstart}")
            if vtype not in by_vtype:
                if rule := why_vill(vector.requested_vtype) if vtype == VILL else broken_rule(row, word, vtype):
                    raise _illegal(rule)
                by_vtype[vtype] = self._step(declared, word, register_groups(row, word, vtype))
            by_vtype[vtype]()

        return step

    def _step(self, declared: Declared, word: int, groups: dict[str, Group]) -> Step:
        function, destination = declared.function, declared.destination
        readers = [(name, self._reader(declared, name, word, groups)) for name in declared.parameters]
        if destination is not None and destination.syntax is Syntax.V:
            from coralsim.machine.plugins import vectors

            write = vectors.writer(self._hart.vector, groups[destination.name], "vm" in groups)
        else:
            write = scalars.writer(self._hart, destination, word)

        def step() -> None:
            arguments = {}
            for name, read in readers:
                arguments[name] = read()
            write(function(**arguments))

        def step_with_memory() -> None:
            self._memory.begin()
            result = function(**{name: read() for name, read in readers})
            if declared.row.timing_class.unit is Unit.LSU:
                self._take_as_its_model(declared)
            write(result)

        return step_with_memory if "memory" in declared.parameters else step

    def _reader(self, declared: Declared, name: str, word: int, groups: dict[str, Group]) -> Callable[[], Any]:
        if name in self._services:
            service = self._services[name]
            return lambda: service
        operand = declared.row.operands[declared.names.index(name)]
        if operand.syntax is not Syntax.V:
            return scalars.reader(self._hart, operand, word)
        from coralsim.machine.plugins import vectors

        return vectors.reader(self._hart.vector, groups[operand.name], "vm" in groups)

    def _take_as_its_model(self, declared: Declared) -> None:
        """Time it as the load or store that it is `like`. So it must have made just one access, of that size."""
        size, stores = declared.row.element_bits // 8, declared.row.timing_class.stores
        if [access[1:] for access in self._memory.accesses] != [(size, stores)]:
            raise ValueError(
                f"it is timed like a {'store' if stores else 'load'} of {size} bytes, so it must make just that one; "
                "with latency= in place of like= it may make any"
            )
        self._hart.access_address = self._memory.accesses[0][0]

    def variables(self) -> dict[str, Any]:
        return {name: getattr(self.state, name) for name in self._additions.variables}

    def _save_variables(self) -> dict[str, Any]:
        return {name: to_plain(value, name) for name, value in self.variables().items()}

    def save(self) -> dict[str, Any]:
        return {"variables": self._save_variables(), "used": sorted(self._used)}

    def restore(self, saved: dict[str, Any] | None) -> None:
        """A variable that the snapshot lacks has its value from reset."""
        values = self._initial | (saved["variables"] if saved else {})
        for name in self._initial:
            setattr(self.state, name, from_plain(values[name]))
        self._used = set(saved["used"] if saved else ())
        self._steps.clear()


def _illegal(rule: str) -> Trap:
    return Trap(f"is illegal here: {rule}", ILLEGAL_INSTRUCTION)
