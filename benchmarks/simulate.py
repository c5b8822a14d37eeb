"""Print the cycles of one run and the CPU seconds of its simulation alone, as JSON. `speed.py` starts this.

It uses only what the manual promises, so that it runs under another release too.
"""

import argparse
import json
import resource
import sys
import time

from coralsim import Machine
from coralsim.check import check
from coralsim.profile import profile

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("program")
parser.add_argument("--machine")
parser.add_argument("--set", action="append", default=[])
parser.add_argument("--max-cycles", type=int, default=10**10)
parser.add_argument("--tool", choices=["check", "profile"])
arguments = parser.parse_args()

machine = Machine(arguments.machine, dict(setting.split("=") for setting in arguments.set))
machine.load(arguments.program)
began = time.process_time()
if arguments.tool == "check":
    check(machine)
if arguments.tool == "profile":
    result = profile(machine, max_cycles=arguments.max_cycles).result
else:
    result = machine.run(max_cycles=arguments.max_cycles)
seconds = time.process_time() - began
if result.status == "fault":
    sys.exit(result.reason)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(json.dumps({"seconds": seconds, "cycles": result.cycles, "megabytes": peak}))
