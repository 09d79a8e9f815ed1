"""Batches: ordering, isolation of failures, and the lifetime of workers."""

import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from functools import partial

import psutil
import pytest

import omnipulse as op
from omnipulse import parallel, worker_pool
from omnipulse.errors import warn

map_in_workers = partial(parallel.map_parallel, estimate_cost=lambda _: 9, jobs=2)


def compute_absolute_values(numbers):
    return [result for _, result in map_in_workers(abs, numbers)]


@pytest.mark.parametrize("jobs", [1, 2])
def test_unexpected_exception_fails_only_its_file(jobs):
    errors = []
    results = map_in_workers(int, ["1", "x.wav", "3"], jobs=jobs, on_error=errors.append)
    assert list(results) == [("1", 1), ("3", 3)]
    assert [type(error) for error in errors] == [op.AudioError]
    assert str(errors[0]).startswith("x.wav: cannot be processed: ValueError")


def test_error_that_concerns_the_batch_propagates():
    def raise_catalogue_error(path):
        raise op.CatalogueError("locked")

    with pytest.raises(op.CatalogueError):
        list(parallel.map_parallel(raise_catalogue_error, ["a.wav", "b.wav"], jobs=1))


def test_worker_crash_fails_only_its_file():
    def crash_on_one_file(path):
        return os._exit(1) if path == "3.wav" else path

    paths, errors = [f"{index}.wav" for index in range(30)], []
    results = dict(map_in_workers(crash_on_one_file, paths, on_error=errors.append))
    assert list(results.values()) == paths[:3] + paths[4:]
    assert list(map(str, errors)) == [f"3.wav: {worker_pool.WORKER_DIED_MESSAGE}"]


def test_worker_crash_without_a_file_is_reported():
    with pytest.raises(op.OmniPulseError, match="a worker process died"):
        list(map_in_workers(os._exit, [1, 1]))


def test_pool_restarts_after_a_worker_dies():
    pool = worker_pool.WorkerPool(1)
    assert isinstance(pool.submit(os._exit, 1).exception(), BrokenExecutor)
    assert pool.submit(abs, -2).result() == 2
    pool.terminate()


def test_closing_one_batch_does_not_affect_another():
    first, second = (map_in_workers(abs, range(-100, 0)) for _ in range(2))
    assert next(first) == next(second) == (-100, 100)
    first.close()
    assert [result for _, result in second] == list(range(99, 0, -1))


def test_batch_runs_inside_a_daemon_process():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(compute_absolute_values, ([-1, -2, -3],)) == [1, 2, 3]


def test_workers_follow_the_working_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(worker_pool, "_is_fork_safe", lambda: False)  # Spawned pools are reused.
    for name in "ab":
        (tmp_path / name).mkdir()
        monkeypatch.chdir(tmp_path / name)
        assert dict(map_in_workers(os.path.realpath, ["x", "y"]))["x"] == os.path.realpath("x")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("signal_name", "allow_fork"), [("SIGKILL", True), ("SIGHUP", False)])
def test_busy_workers_exit_with_their_parent(signal_name, allow_fork):
    script = f"""if True:
        import os, signal, time
        from omnipulse.worker_pool import WorkerPool
        def report_and_sleep():
            os.write(1, b"%d\\n" % os.getpid())
            time.sleep(60)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        pool = WorkerPool(2, allow_fork={allow_fork})
        for future in [pool.submit(report_and_sleep) for _ in range(2)]:
            future.result()
    """
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as parent:
        pids = [int(parent.stdout.readline()) for _ in range(2)]
        parent.send_signal(getattr(signal, signal_name))
    deadline = time.monotonic() + 20
    while any(map(is_process_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_process_running, pids))


def is_process_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_warnings_of_worker_threads_are_isolated():
    def emit_warning(name):
        barrier.wait()
        warn(name)
        barrier.wait()

    barrier = threading.Barrier(2)
    with ThreadPoolExecutor(2) as executor, warnings.catch_warnings(record=True) as caught:
        for name, _ in map_in_workers(emit_warning, "ab", executor=executor):
            assert [str(caught.pop().message), *caught] == [name]
