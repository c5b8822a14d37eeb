"""The frames of a backtrace, from the recorded calls and from DWARF's inlined ones, with their variables."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from coralsim.core.calls import Call
from coralsim.debug.control.debugger import Debugger
from coralsim.debug.control.storage import Memory, Register
from coralsim.debug.dwarf.info import Scope
from coralsim.debug.dwarf.locations import Context
from coralsim.debug.values import UNSIGNED, Constant, Type, Unavailable, Value
from coralsim.isa.registers import F_NUMBERS, X_NUMBERS
from coralsim.program import SourceLine


@dataclass(frozen=True)
class Frame(Context):
    """`depth` is the count of calls in progress beneath it. `scopes` end with its own innermost block."""

    debugger: Debugger
    depth: int
    site: int
    scopes: tuple[Scope, ...]
    line: SourceLine | None
    # The call that it is waiting for, and the one that began it.
    pending: Call | None
    caller: Call | None

    @property
    def pc(self) -> int:
        """Where it will go on."""
        return self.site + (4 if self.pending is not None and not self.pending.is_trap else 0)

    @property
    def routine(self) -> Scope | None:
        return next((scope for scope in reversed(self.scopes) if scope.kind != "block"), None)

    @property
    def name(self) -> str:
        if self.routine is not None:
            return self.routine.name
        found = self.debugger.machine.program.symbol_at(self.site)
        return found[0].label if found else "??"

    def parameters(self) -> dict[str, Any]:
        return {} if self.routine is None else self.routine.parameters

    def locals(self) -> Iterator[tuple[str, Any]]:
        """Innermost first."""
        for scope in reversed(self.scopes):
            yield from scope.variables.items()
            if scope.kind != "block":
                return

    def find_variable(self, name: str) -> Any:
        """The DWARF entry of a local variable or a parameter, or None."""
        return next((entry for each, entry in self.locals() if each == name), self.parameters().get(name))

    def value(self, entry: Any) -> Value:
        return self.debugger.info.variable(entry, self.site, self)

    def register(self, name: str, type: Type) -> Value:
        if self.pending is None:
            return Value(type, Register(self.debugger, name))
        content = self.pc if name == "pc" else _register_before(self.pending, name)
        return Value(type, Constant(None if content is None else content.to_bytes(4, "little")))

    def register_at_entry(self, name: str) -> int:
        # After a tail call, the recorded registers are those at another function's entry.
        if self.caller is not None and self.caller.target == self.scopes[0].start:
            if (content := _register_before(self.caller, name)) is not None:
                return content
        raise Unavailable

    def memory(self, type: Type, address: int) -> Value:
        return Memory(self.debugger).at(type, address)

    def frame_base(self) -> int:
        base = self.debugger.info.located(self.scopes[0].entry, "DW_AT_frame_base", UNSIGNED, self.site, self)
        return base.offset if base.in_memory else base.whole

    def stack_pointer_at_call(self) -> int:
        if self.caller is None:
            raise Unavailable
        return int(self.caller.x[X_NUMBERS["sp"]])


def _register_before(call: Call, name: str) -> int | None:
    if name in X_NUMBERS:
        return int(call.x[X_NUMBERS[name]])
    return int(call.f[F_NUMBERS[name]]) if name in F_NUMBERS else None


def frames_at(debugger: Debugger, site: int, depth: int) -> Iterator[Frame]:
    """The inlined calls at `site`, innermost first, and then their function."""
    calls = debugger.timeline.calls
    pending, caller = calls[depth] if depth < len(calls) else None, calls[depth - 1] if depth else None
    scopes, line = debugger.info.scopes_at(site), debugger.info.lines.at(site)
    yield Frame(debugger, depth, site, scopes, line, pending, caller)
    for index in reversed(range(len(scopes))):
        if scopes[index].kind == "inline":
            yield Frame(debugger, depth, site, scopes[:index], scopes[index].call_site, pending, caller)


def backtrace(debugger: Debugger) -> Iterator[Frame]:
    calls = debugger.timeline.calls
    yield from frames_at(debugger, debugger.machine.pc, len(calls))
    for depth in reversed(range(len(calls))):
        yield from frames_at(debugger, calls[depth].site, depth)
