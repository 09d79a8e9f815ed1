"""Check catalogue integrity under SIGKILL, SIGINT, a full disk and concurrent writers."""

import json
import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest
from helpers.audio_files import write_audio
from helpers.catalogues import add_files, query_sql, record_crash_images
from helpers.cli import build_command, invoke_cli, invoke_cli_json, run_cli
from helpers.synthesis import synthesize_music

import omnipulse as op
from omnipulse.catalogue.store import database

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
RATE = 8_000


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("tunes")
    return [
        write_audio(root / f"{n:03}.wav", synthesize_music(2, seed=n, rate=RATE), RATE)
        for n in range(60)
    ]


@pytest.fixture(scope="module")
def long_files(tmp_path_factory):
    """Make enough work for `add` to start its workers."""
    root = tmp_path_factory.mktemp("long")
    first = write_audio(root / "first.wav", np.tile(synthesize_music(10, rate=RATE), 20), RATE)
    for n in range(60):
        shutil.copy(first, root / f"{n}.wav")
    return root


@contextmanager
def start_add_process(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    arguments = build_command("add", *arguments, "--json")
    with subprocess.Popen(arguments, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def parse_track_paths(output):
    return {json.loads(line)["track"] for line in output.splitlines()}


def list_paths(db):
    return {row["track"] for row in invoke_cli_json("list", "--db", db)}


def assert_searchable(db, paths):
    with op.Catalogue(db, create=False) as catalogue:
        for path in paths:
            assert catalogue.identify(path)[0].track == path
            assert catalogue.rank(path, top=1) == [op.Neighbour(path, 0)]


def assert_all_exit(processes):
    def is_running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE
        return False

    deadline = time.monotonic() + 25  # An orphan left to loky would stay for 40 s or more.
    while any(map(is_running, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not list(filter(is_running, processes))


def test_add_survives_a_kill_at_any_statement(files, tmp_path, monkeypatch):
    op.Catalogue(db := tmp_path / "a.db", create=True).close()
    with monkeypatch.context() as patch:
        images = record_crash_images(patch, db, tmp_path)
        add_files(db, *files[:2])
    assert {len(list_paths(image)) for image in images} == {0, 1, 2}
    for image in images:
        changes = list(add_files(image, *files[:2]).values())
        assert set(changes) <= {"added", "unchanged"}
    assert_searchable(images[len(images) // 2], map(str, files[:2]))


def test_add_survives_sigkill_during_a_commit(files, tmp_path):
    db, journal, previous_paths = tmp_path / "a.db", tmp_path / "a.db-journal", set()
    for delay_s in 0, 0.1, 0:
        with start_add_process(*files, "--db", db, "--jobs", 1) as process:
            while not journal.exists() and process.poll() is None:
                time.sleep(0.0002)
            time.sleep(delay_s)
            process.kill()
            reported = parse_track_paths(process.stdout.read())
        current_paths = list_paths(db)
        assert previous_paths | reported <= current_paths
        assert_searchable(db, current_paths - previous_paths)
        journal.unlink(missing_ok=True)  # A journal that survives recovery is empty.
        previous_paths = current_paths
    assert len(previous_paths) < len(files)
    rows = invoke_cli_json("add", *files, "--db", db)
    assert {row["track"] for row in rows if row["change"] == "unchanged"} == previous_paths
    assert len(list_paths(db)) == len(files)
    assert query_sql(db, "PRAGMA integrity_check") == [("ok",)]


@pytest.mark.parametrize("interruption", ["kill -9", "ctrl-c"])
def test_workers_exit_with_their_parent_and_committed_tracks_persist(
    long_files, tmp_path, interruption
):
    with start_add_process(long_files, "--db", tmp_path / "a.db", "--jobs", 2) as process:
        reported = parse_track_paths(process.stdout.readline())
        workers = psutil.Process(process.pid).children(recursive=True)
        if interruption == "kill -9":
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGINT)  # A terminal signals the whole group.
        assert len(workers) >= 2
        assert_all_exit(workers)
        assert process.wait() != 0
        if interruption == "ctrl-c":
            assert process.stderr.read().strip() == b"Aborted!"
    assert reported <= list_paths(tmp_path / "a.db") != set()


@pytest.mark.parametrize("free_kb", [0, 100])
def test_full_disk_is_reported_and_committed_tracks_persist(files, tmp_path, free_kb):
    import resource

    db = tmp_path / "a.db"
    previous_paths = {row["track"] for row in invoke_cli_json("add", *files[:2], "--db", db)}
    size_limits = (db.stat().st_size + 1024 * free_kb,) * 2
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, size_limits)}
    result = run_cli("add", *files[:50], "--db", db, "--json", "--jobs", 1, **limit)
    (line,) = result.stderr.decode().splitlines()
    assert (result.returncode, line.startswith(f"error: {db}: "), "disk" in line) == (1, True, True)
    assert previous_paths <= parse_track_paths(result.stdout) == list_paths(db)
    assert_searchable(db, list_paths(db))


def test_search_works_when_the_cache_cannot_be_written(files, tmp_path):
    import resource

    invoke_cli_json("add", *files[:2], "--db", tmp_path / "a.db")
    for cache in tmp_path.glob("*.faiss"):
        cache.unlink()
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))}
    result = run_cli(
        "identify", files[0], "--db", tmp_path / "a.db", "--json", "--jobs", 1, **limit
    )
    assert (result.stderr, len(json.loads(result.stdout)["matches"])) == (b"", 1)
    assert os.listdir(tmp_path) == ["a.db"]


def test_sqlite_page_limit_is_reported(files, tmp_path, monkeypatch):
    def connect_with_page_limit(uri, connect=database._open_connection):
        db = connect(uri)
        db.execute("PRAGMA max_page_count = 30")
        return db

    monkeypatch.setattr(database, "_open_connection", connect_with_page_limit)
    result = invoke_cli("add", *files[:30], "--db", tmp_path / "a.db")
    assert result.stderr == f"error: {tmp_path / 'a.db'}: database or disk is full\n"


def test_concurrent_writers_and_reader_lose_no_tracks(files, tmp_path):
    db, options = tmp_path / "a.db", ("--db", tmp_path / "a.db", "--jobs", 1)
    with (
        start_add_process(*files[:40], *options) as first_writer,
        start_add_process(*files[59:19:-1], *options) as second_writer,
    ):
        (first,) = parse_track_paths(first_writer.stdout.readline())
        while None in (first_writer.poll(), second_writer.poll()):
            assert_searchable(db, [first])
            time.sleep(0.05)
        for writer in first_writer, second_writer:
            assert (writer.returncode, writer.stderr.read()) == (0, b"")
    assert len(invoke_cli_json("list", "--db", db)) == 60
    assert_searchable(db, map(str, files[:60:3]))


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_stdout_on_a_full_disk_is_reported(files, tmp_path):
    arguments = build_command("add", files[0], "--db", tmp_path / "a.db", "--json")
    with open("/dev/full", "wb") as full_device:
        result = subprocess.run(arguments, stdout=full_device, stderr=subprocess.PIPE, timeout=300)
    assert result.stderr == b"error: the output cannot be written: No space left on device\n"
    assert (result.returncode, list_paths(tmp_path / "a.db")) == (1, {str(files[0])})
