"""Against a real Dask cluster on loopback, whose processes live in a folder of their own."""

import json
import os
import shutil
import socket
import subprocess
import sys

import pytest

from coralsim import CoralsimError
from coralsim.tuning import Runner, cluster, sweep
from tests.support import ROOT, run_cli
from tests.tuning.grids import COUNTED, cycles_of, wait_until

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.processes = []

    def start(self, program, *options):
        command = [sys.executable, "-m", f"distributed.cli.dask_{program}", *LOOPBACK, *options]
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(self.folder)}
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=environment, stderr=subprocess.DEVNULL))
        return self.processes[-1]

    def start_scheduler(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def start_worker(self):
        return self.start("worker", self.address, "--nthreads", "1", "--no-nanny")


@pytest.fixture
def dask(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        started.start_scheduler()
        yield started
    finally:
        for process in started.processes:
            process.kill()
            process.wait()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the cluster at .* has no worker")
def test_a_cluster_through_the_loss_of_a_worker_and_of_the_scheduler(dask, tmp_path, loop, monkeypatch):
    project = tmp_path / "project"
    project.mkdir()
    (project / "main.s").write_text(COUNTED)
    (project / "factor.inc").write_text(".equ FACTOR, 100")
    loads, latencies = {"count": b"\7\0\0\0"}, range(1, 25)
    expected = [cycles_of(project / "main.s", {"dram.latency": latency}, loads) for latency in latencies]
    first_worker = dask.start_worker()

    def replace_the_only_worker(progress):
        if progress.stage == "running":
            shutil.rmtree(project, ignore_errors=True)
            if progress.done >= 5 and first_worker.poll() is None:
                first_worker.kill()
                first_worker.wait()
                dask.start_worker()

    runner = Runner(scheduler=dask.address, progress=replace_the_only_worker)
    results = sweep(project / "main.s", settings={"dram.latency": latencies}, loads=loads, runner=runner)
    assert first_worker.returncode and [point.cycles for point in results.points] == expected

    with monkeypatch.context() as patch, pytest.raises(CoralsimError, match="another version of coralsim"):
        patch.setattr(cluster, "package_digest", lambda: "other")
        sweep(loop, defines={"N": 2}, runner=Runner(scheduler=dask.address))

    def kill_the_scheduler(progress):
        if progress.stage == "running" and progress.done >= 3:
            dask.scheduler.kill()

    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    options = {"defines": {"N": 9}, "settings": {"dram.latency": latencies}}
    output = tmp_path / "out.csv"
    with pytest.raises(CoralsimError, match="lost the Dask scheduler"):
        sweep(loop, **options, runner=Runner(output=output, scheduler=dask.address, progress=kill_the_scheduler))
    seen = []
    results = sweep(loop, **options, runner=Runner(output=output, jobs=1, progress=seen.append))
    assert seen[-1].resumed >= 3 and all(point.ok for point in results.points)


@pytest.mark.slow
@pytest.mark.parametrize("listens", [False, True])
def test_an_address_that_refuses_or_never_answers(loop, monkeypatch, listens):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        result = run_cli("sweep", loop, "--scheduler", f"127.0.0.1:{silent.getsockname()[1]}")
    assert result.exit_code == 2 and "cannot reach a Dask scheduler" in result.stderr


def test_without_dask(loop, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = run_cli("sweep", loop, "--scheduler", "127.0.0.1:0")
    assert result.exit_code == 2 and "coralsim[distributed]" in result.stderr
