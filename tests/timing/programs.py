"""Running small programs for their timing."""

import io

from coralsim import Machine
from coralsim.machine.traces import DispatchTrace


def dispatch_trace(machine):
    stream = io.BytesIO()
    trace = DispatchTrace(stream)
    machine.attach(trace)
    assert machine.run().status == "halted"
    trace.finish()
    return stream.getvalue().decode().splitlines()


def loaded(source, settings=None, memo=True):
    machine = Machine(settings=settings)
    machine.load(source)
    if not memo:
        machine.pipeline.bypass_memo()
    return machine


def cycles_of(body, setup="", settings=None):
    """From a CSR access before `body` to one after it. Both wait until everything before them has retired."""
    machine = loaded(f"{setup}\n csrr s10, mcycle\n {body}\n csrr s11, mcycle\n mpause\n", settings)
    assert machine.run().status == "halted"
    return machine.registers["s11"] - machine.registers["s10"]
