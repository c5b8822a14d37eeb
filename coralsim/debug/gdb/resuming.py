"""GDB's breakpoints and watchpoints, its requests to run, and the stop replies to them."""

from coralsim.debug.control.debugger import Stop, moment_after, moment_before
from coralsim.debug.control.points import Breakpoint, Catchpoint, Point, Watchpoint
from coralsim.debug.control.probe import READ, WRITE
from coralsim.debug.prompt.reports import access_text, engine_event_text
from coralsim.debug.prompt.session import Session
from coralsim.debug.replay.checkpoints import Moment
from coralsim.debug.replay.timeline import BEFORE_START, END

_SIGINT, _SIGILL, _SIGTRAP, _SIGABRT, _SIGBUS, _SIGSEGV, _SIGSYS, _SIGXCPU = 2, 4, 5, 6, 10, 11, 12, 24
_SIGNALS = {
    "illegal-instruction": _SIGILL,
    "misaligned-jump-target": _SIGBUS,
    **dict.fromkeys(("load-access-fault", "store-access-fault", "instruction-access-fault"), _SIGSEGV),
    "ecall": _SIGSYS,
    "limit": _SIGXCPU,
}
# By the number in a Z packet, which also gives the name in a stop reply.
_BREAKS = {"0": "swbreak", "1": "hwbreak"}
_WATCHES = {"2": ("watch", WRITE), "3": ("rwatch", READ), "4": ("awatch", READ | WRITE)}


class Resumer:
    def __init__(self, session: Session) -> None:
        self.has_exited = False
        self._session = session
        self._debugger = session.debugger
        self._points: dict[tuple[str, int, int], Point] = {}
        self._last_signal = _SIGTRAP

    def change_point(self, letter: str, kind: str, address_text: str, size_text: str) -> str:
        key = _, address, size = kind, int(address_text, 16), int(size_text, 16)
        if key in self._points:
            self._debugger.points.remove(self._points.pop(key))
        if letter == "z":
            return "OK"
        if kind in _BREAKS:
            point: Point = Breakpoint(text=_BREAKS[kind], addresses={address})
        else:
            name, accesses = _WATCHES[kind]
            if self._debugger.machine.config.region_at(address, size) is None:
                return "E01"
            # GDB compares the values itself.
            span = range(address, address + size)
            point = Watchpoint(text=name, read=bytes, span=span, accesses=accesses, at_every_write=True)
        self._debugger.points.add(point)
        self._points[key] = point
        return "OK"

    def restart(self) -> str:
        self._debugger.restart()
        self.has_exited, self._last_signal = False, _SIGTRAP
        return f"T{_SIGTRAP:02x}thread:1;"

    def forward(self, is_step: bool, with_signal: bool) -> str:
        debugger = self._debugger
        if with_signal and debugger.ending is not None and self._last_signal not in (_SIGTRAP, _SIGINT):
            # Nothing has been mended, and GDB passes the fault's signal on: that ends a program.
            self.has_exited = True
            return f"X{self._last_signal:02x}"
        return self._reply(debugger.forward(Moment(debugger.machine.instructions + 1) if is_step else END), False)

    def backward(self, is_step: bool) -> str:
        debugger = self._debugger
        return self._reply(
            debugger.backward(Moment(debugger.machine.instructions - 1) if is_step else BEFORE_START), True
        )

    def _reply(self, stop: Stop, is_backward: bool) -> str:
        signal, reason = _SIGINT if stop.reason == "interrupted" else _SIGTRAP, ""
        for finding in stop.findings:
            self._session.say(str(finding))
        if stop.result is None:
            reason = "replaylog:begin;" if stop.reason == "start" else self._reason(stop, is_backward)
        elif stop.result.exit_code is not None:
            self.has_exited = True
            return f"W{stop.result.exit_code % 256 or int(stop.reason == 'fault'):02x}"
        else:
            self._session.say(str(stop.result.diagnostics[-1]))
            signal = _SIGNALS.get(stop.result.diagnostics[-1].kind, _SIGABRT)
        self._last_signal = signal
        return f"T{signal:02x}{reason}thread:1;"

    def _reason(self, stop: Stop, is_backward: bool) -> str:
        session, reason = self._session, ""
        for point, event, *_ in stop.hits:
            if isinstance(point, Watchpoint) and point.span is not None and event is not None:
                if event.job is not None:
                    session.say(access_text(session, event))
                # On RISC-V, GDB expects to stop short of the access, and steps over it itself.
                self._debugger.timeline.seek(moment_after(event) if is_backward else moment_before(event))
                return f"{point.text}:{max(event.address, point.span.start):x};"
            if isinstance(point, Catchpoint) and event is not None:
                session.say(f"Catchpoint {point.number}: {engine_event_text(session, event)}")
            else:
                reason = f"{point.text}:;"
        return reason
