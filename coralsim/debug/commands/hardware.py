"""The pipeline, the banks and the engines."""

from typing import Any

from coralsim.debug.commands.table import COMMANDS, INFO, takes_nothing
from coralsim.debug.prompt.reports import instruction_line, start_text
from coralsim.debug.prompt.session import Session
from coralsim.debug.replay.outlook import look_ahead
from coralsim.engines.arbiter import Arbiter
from coralsim.isa.registers import F_NAMES, X_NAMES
from coralsim.timing import causes
from coralsim.timing.retirement import NOTHING, VECTOR_END

_ASSUMED = "(its timing is an assumption)"
_LONGEST_CHAIN = 64


def _table(session: Session, rows: dict[str, object]) -> None:
    session.say("\n".join(f"{name:19} {text}" for name, text in rows.items()))


def _stall_line(number: int, length: str = "") -> str:
    cause = causes.CAUSES[number]
    return f"stall: {cause.name}{length}: {cause.explanation}"


@COMMANDS.add("why")
@INFO.add("stall")
def info_stall(session: Session, arguments: str) -> None:
    """info stall

    When the next instruction dispatches, and what it waits for."""
    takes_nothing(arguments)
    machine, now = session.machine, session.debugger.timeline.now.cycle
    if machine.finished:
        session.say("The program has ended.")
        return
    session.say(instruction_line(session, machine.pc))
    if machine.inspect.is_asleep:
        session.say(_stall_line(causes.SLEEP))
        return
    outlook, instruction = look_ahead(session.debugger.timeline), machine.inspect.instruction_at(machine.pc)
    for cause, cycles in outlook.stalls:
        session.say(_stall_line(cause, f", {cycles:,} cycle{'s' * (cycles > 1)}"))
    awaited = _pending(
        outlook.units, instruction.x_reads | instruction.x_writes, instruction.f_reads | instruction.f_writes
    )
    if awaited and outlook.dispatch_cycle > now:
        session.say(f"It waits for {awaited}.")
    if outlook.is_held_by_dma:
        session.say(_stall_line(causes.DMA_QUEUE))
    elif outlook.dispatch_cycle == now:
        session.say(f"It is not stalled, and dispatches in this cycle, {now:,}.")
    else:
        joins = "" if outlook.stalls else ", as it cannot join this cycle's instructions"
        session.say(f"This is cycle {now:,}. It dispatches in cycle {outlook.dispatch_cycle:,}{joins}.")


def _pending(units: dict[str, Any], x_mask: int = -1, f_mask: int = -1) -> str:
    names = [X_NAMES[number] for number in units["x_registers_pending"] if x_mask >> number & 1]
    return ", ".join(names + [F_NAMES[number] for number in units["f_registers_pending"] if f_mask >> number & 1])


def _lsu(session: Session, units: dict[str, Any]) -> dict[str, object]:
    accesses = [_access(session, event) for event in units["lsu_events"]]
    slot = "empty"
    if units["lsu_slot"]:
        bank = "" if units["lsu_bank"] is None else f", in bank {units['lsu_bank']}"
        slot = f"{units['lsu_slot']} {accesses.pop(0)}{', on the bus to DRAM' if units['lsu_on_ebus'] else bank}"
    return {"LSU slot": slot, "LSU queue": "; ".join([f"{units['lsu_queue']} of {units['lsu_entries']}", *accesses])}


def _access(session: Session, event: int) -> str:
    """The model knows a scalar load by its register, a store by its pc, and a vector load by neither."""
    if event == NOTHING:
        return "for a vector register"
    if event < VECTOR_END:
        return f"for {(X_NAMES + F_NAMES)[event]}"
    return f"from the instruction at {session.code_place(event - VECTOR_END & ~3)}"


@COMMANDS.add("pipeline")
@INFO.add("pipeline")
def info_pipeline(session: Session, arguments: str) -> None:
    """info pipeline

    What each unit of the core holds in this cycle, and what the next instruction waits for."""
    takes_nothing(arguments)
    timeline = session.debugger.timeline
    units = look_ahead(timeline).units
    vector = f"{units['vector_commands']} commands, {units['vector_uops']} micro-ops queued"
    rows = {
        "cycle": f"{timeline.now.cycle:,}",
        "instruction buffer": f"{units['instruction_buffer']} instructions",
        "retirement buffer": f"{units['retirement_buffer']} of {units['retirement_entries']}",
        "being written": _pending(units) or "no register",
        "divider": "busy" if units["divider_busy"] else "idle",
        "float unit": "busy" if units["float_unit_busy"] else "idle",
        **_lsu(session, units),
        "vector unit": f"{vector}, {units['vector_reorder_buffer']} in the reorder buffer",
    }
    _table(session, rows)
    info_stall(session, "")


@COMMANDS.add("lsu")
@INFO.add("lsu")
def info_lsu(session: Session, arguments: str) -> None:
    """info lsu

    The load/store unit's slot and queue."""
    takes_nothing(arguments)
    _table(session, _lsu(session, look_ahead(session.debugger.timeline).units))


@COMMANDS.add("banks")
@INFO.add("banks")
def info_banks(session: Session, arguments: str) -> None:
    """info banks

    The DTCM's banks: their addresses, their conflicts so far, and who uses each in this cycle."""
    takes_nothing(arguments)
    arbiter, users = Arbiter(session.machine.config), look_ahead(session.debugger.timeline).bank_users
    session.say(f"DTCM banks in cycle {session.debugger.timeline.now.cycle:,} (their timing is an assumption)")
    session.say(f"bank  {'addresses':34}conflicts  used by")
    for bank, conflicts in enumerate(session.machine.describe_engines()["conflicts_by_bank"]):
        start, period = arbiter.base + bank * arbiter.stripe, arbiter.stripe * arbiter.banks
        addresses = f"{start:#x}-{start + arbiter.stripe - 1:#x}" + (f", every {period:#x}" * (period < arbiter.size))
        session.say(f"{bank:<6}{addresses:34}{conflicts:>9,}  {', '.join(users.get(bank, ['nobody']))}")


def _engine_rows(engine: dict[str, Any]) -> dict[str, object]:
    counts = ", ".join(f"{engine[name]:,} {name}" for name in ("started", "finished", "failed", "dropped"))
    rows: dict[str, object] = {
        "status": ", ".join(name for name in ("busy", "done", "error") if engine[name]) or "idle",
        "starts": counts,
        "cycles": f"{engine['busy_cycles']:,} busy, {engine['conflict_cycles']:,} of them refused by a bank",
    }
    return rows | ({"last problem": engine["last_problem"]} if engine["last_problem"] else {})


def _start(session: Session, job: dict[str, Any]) -> str:
    return start_text(session, job["number"], job["pc"], job["cycle"])


@COMMANDS.add("dma")
@INFO.add("dma")
def info_dma(session: Session, arguments: str) -> None:
    """info dma [ADDRESS]

    The DMA's queue, each start with its chain of descriptors. With an address, the chain that begins there."""
    if arguments:
        _show_chain(session, _chain_at(session, session.evaluate(arguments).whole & 0xFFFFFFFF))
        return
    dma = session.machine.describe_engines()["dma"]
    session.say(f"DMA {_ASSUMED}")
    _table(session, _engine_rows(dma))
    for position, job in enumerate(dma["jobs"]):
        progress = (
            "fetching a descriptor" if dma["phase"] == "fetch" else f"{dma['phase']}, {dma['remaining']:,} bytes left"
        )
        session.say(f"{'queued' if position else f'running ({progress})'}: {_start(session, job)}")
        _show_chain(session, _chain_at(session, job["first_descriptor"]) if position else dma["chain"])


def _chain_at(session: Session, address: int) -> list[dict[str, Any]]:
    return session.machine.inspect.descriptor_chain(address, _LONGEST_CHAIN)


def _show_chain(session: Session, chain: list[dict[str, Any]]) -> None:
    address = session.address
    for each in chain:
        notes = [name.replace("_", " ") for name in ("fixed_source", "fixed_destination", "polls") if each[name]]
        notes += [f"{each['beat_bytes']}-byte beats"] * (each["beat_bytes"] > 1)
        transfer = f"{each['length']:,} bytes from {address(each['source'])} to {address(each['destination'])}"
        session.say(f"  descriptor {address(each['address'])}: {', '.join([transfer, *notes])}")
    if not chain:
        session.say("  no descriptor: its address is not in memory, or not aligned to 32 bytes")
    elif chain[-1]["next"]:
        session.say(f"  and on to {address(chain[-1]['next'])}")


@INFO.add("matrix")
def info_matrix(session: Session, arguments: str) -> None:
    """info matrix

    The matrix engine's job and progress, or else its registers."""
    takes_nothing(arguments)
    engine = session.machine.describe_engines()["matrix"]
    job = engine["jobs"][0] if engine["jobs"] else engine["registers"]
    rows = _engine_rows(engine) | {"MACs": f"{engine['macs']:,}"}
    if engine["jobs"]:
        rows["running"] = _start(session, job)
    modes = [name.replace("_", " ") for name in ("accumulate", "a_unsigned", "b_unsigned") if job.get(name)]
    rows["shape"] = ", ".join([f"M {job['m']}, N {job['n']}, K {job['k']}", *modes])
    for name in "abo":
        stride = job[f"stride_{name}"]
        rows[name.upper()] = f"{session.address(job[name])}, " + (
            f"rows {stride:,} bytes apart" if stride else "packed"
        )
    for stage in ("computing", "writing"):
        if engine[stage]:
            rows[stage] = "the block at " + ", ".join(f"{name} {number}" for name, number in engine[stage].items())
    session.say(f"Matrix engine {_ASSUMED}")
    _table(session, rows)


@INFO.add("plugins", "devices")
def info_plugins(session: Session, arguments: str) -> None:
    """info plugins

    The variables of the plug-ins, and the jobs and registers of their devices."""
    takes_nothing(arguments)
    inspect = session.machine.inspect
    if (variables := inspect.plugin_variables) is None:
        session.say("The machine has no plug-in.")
        return
    for name, value in variables.items():
        session.say(f"{name:19} {value}")
    for name, device in session.machine.describe_engines()["devices"].items():
        session.say(f"{name} {_ASSUMED}")
        running = {"running": _start(session, device["jobs"][0])} if device["jobs"] else {}
        registers = {f"register {name}": hex(value) for name, value in inspect.device_registers(name).items()}
        _table(session, _engine_rows(device) | running | registers)


@INFO.add("engines")
def info_engines(session: Session, arguments: str) -> None:
    """info engines

    Both engines."""
    takes_nothing(arguments)
    info_dma(session, "")
    session.say()
    info_matrix(session, "")


@INFO.add("cycles", "program", "record")
def info_cycles(session: Session, arguments: str) -> None:
    """info cycles

    The present cycle and count of instructions, and the size of the history."""
    takes_nothing(arguments)
    timeline = session.debugger.timeline
    rows: dict[str, object] = {
        "cycle": f"{timeline.now.cycle:,}" + (", and the program has ended" * session.machine.finished),
        "instructions": f"{timeline.now.instructions:,}",
        "history": f"{len(timeline.checkpoints)} checkpoints, {timeline.checkpoints.size / 1e6:.1f} MB",
    }
    _table(session, rows)


@INFO.add("findings", "check")
def info_findings(session: Session, arguments: str) -> None:
    """info findings

    The warnings up to this moment, and with --check the errors."""
    takes_nothing(arguments)
    nothing = "Nothing so far." + " To look for races, start with --check." * (session.debugger.checker is None)
    session.say("\n".join(map(str, session.machine.inspect.findings)) or nothing)
