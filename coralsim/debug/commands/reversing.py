"""Running backward."""

from coralsim.debug.commands.running import move, move_by_cycles, pass_breakpoint
from coralsim.debug.commands.table import COMMANDS, required, takes_nothing
from coralsim.debug.control.reverse_stepping import back_to_call, step_back_instruction, step_back_line
from coralsim.debug.prompt.session import Session
from coralsim.debug.replay.checkpoints import Moment
from coralsim.errors import CoralsimError


@COMMANDS.add("reverse-continue", "rc", repeats=True)
def reverse_continue(session: Session, arguments: str) -> None:
    """reverse-continue [N]

    Run backward to the previous stop. A watchpoint stops just before its write."""
    pass_breakpoint(session, arguments)
    move(session, session.debugger.backward)


@COMMANDS.add("reverse-step", "rs", repeats=True)
def reverse_step(session: Session, arguments: str) -> None:
    """reverse-step [N]

    Go back to the start of the previous source line, into calls."""
    move(session, lambda: step_back_line(session.debugger, session.frame, False), session.count(arguments))


@COMMANDS.add("reverse-next", "rn", repeats=True)
def reverse_next(session: Session, arguments: str) -> None:
    """reverse-next [N]

    Go back to the start of the previous source line, over calls."""
    move(session, lambda: step_back_line(session.debugger, session.frame, True), session.count(arguments))


@COMMANDS.add("reverse-stepi", "rsi", repeats=True)
def reverse_step_instruction(session: Session, arguments: str) -> None:
    """reverse-stepi [N]

    Undo one instruction."""
    goal = Moment(session.machine.instructions - session.count(arguments))
    move(session, lambda: session.debugger.backward(goal), by_instruction=True)


@COMMANDS.add("reverse-nexti", "rni", repeats=True)
def reverse_next_instruction(session: Session, arguments: str) -> None:
    """reverse-nexti [N]

    Undo one instruction, or a whole call."""
    move(session, lambda: step_back_instruction(session.debugger, True), session.count(arguments), True)


@COMMANDS.add("reverse-finish", repeats=True)
def reverse_finish(session: Session, arguments: str) -> None:
    """reverse-finish

    Go back to the call of the selected frame."""
    takes_nothing(arguments)
    move(session, lambda: back_to_call(session.debugger, session.frame))


@COMMANDS.add("reverse-cycle", "rsc", repeats=True)
def reverse_cycle(session: Session, arguments: str) -> None:
    """reverse-cycle [N]

    Go back to the start of the previous cycle."""
    goto(session, str(max(session.debugger.timeline.now.cycle - session.count(arguments), 0)))


@COMMANDS.add("goto")
def goto(session: Session, arguments: str) -> None:
    """goto CYCLE

    Go forward or back to the start of a cycle, past all breakpoints."""
    cycle = session.evaluate(required(arguments, "a cycle").replace(",", "")).number
    if not 0 <= cycle < 1 << 55:
        raise CoralsimError(f"there is no cycle {cycle}: they count from 0")
    move_by_cycles(session, lambda: session.debugger.go_to_cycle(int(cycle)))
