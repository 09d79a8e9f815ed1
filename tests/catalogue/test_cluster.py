"""Add and identify through a real Dask scheduler and two worker processes, on loopback."""

import json
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest
from helpers.audio_files import write_audio
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.synthesis import synthesize_music

import omnipulse as op
from omnipulse import parallel
from omnipulse.catalogue import catalogue as catalogue_module

distributed = pytest.importorskip("distributed")
RATE = 8_000


class DaskProcesses:
    """A scheduler and its workers, each a process that a test may kill."""

    def __init__(self, stack, directory):
        self._stack, self._directory, self.workers = stack, directory, []
        file = directory / "scheduler.json"
        self._common_options = "--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", file
        self.scheduler = self._start_process("scheduler", "--port", 0)
        while not (file.exists() and file.read_text().endswith("}")):
            assert self.scheduler.poll() is None
            time.sleep(0.05)
        self.address = json.loads(file.read_text())["address"]

    def _start_process(self, role, *options):
        dashboard_options = "--dashboard-address", "127.0.0.1:0"
        module = f"distributed.cli.dask_{role}"
        arguments = map(
            str, [sys.executable, "-m", module, *self._common_options, *dashboard_options, *options]
        )
        process = subprocess.Popen(list(arguments), cwd=self._directory, stderr=subprocess.DEVNULL)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        return process

    def ensure_two_workers(self):
        self.workers = [worker for worker in self.workers if worker.poll() is None]
        while len(self.workers) < 2:
            options = "--no-nanny", "--nthreads", 2, "--local-directory", self._directory
            self.workers.append(self._start_process("worker", *options))
        with distributed.Client(self.address) as client:
            client.wait_for_workers(2, timeout=120)
        return self

    def kill_first_worker(self):
        self.workers[0].kill()
        self.workers[0].wait()


@pytest.fixture(scope="module")
def module_dask(tmp_path_factory):
    with ExitStack() as stack:
        yield DaskProcesses(stack, tmp_path_factory.mktemp("dask"))


@pytest.fixture
def dask(module_dask):
    return module_dask.ensure_two_workers()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("shards")
    for n in range(24):
        tune = synthesize_music(5, seed=n, rate=RATE)
        write_audio(root / f"clips/{n:02}.wav", tune[RATE : 4 * RATE], RATE)
        if n < 20:
            write_audio(root / f"music/{n % 2}/{n:02}.wav", tune, RATE)
    write_audio(root / "music/1/00-copy.wav", synthesize_music(5, seed=0, rate=RATE), RATE)
    for shard in "01":
        invoke_cli_json("add", root / "music" / shard, "--db", root / f"{shard}.db")
    return root


def test_add_stores_each_file_once_when_a_worker_dies(dask, root, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "TASK_COST_S", 0)
    with op.Cluster(dask.address) as cluster, op.Catalogue(tmp_path / "a.db") as catalogue:
        options = cluster.batch() | {"jobs": 1}  # so that most files are still to be sent
        tracks = catalogue.add(
            root / "music", on_track=lambda *_: dask.kill_first_worker(), **options
        )
        files = op.find_audio(root / "music")
        assert [t.track for t in tracks] == [t.track for t in catalogue.tracks()] == files
        assert catalogue.rank(files[-1], top=1) == [op.Neighbour(files[-1], 0)]


def test_add_forwards_errors_and_warnings(dask, root, tmp_path):
    (tmp_path / "bad.wav").write_text("not audio")
    (tmp_path / "truncated.wav").write_bytes((root / "clips/00.wav").read_bytes()[:30_000])
    result = invoke_cli("add", tmp_path, "--db", tmp_path / "a.db", "--scheduler", dask.address)
    assert (result.exit_code, result.stdout.startswith("1 added")) == (1, True)
    assert [line.split(": ")[:2] for line in result.stderr.splitlines()] == [
        ["error", str(tmp_path / "bad.wav")],
        ["warning", str(tmp_path / "truncated.wav")],
    ]


def test_each_shard_has_one_worker_and_results_equal_one_catalogue(dask, root, tmp_path):
    def count_open_catalogues():
        return catalogue_module._open_catalogue.cache_info().currsize

    def extract_offsets(rows):
        return [[(m["track"], round(m["offset"], 1)) for m in row["matches"]] for row in rows]

    shards = "--db", root / "0.db", "--db", root / "1.db"
    with distributed.Client(dask.address) as client:
        client.run(lambda: catalogue_module._open_catalogue.cache_clear())
        remote = invoke_cli_json("identify", root / "clips", *shards, "--scheduler", dask.address)
        assert list(client.run(count_open_catalogues).values()) == [1, 1]
    local = invoke_cli_json("identify", root / "clips", *shards)
    invoke_cli_json("add", root / "music", "--db", tmp_path / "all.db")
    merged = invoke_cli_json("identify", root / "clips", "--db", tmp_path / "all.db")
    assert extract_offsets(remote) == extract_offsets(local) == extract_offsets(merged)
    assert [len(row["matches"]) for row in remote] == [2] + [1] * 19 + [0] * 4
    assert remote[1]["matches"][0]["id"] == local[1]["matches"][0]["id"]


def test_shard_is_reassigned_when_its_worker_dies(dask, root, monkeypatch):
    monkeypatch.setattr(parallel, "TASK_COST_S", 0)
    match_counts = []
    with op.Cluster(dask.address) as cluster:
        for _, matches in cluster.identify_all(root / "clips", root.glob("?.db"), jobs=1):
            dask.kill_first_worker()
            match_counts.append(len(matches))
    assert match_counts == [2] + [1] * 19 + [0] * 4


@pytest.mark.parametrize("name", ["absent.db", "clips/00.wav"])
def test_invalid_shard_is_an_error(dask, root, name):
    shards = "--db", root / "0.db", "--db", root / name
    result = invoke_cli("identify", root / "clips", *shards, "--scheduler", dask.address)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith(f"error: {root / name}: ")


@pytest.fixture
def timeout():
    """Fail a test that waits indefinitely, with the traceback of the wait."""
    previous = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("no result within 60 s"))
    signal.alarm(60)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.skipif(not hasattr(signal, "SIGALRM"), reason="needs SIGALRM")
def test_lost_scheduler_is_reported(root, tmp_path, monkeypatch, timeout):
    monkeypatch.setattr(parallel, "TASK_COST_S", 0)
    with ExitStack() as stack:
        dask = DaskProcesses(stack, tmp_path)
        with pytest.raises(op.OmniPulseError, match="has no workers"):
            op.Cluster(dask.address, timeout_s=0.5)
        catalogue = stack.enter_context(op.Catalogue(tmp_path / "a.db"))
        add_cluster, search_cluster = (op.Cluster(dask.ensure_two_workers().address) for _ in "ab")
        results = search_cluster.identify_all(root / "clips", root / "0.db", jobs=1)
        next(results)
        options = add_cluster.batch() | {"jobs": 1}
        with pytest.raises(op.OmniPulseError, match="the scheduler was lost"), add_cluster:
            catalogue.add(root, on_track=lambda *_: dask.scheduler.kill(), **options)
        with pytest.raises(op.OmniPulseError, match="the scheduler was lost"), search_cluster:
            list(results)


def test_address_without_a_scheduler_is_reported():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        for address in f"tcp://127.0.0.1:{reserved.getsockname()[1]}", "nonsense://":
            with pytest.raises(op.OmniPulseError, match="no Dask scheduler answers"):
                op.Cluster(address, timeout_s=0.2)


def test_missing_dask_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    monkeypatch.delitem(sys.modules, "omnipulse.catalogue.dask_cluster", raising=False)
    with pytest.raises(op.OmniPulseError, match=r'pip install "\.\[cluster\]"'):
        import omnipulse.catalogue.dask_cluster  # noqa: F401
