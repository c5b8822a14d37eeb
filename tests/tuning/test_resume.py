import json
import os
import signal
import subprocess

import psutil
import pytest

from coralsim import CoralsimError
from coralsim.tuning import Runner, read_results, sweep
from coralsim.tuning.journal import key_of, open_journal
from tests.support import ROOT, cli_command, run_cli
from tests.tuning.grids import COUNTED, rows_of, wait_until

SAMPLES = ROOT / "tests" / "samples"


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT])
def test_a_sweep_resumes_after_it_is_killed(loop, tmp_path, ending):
    output, journal = tmp_path / "out.csv", tmp_path / "out.csv.journal"
    options = ["sweep", loop, "--max-cycles", "1e15", "-o", output, "-j", 1, "-D"]
    command = cli_command(*options, "N=2,3,4,1")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            wait_until(lambda: journal.exists() and journal.read_text().count("\n") == 4)
            workers = psutil.Process(process.pid).children()
            assert "another coralsim is working" in run_cli(*options, "N=2,3,4,1").stderr
        finally:
            os.killpg(process.pid, ending)
        errors = process.communicate()[1]
    wait_until(lambda: all(map(is_gone, workers)))
    assert "Traceback" not in errors and not output.exists()
    if ending == signal.SIGINT:
        assert process.returncode == 130 and "3 of 4 points are done, and kept" in errors

    # A mark that no run would give shows which points come from the journal. The last record is cut short.
    journal.write_text(journal.read_text().replace('"output": ""', '"output": "kept"')[:-40])
    result = run_cli(*options, "N=2,3,4,5")
    assert result.exit_code == 0 and "2 from the journal" in result.stdout
    assert [row["output"] for row in rows_of(output)] == ["kept", "kept", "", ""]
    assert len([json.loads(line) for line in journal.read_text().splitlines()]) == 5


@pytest.mark.slow
def test_other_work_is_neither_mixed_in_nor_overwritten(tmp_path):
    source, include, output = tmp_path / "main.s", tmp_path / "factor.inc", tmp_path / "out.json"
    source.write_text(COUNTED)
    include.write_text(".equ FACTOR, 2")

    def run(overwrite=False, **changes):
        options = {"settings": {"dram.latency": [10, 20]}, "loads": {"count": b"\3\0\0\0"}, **changes}
        return sweep(source, **options, runner=Runner(output=output, overwrite=overwrite, jobs=1))

    first = run()
    before = {path: path.read_bytes() for path in tmp_path.glob("out*")}
    for changes, message in [
        ({"loads": {"count": b"\4\0\0\0"}}, "different data"),
        ({"max_cycles": 999, "machine": "coralnpu-highmem"}, "different machine and max_cycles"),
        ({"settings": {"dram.latency": [10, 30]}}, r"this grid lacks \(dram.latency=20\)"),
    ]:
        with pytest.raises(CoralsimError, match=message):
            run(**changes)
    include.write_text(".equ FACTOR, 3")
    with pytest.raises(CoralsimError, match="different program"):
        run()
    assert before == {path: path.read_bytes() for path in before}

    assert run(overwrite=True).points[0].instructions == first.points[0].instructions + 9
    assert read_results(output).points[0].instructions == first.points[0].instructions + 9


def test_a_file_with_no_journal_is_left_alone(tmp_path):
    output = tmp_path / "notes.csv"
    output.write_text("mine")
    with pytest.raises(CoralsimError, match="--overwrite"), open_journal(output, {}, {}, overwrite=False):
        pass
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "mine"


@pytest.fixture
def sample(tmp_path):
    """What opens a copy of the committed journal with the given content, and the committed content."""
    results = read_results(SAMPLES / "tuning-v1.json")
    programs = {key_of(point.parameters): point.program for point in results.points}

    def points_in(content, overwrite=False):
        (tmp_path / "out.json.journal").write_bytes(content)
        with open_journal(tmp_path / "out.json", results.setup, programs, overwrite) as journal:
            return tuple(journal.points)

    return points_in, (SAMPLES / "tuning-v1.json.journal").read_bytes(), results.points


def test_a_journal_cut_anywhere_keeps_its_whole_records(sample):
    points_in, content, points = sample
    for size in [*range(0, len(content), 7), len(content) - 1, len(content)]:
        assert points_in(content[:size]) == points[: max(content[:size].count(b"\n") - 1, 0)]


def test_a_damaged_record_costs_only_itself_and_overwrite_keeps_the_same_work(sample):
    points_in, content, points = sample
    assert points_in(content.replace(b'"status": "fault"', b"\0\xff")) == points[1:]
    assert points_in(content, overwrite=True) == points


def test_a_newer_version_is_refused(sample, tmp_path):
    points_in, content, _ = sample
    with pytest.raises(CoralsimError, match="version 2.*upgrade"):
        points_in(content.replace(b'"version": 1', b'"version": 2'))
    (tmp_path / "new.json").write_text((SAMPLES / "tuning-v1.json").read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(CoralsimError, match="version 2.*upgrade"):
        read_results(tmp_path / "new.json")
