import json
import shlex
from dataclasses import replace
from itertools import product
from xml.etree import ElementTree

import pytest

from coralsim.pipeline import Operator
from coralsim.tuning import Runner, read_results, tune
from coralsim.tuning.search import _Trial
from coralsim.tuning.space import Candidate, Space
from tests.support import run_cli

ONE = Runner(jobs=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "problem",
    [
        "gemm 40 24 50 --fused --set dram.latency=60 --set dtcm.size=8KiB",
        "conv3x3 4 20 8 8 --padding valid --no-chains",
        "pointwise 4 9 20 8 --machine coralnpu-highmem",
        "add 3 700",
    ],
)
def test_the_default_and_the_rebuilt_best_take_the_reported_cycles(problem):
    result = run_cli("tune", *problem.split(), "--budget", 3, "-j", 1, "--json")
    found = json.loads(result.stdout)
    best = found["points"][0]
    assert result.exit_code == 0 and best["parameters"] == found["best"]
    default = json.loads(run_cli(*problem.split(), "--json").stdout)
    rebuilt = json.loads(run_cli(*shlex.split(found["rebuild"])[1:], "--json").stdout)
    assert rebuilt["ok"] and rebuilt["cycles"] == best["cycles"] <= default["cycles"]
    assert found["gain"] == pytest.approx(1 - rebuilt["cycles"] / default["cycles"])


@pytest.mark.slow
def test_pruning_keeps_the_best_of_all_candidates():
    fixed = {"order": "mn", "slots": 2, "placement": "banked"}
    tuning = tune("gemm", (32, 48, 32), budget=None, runner=ONE, **fixed)
    tiles = product((16, 32), (16, 32, 48), (16, 32))
    cycles = [
        Operator("gemm", (32, 48, 32), tile=tile, preload=preload, **fixed).run().cycles
        for tile, preload in product(tiles, (False, True))
    ]
    assert tuning.complete and tuning.best.cycles == min(cycles) == tuning.operator.run().cycles
    assert {point.status for point in tuning.results.points} == {"ok", "pruned"}


@pytest.mark.slow
def test_a_larger_budget_goes_on_from_the_journal(tmp_path):
    output, plot = tmp_path / "add.json", tmp_path / "add.svg"
    command = ["tune", "add", 2000, "--tile", 512, "-j", 1, "-o", output]
    run_cli(*command, "--budget", 2)
    result = run_cli(*command, "--budget", 6, "--plot", plot)
    assert "6 ok; 2 from the journal" in result.stdout and "ended by --budget" in result.stdout
    assert {point.parameters["tile"] for point in read_results(output).points} == {"512"}
    assert len(ElementTree.parse(plot).findall(".//{*}circle")) == 6 + 2
    assert "a different operator" in run_cli(*command[:2], 2001, *command[3:]).stderr


def test_neighbours_lead_to_every_candidate_of_a_tiling():
    untuned = Operator("add", (4096,), tile=(512,))
    space, seen = Space("add", untuned.shape, untuned.config, {}), [Candidate.of(untuned)]
    for candidate in seen:
        seen += [each for each in space.neighbours(candidate) if each not in seen]
    assert len(seen) == 3**3 * 2 * 2


def test_a_result_that_differs_from_numpy_is_a_failure(monkeypatch):
    untuned = Operator("add", (16,))
    report = replace(untuned.run(), mismatches=3)
    monkeypatch.setattr(Operator, "run", lambda _: report)
    point = _Trial(Space("add", untuned.shape, untuned.config, {}))(Candidate.of(untuned))
    assert point.status == "wrong" and point.failed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gemm 8 8 8 --budget -1", "--budget"),
        ("gemm 8 8 8 --buffers 0", "slots"),
        ("gemm 512 512 512 --tile 512x512x512", "available"),
        ("gemm 0 8 8", "0"),
    ],
)
def test_bad_input(arguments, message):
    result = run_cli("tune", *arguments.split())
    assert result.exit_code == 2 and message in result.stderr
