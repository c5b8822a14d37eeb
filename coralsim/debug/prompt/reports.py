"""Where the program stands and why it stopped, in words."""

from coralsim.debug.control.debugger import Stop
from coralsim.debug.control.frames import Frame
from coralsim.debug.control.points import Breakpoint, Hit, Point, Watchpoint
from coralsim.debug.control.probe import FINISH, READ, TRAP, WRITE, Event
from coralsim.debug.prompt.session import Session, short
from coralsim.debug.values import Constant, Value, array_of, integer
from coralsim.errors import CoralsimError
from coralsim.events import Job
from coralsim.program import disassemble

_LONGEST_SHOWN_WHOLE = 32


def frame_line(session: Session, frame: Frame) -> str:
    """`0x0000001c in kernel (n=3) at kernel.c:12`. As in GDB, the address is left out at the start of a line."""
    arguments = ", ".join(f"{name}={_argument(session, frame, entry)}" for name, entry in frame.parameters().items())
    is_at_line = frame.pending is None and session.debugger.info.lines.statement_at(frame.site) is not None
    address = "" if is_at_line else f"{frame.pc:#010x} in "
    return f"{address}{frame.name} ({arguments})" + (f" at {short(frame.line)}" if frame.line else "")


def _argument(session: Session, frame: Frame, entry: object) -> str:
    try:
        value = frame.value(entry)
        return "..." if value.type.kind == "struct" or value.type.has_elements else session.show(value)
    except CoralsimError:
        return "<unreadable>"


def instruction_line(session: Session, address: int) -> str:
    machine = session.machine
    word = machine.inspect.word_at(address)
    text = "(no memory)" if word is None else disassemble(word, address, machine.program, machine.config)
    return f"{'=>' if address == machine.pc else '  '} {session.address(address)}:\t{text}"


def show_source_line(session: Session, frame: Frame, with_instruction: bool = False) -> None:
    if frame.line is not None:
        text = session.source(frame.line.file)[frame.line.line - 1 : frame.line.line]
        session.say(f"{frame.line.line}\t{text[0] if text else f'in {frame.line.file}'}")
    if frame.line is None or with_instruction:
        session.say(instruction_line(session, frame.pc))


def report_stop(session: Session, stop: Stop, is_new_frame: bool, with_instruction: bool) -> None:
    cycle, frame = session.debugger.timeline.now.cycle, session.frame
    heading = ""
    for hit in stop.hits:
        if hit.problem:
            session.say(f"Cannot test the condition of {title(hit.point).lower()}: {hit.problem}")
        if isinstance(hit.point, Breakpoint):
            heading = heading or f"{title(hit.point)}, "
        elif isinstance(hit.point, Watchpoint):
            _report_watch(session, hit, hit.point)
        elif hit.event is not None:
            session.say(f"{title(hit.point)}: {engine_event_text(session, hit.event)}")
    for finding in stop.findings:
        session.say(str(finding))
    if stop.result is not None:
        for diagnostic in stop.result.diagnostics[len(session.machine.inspect.findings) :]:
            if diagnostic not in stop.findings:
                session.say(str(diagnostic))
        if session.machine.finished:
            session.say(session.summarize(stop.result))
            return
        if stop.reason == "limit":
            session.say("To go on, raise the limit: set max-cycles N")
    elif stop.reason == "interrupted":
        session.say("Interrupted.")
    elif stop.reason == "start":
        session.say("No more reverse-execution history.")
    if is_new_frame or stop.reason != "arrived":
        session.say(f"{heading}{frame_line(session, frame)}, cycle {cycle:,}")
    show_source_line(session, frame, with_instruction)


def title(point: Point) -> str:
    if isinstance(point, Watchpoint):
        kind = {WRITE: "watchpoint", READ: "read watchpoint"}.get(point.accesses, "access watchpoint")
    else:
        kind = "breakpoint" if isinstance(point, Breakpoint) else "catchpoint"
    return f"{'temporary ' * point.temporary}{kind} {point.number}".capitalize()


def _report_watch(session: Session, hit: Hit, point: Watchpoint) -> None:
    session.say(f"{title(point)}: {point.text}")
    event, type = hit.event, point.type
    assert type is not None
    offset = 0
    if event is not None and point.span is not None:
        session.say(access_text(session, event))
        if type.size > _LONGEST_SHOWN_WHOLE:
            # Of a buffer, only the elements that were touched.
            element = type
            while element.has_elements:
                element = element.element
            element = element if 0 < element.size < type.size else integer(1, True)
            first = max(event.address - point.span.start, 0) // element.size
            end = -(-min(event.address + event.size - point.span.start, type.size) // element.size)
            type, offset = array_of(element, end - first), first * element.size
    old, new = (session.show(Value(type, Constant(data), offset)) for data in (hit.old, hit.new))
    session.say(f"Value = {new}" if hit.old == hit.new else f"Old value = {old}\nNew value = {new}")


def access_text(session: Session, event: Event) -> str:
    access = f"{'wrote' if event.kind == WRITE else 'read'} {event.size:,} byte{'s' * (event.size > 1)}"
    cause = (
        f"for {_start(session, event.job)}" if event.job else f"by the instruction at {session.code_place(event.pc)}"
    )
    place = f"at {session.address(event.address)} in cycle {event.cycle:,}"
    return f"The {session.machine.inspect.agent_name(event.agent)} {access} {place},\n  {cause}"


def _start(session: Session, job: Job) -> str:
    return start_text(session, job.number, job.pc, job.cycle)


def start_text(session: Session, number: int, pc: int, cycle: int) -> str:
    return f"{f'start {number}' if number else 'a start'}, made at {session.code_place(pc)} in cycle {cycle:,}"


def engine_event_text(session: Session, event: Event) -> str:
    job = event.job
    if job is None or event.kind == TRAP:
        return f"a trap at {session.code_place(event.pc)}: {session.machine.inspect.trap_message}"
    if event.kind == FINISH:
        verb = "failed" if job.problem else "finished"
    else:
        verb = "took" if job.number else "dropped"
    problem = f": {job.problem}" if job.problem else ""
    return f"the {session.machine.inspect.agent_name(event.agent)} {verb} {_start(session, job)}{problem}"
