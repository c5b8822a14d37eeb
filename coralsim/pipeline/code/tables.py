"""Tables of jobs, as a network has, for operands that move from one tile to the next.

The present addresses are written into the table, and a network's own code then works through it.
"""

from collections.abc import Mapping, Sequence

from coralsim.compiler.builder import ZERO, Scalar
from coralsim.compiler.emission.table import SHARED_FUNCTION, STEP_DONE, Call, runner
from coralsim.compiler.graph import Storage
from coralsim.compiler.jobs import Address, Job, Table, Word, address_of
from coralsim.compiler.repeats import Substitutes, relocated
from coralsim.pipeline.code.writer import RETURN, SPARE, Shared, Writer

RECORD_LABEL = "jobs.record"
RUNNER = {SHARED_FUNCTION: runner(RECORD_LABEL, True)[SHARED_FUNCTION], STEP_DONE: ["mv ra, tp", "ret"]}

_TABLE = Scalar("table", 27)


def table_of(words: Sequence[Word]) -> Table:
    table = Table.of("table", len(words))
    table.words.extend(words)
    return table


def changes_for(jobs: Sequence[Job], operands: Mapping[Storage, Address], shared: Shared) -> Table:
    """For each storage that stands for an operand, `operands` says where that operand's address is kept.

    A change is a word to set, that place, and what to add. After the last come a 0 and the table of jobs.
    """
    calls = [Call(address_of(shared.label(job.routine)), job) for job in relocated(jobs, Substitutes())]
    table, changes = table_of([*(word for call in calls for word in call.words), 0]), list[Word]()
    named = [word.storage for word in table.words if isinstance(word, Address) and isinstance(word.storage, Table)]
    for each in table, *dict.fromkeys(named):
        for index, word in enumerate(each.words):
            if isinstance(word, Address) and word.storage in operands:
                changes += Address(each, 4 * index), operands[word.storage], word.offset
                each.words[index] = 0
    return table_of([*changes, 0, Address(table)])


def change_and_run(build: Writer, changes: Scalar) -> None:
    """It ends the routine."""
    word = build.load_scalar("lw", changes)
    with build.loop(1) as again:
        place, offset, following = (build.load_scalar("lw", changes, at) for at in (4, 8, 12))
        build.store_scalar("sw", build.add(build.load_scalar("lw", place), offset), word)
        build.advance(changes, 12)
        build.branch("bne", build.add(following, into=word), ZERO, again)
    build.load_scalar("lw", changes, 4, _TABLE)
    build.add(RETURN, into=SPARE)
    build.text(f"j       {SHARED_FUNCTION}")
