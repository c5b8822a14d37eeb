import json
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest

from coralsim import CoralsimWarning
from coralsim.cli.sweep import _parse_axes
from coralsim.tuning import Point, Results, Runner, read_results, sweep
from coralsim.tuning.plot import plot_sweep
from tests.support import CORPUS, ROOT, outside_program, run_cli
from tests.tuning.grids import COUNTED, cycles_of, rows_of

ONE = Runner(jobs=1)


def test_every_point_matches_a_plain_run_and_failures_are_recorded(loop, tmp_path):
    output, plot = tmp_path / "out.csv", tmp_path / "out.svg"
    grid = ["-D", "N=0..2,5,=1+", "--set", "dram.latency=0,10,40", "--max-cycles", "2000"]
    result = run_cli("sweep", loop, *grid, "-o", output, "--plot", plot)
    rows = {(row["N"], row["dram.latency"]): row for row in rows_of(output)}
    assert result.exit_code == 1 and len(rows) == 15
    for count in (2, 5):
        for latency in (10, 40):
            row = rows[str(count), str(latency)]
            expected = cycles_of(loop, {"dram.latency": latency}, defines={"N": count})
            assert (row["status"], int(row["cycles"]), row["assumptions"]) == ("ok", expected, "DRAM")
    assert (rows["0", "10"]["status"], rows["1", "10"]["status"]) == ("fault", "limit")
    assert rows["2", "0"]["status"] == "error" and "dram.latency cannot be '0'" in rows["2", "0"]["message"]
    assert rows["'=1+", "10"]["status"] == "error"
    assert "fastest  N=2 dram.latency=10" in result.stdout
    assert len(ElementTree.parse(plot).findall(".//{*}circle")) == 15


def test_includes_and_data_reach_the_points(tmp_path):
    (tmp_path / "main.s").write_text(COUNTED)
    (tmp_path / "inc").mkdir()
    (tmp_path / "inc" / "factor.inc").write_text(".ifdef MORE\n.equ FACTOR, 3\n.else\n.equ FACTOR, 1\n.endif")
    np.save(tmp_path / "count.npy", np.int32(7))
    options = ["-I", tmp_path / "inc", "--load", f"count={tmp_path}/count.npy", "-D", "MORE=unset,1", "-j", 1]
    result = run_cli("sweep", tmp_path / "main.s", *options, "--json", "-o", tmp_path / "out.json")
    assert result.exit_code == 0
    assert [point["instructions"] for point in json.loads(result.stdout)["points"]] == [6 + 3 * 7, 6 + 3 * 21]
    assert read_results(tmp_path / "out.json").to_json() == json.loads(result.stdout)


@pytest.mark.slow
def test_each_memory_map_gets_its_own_build(tmp_path):
    (tmp_path / "map.s").write_text("la t0, x\nsw t0, 0(t0)\nmpause\n.data\nx: .zero 2000\n")
    results = sweep(
        tmp_path / "map.s", settings={"dtcm.base": [0x10000, 0x20000], "dtcm.size": ["1K", "2K"]}, runner=ONE
    )
    assert [point.status for point in results.points] == ["error", "ok", "error", "ok"]


@pytest.mark.slow
def test_an_elf_file():
    elf = min(CORPUS.rglob("*.elf"))
    results = sweep(elf, settings={"lsu.dispatch_width": [1, 4]}, runner=ONE)
    assert [point.cycles for point in results.points] == [cycles_of(elf, {"lsu.dispatch_width": n}) for n in (1, 4)]
    assert "-D cannot change" in run_cli("sweep", elf, "-D", "N=1,2").stderr


@pytest.mark.slow
def test_c_whose_points_each_get_a_copy_of_the_files(tmp_path):
    outside_program("clang")
    (tmp_path / "main.c").write_text(r"""
        #include <stdint.h>
        #include <stdio.h>
        extern volatile uint64_t tohost, fromhost;
        static int host(int call, int a, const void *b, int c, int d) {
            static volatile uint64_t words[8];
            words[0] = call, words[1] = a, words[2] = (uintptr_t)b, words[3] = c, words[4] = d;
            __asm__ volatile("" : : : "memory");
            *(volatile uint32_t *)&tohost = (uintptr_t)words;
            while (!fromhost) {}
            fromhost = 0;
            __asm__ volatile("" : : : "memory");
            return words[0];
        }
        int main(void) {
            enum { OPEN = 56, READ = 63, WRITE = 64, WRITE_ONLY = 1 };
            char text[8] = "";
            host(READ, host(OPEN, 0, "in/text", 8, 0), text, N, 0);
            host(WRITE, host(OPEN, 0, "in/text", 8, WRITE_ONLY), "xxxx", 4, 0);
            printf("%s", text);
            return N == 3;
        }
    """)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / "text").write_text("abcd")
    results = sweep(tmp_path / "main.c", defines={"N": [2, 3, "?"]}, files=tmp_path, runner=ONE)
    found = [(point.status, point.output) for point in results.points]
    assert found == [("ok", "ab"), ("fault", "abc"), ("error", "")]
    assert (tmp_path / "in" / "text").read_text() == "abcd"


@pytest.mark.slow
def test_the_checker_can_fail_a_point(tmp_path):
    (tmp_path / "race.s").write_text("""
        la t0, chain
        csrw DMA_DESC_ADDR, t0
        csrwi DMA_CTRL, START
    1:  csrr t0, DMA_COMPLETED
        .if WAIT
        beqz t0, 1b
        .endif
        lw t0, word
        mpause
        .data
    chain: .word 0x20000000, word, 4, 0, 0, 0, 0, 0
    word: .word 0
    """)
    results = sweep(tmp_path / "race.s", defines={"WAIT": [0, 1]}, check=True, runner=ONE)
    assert [point.status for point in results.points] == ["fault", "ok"]


@pytest.mark.slow
def test_a_macro_that_changes_nothing_is_pointed_out(loop):
    with pytest.warns(CoralsimWarning, match="-D M changes nothing") as caught:
        sweep(loop, defines={"N": [2, 3], "M": [1, 2]}, runner=ONE)
    assert len(caught) == 1


@pytest.mark.slow
def test_a_crashed_worker_costs_one_point_which_a_rerun_tries_again(loop, tmp_path):
    killed = []

    def kill_once(progress):
        if progress.stage == "running" and progress.done == 1 and not killed:
            killed.extend(each for each in psutil.Process().children() if "--process-name" in each.cmdline())
            killed[0].kill()

    options = {"defines": {"N": [2, 1, 3]}, "max_cycles": 10**15}
    results = sweep(loop, **options, runner=Runner(jobs=1, output=tmp_path / "out.json", progress=kill_once))
    assert [point.status for point in results.points] == ["ok", "crashed", "ok"]
    assert "signal 9" in results.points[1].message
    assert "crashed" not in (tmp_path / "out.json.journal").read_text()


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1..3,8", ["1", "2", "3", "8"]),
        ("10..35:10", ["10", "20", "30"]),
        ("1K..4KiB:x2", ["1024", "2048", "4096"]),
        ("-1..1", ["-1", "0", "1"]),
        (r'f(1,2),{3,4},"a,b",c\,d', ["f(1,2)", "{3,4}", '"a,b"', "c,d"]),
        ("007, 0x10", ["007", "0x10"]),
    ],
)
def test_lists_and_ranges(text, values):
    assert _parse_axes("-D", (f"N={text}",)) == {"N": values}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "dram.latncy=1,2"], "did you mean dram.latency"),
        (["--set", "dram.latency"], "is not KEY=VALUES"),
        (["--set", "dram.latency=0"], "dram.latency cannot be '0'"),
        (["--set", "dram.latency=1,,2"], "empty value"),
        (["-D", "N=5..1"], "not a rising range"),
        (["-D", "N=0..8:x2"], "not a rising range"),
        (["-D", "N=1..99999999999"], "more than 100,000"),
        (["-D", "N=1..1000", "-D", "M=1..1000"], "1,000,000 points"),
        (["-D", "1x=2"], "name of a macro"),
        (["-D", "N=2", "--load", "nowhere=loop.s"], "--load nowhere"),
        (["-o", "out.txt"], ".csv or .json"),
        (["-o", "missing/out.csv"], "folder is missing"),
        (["--plot", "out.png"], ".svg"),
        (["--load", "x=data.json", "-o", "data.json"], "would replace"),
        (["--scheduler", ""], "--scheduler is empty"),
        (["-j", "0"], "--jobs cannot be 0"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_file(loop, monkeypatch, options, message):
    monkeypatch.chdir(loop.parent)
    result = run_cli("sweep", "loop.s", "-o", "out.csv", *options)
    assert result.exit_code == 2 and message in result.stderr
    assert list(loop.parent.iterdir()) == [loop]


def test_users_text_stays_text(tmp_path):
    texts = ["=HYPERLINK(1)", "@x", "+a", "-a", "-5", '<b>&"\n,']
    results = Results({}, tuple(Point({"cycles": text}, "ok", cycles=1, output=f"\t{text}") for text in texts))
    (tmp_path / "out.csv").write_text(results.to_csv(), newline="")
    rows = rows_of(tmp_path / "out.csv")
    assert [row["D:cycles"] for row in rows] == ["'=HYPERLINK(1)", "'@x", "'+a", "'-a", "-5", '<b>&"\n,']
    assert rows[0]["output"] == "'\t=HYPERLINK(1)" and rows[0]["cycles"] == "1"
    assert not ElementTree.fromstring(plot_sweep(results, "<b>")).findall(".//{*}b")


def test_the_committed_results_open():
    results = read_results(ROOT / "tests" / "samples" / "tuning-v1.json")
    assert [point.status for point in results.points] == ["fault", "ok", "ok"]
    assert (results.best.parameters, results.best.instructions) == ({"N": "2", "dram.latency": 10}, 9)


@pytest.mark.slow
def test_a_script_with_no_main_guard_sweeps_from_its_own_pool_and_beside_a_signal_py(loop, tmp_path):
    (tmp_path / "signal.py").write_text("raise SystemExit('not the standard module')")
    (script := tmp_path / "scripts" / "job.py").parent.mkdir()
    script.write_text(f"""if True:
        import multiprocessing
        from coralsim.tuning import Runner, sweep

        def statuses(_):
            return [each.status for each in sweep({str(loop)!r}, defines={{"N": [2, 3]}}, runner=Runner(jobs=1)).points]

        print(multiprocessing.get_context("fork").Pool(1).map(statuses, [0]), statuses(0))
    """)
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout == "[['ok', 'ok']] ['ok', 'ok']\n", done.stderr
