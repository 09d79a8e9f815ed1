"""Open missing, foreign, replaced, locked and corrupt catalogue files."""

import _thread
import os
import shutil
import sqlite3
import threading
import time
from contextlib import closing
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from helpers import RATE
from helpers.audio_files import write_audio
from helpers.catalogues import TUNES, add_files, execute_sql, identify_tune, list_names, query_sql
from helpers.cli import invoke_cli, invoke_cli_json

import omnipulse as op
from omnipulse.catalogue.store import database


def test_nonexistent_catalogue_is_reported_and_not_created(tmp_path, music_directory):
    clip = music_directory / "0.flac"
    for arguments in ["list"], ["identify", clip], ["rank", clip], ["remove", clip]:
        result = invoke_cli(*arguments, "--db", tmp_path / "new" / "typo.db")
        assert (result.exit_code, "typo.db: no such catalogue" in result.stderr) == (1, True)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("kind", ["text", "one byte", "sqlite", "wal", "newer"])
def test_foreign_or_newer_file_is_rejected_and_not_modified(db, music_directory, tmp_path, kind):
    other = tmp_path / "other" / "theirs.db"
    other.parent.mkdir()
    other.write_bytes({"text": b"notes", "one byte": b"x", "newer": db.read_bytes()}.get(kind, b""))
    scripts = {
        "sqlite": "CREATE TABLE tracks (x)",
        "wal": "PRAGMA journal_mode = WAL; CREATE TABLE t (x)",
        "newer": "PRAGMA user_version = 99",
    }
    if kind in scripts:
        execute_sql(other, scripts[kind])
    before = other.read_bytes()
    cause = "format 99 needs a newer" if kind == "newer" else "not an OmniPulse catalogue"
    for arguments in (
        ["list"],
        ["add", music_directory],
        ["identify", music_directory],
        ["remove", "--missing"],
    ):
        result = invoke_cli(*arguments, "--db", other)
        assert (result.exit_code, f"theirs.db: {cause}" in result.stderr) == (1, True)
    assert (other.read_bytes(), os.listdir(other.parent)) == (before, ["theirs.db"])


def test_corrupt_catalogue_gives_a_result_or_an_error_message(tmp_path):
    a, b = (write_audio(tmp_path / f"{seed}.wav", TUNES[seed][: 2 * RATE]) for seed in range(2))
    copy, db = shutil.copy(a, tmp_path / "copy.wav"), tmp_path / "a.db"
    invoke_cli_json("add", a, b, "--db", db, "--slices", 4)
    original, rng, failure_count = np.fromfile(db, np.uint8), np.random.default_rng(0), 0
    nonzero_offsets = np.flatnonzero(np.convolve(original > 0, np.ones(3), "same"))
    commands = ["list"], ["identify", a], ["rank", a], ["add", a, copy], ["remove", "--missing"]
    for trial in range(int(os.environ.get("OMNIPULSE_CORRUPTION_TRIALS", 60))):
        data = original.copy()
        data[rng.choice(nonzero_offsets, 3)] ^= 1 << rng.integers(8, size=3, dtype=np.uint8)
        db.write_bytes(data[: rng.integers(len(data)) if trial % 10 == 0 else None].tobytes())
        for arguments in commands:
            result = invoke_cli(*arguments, "--db", db)  # Any other exception is raised here.
            assert result.exit_code == 0 or "error: " in result.stderr
            failure_count += result.exit_code
    assert failure_count


@pytest.mark.parametrize(
    "assignment",
    [
        "tracks SET duration = duration + 1",
        "tracks SET title = CAST(x'ff' AS TEXT)",
        "tracks SET path = CAST(path || 'x' AS BLOB)",
        "tracks SET n_steps = 1e15",
        "sources SET volume = 'other'",
        "prints SET data = x'00'",
        "checksums SET checksum = checksum + 1",
    ],
)
def test_corrupt_value_is_reported_by_track_and_repaired(db, music_directory, assignment):
    expected = invoke_cli_json("list", "--db", db)
    execute_sql(db, f"UPDATE {assignment} WHERE id = 1")
    result = invoke_cli("identify", music_directory / "0.flac", "--db", db)
    assert result.exit_code == 1
    assert result.stderr.startswith(f"error: {db}: the stored data of {music_directory / '0.flac'}")
    assert add_files(db, music_directory)["0.flac"] == "rebuilt"
    assert (invoke_cli_json("list", "--db", db), identify_tune(db, 0)) == (expected, ["0.flac"])


@pytest.mark.parametrize("column", ["data FROM embeddings", "data FROM prints", "path FROM tracks"])
@pytest.mark.parametrize("command", ["add", "remove"])
def test_flipped_bit_in_the_file_is_detected_and_cleared(db, music_directory, column, command):
    file, data = music_directory / "1.flac", db.read_bytes()
    ((value,),) = query_sql(db, f"SELECT {column} WHERE id = 2")
    # A path is followed by its target only in the table, and not in SQLite's indexes.
    original = value * 2 if column.startswith("path") else value[100:132]
    db.write_bytes(data.replace(original, bytes([original[0] ^ 1]) + original[1:]))
    errors = "".join(invoke_cli(name, file, "--db", db).stderr for name in ("rank", "identify"))
    assert "1.flac is corrupt" in errors
    invoke_cli_json(command, file, "--db", db)
    (ranked,) = invoke_cli_json("rank", file, "--db", db)
    assert (ranked["matches"][0]["distance"] == 0) == (command == "add")
    assert identify_tune(db, 1) == ["1.flac"] * (command == "add")
    assert query_sql(db, "PRAGMA integrity_check") == [("ok",)]


def test_corrupt_track_is_not_copied_to_an_identical_file(db, music_directory):
    execute_sql(db, "UPDATE prints SET data = zeroblob(length(data)) WHERE id = 1")
    add_files(db, shutil.copy(music_directory / "0.flac", music_directory / "copy.flac"))
    invoke_cli_json("remove", music_directory / "0.flac", "--db", db)
    assert identify_tune(db, 0) == ["copy.flac"]


def test_altered_settings_are_reported(db):
    execute_sql(db, "UPDATE settings SET json = replace(json, '42', '43')")
    assert invoke_cli("list", "--db", db).stderr.endswith("the stored settings are corrupt\n")


def test_python_creates_a_catalogue_on_add_but_not_on_search(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    file = write_audio(tmp_path / "0.wav", TUNES[0])
    with op.Catalogue("~/new/a.db") as catalogue:
        assert (len(catalogue), catalogue.tracks()) == (0, [])
        for method in catalogue.identify, catalogue.rank, catalogue.scan, catalogue.remove:
            with pytest.raises(op.CatalogueError, match=r"a\.db: no such catalogue"):
                method(file)
        for paths in "", [file, ""], None, 5:
            with pytest.raises(op.InputError, match="expected each argument to be a path"):
                catalogue.add(paths)
        assert os.listdir() == ["0.wav"]
        catalogue.add("~/0.wav")
        assert catalogue.identify(file)
    op.Catalogue("empty.db", create=True).close()
    assert (list_names(tmp_path / "new" / "a.db"), list_names("empty.db")) == (["0.wav"], [])


@pytest.mark.parametrize("replace", [shutil.copyfile, os.replace])
def test_open_catalogue_follows_a_replaced_file(tmp_path, replace):
    db, other_db = tmp_path / "a.db", tmp_path / "b.db"
    files = [write_audio(tmp_path / f"{seed}.wav", TUNES[seed]) for seed in range(2)]
    add_files(db, files[0], "--slices", 4)
    add_files(other_db, files[1], "--slices", 8)  # with the same track id and change counter
    with op.Catalogue(db) as catalogue:
        assert catalogue.identify(files[0])
        assert catalogue.rank(files[0]) == [op.Neighbour(str(files[0]), 0)]
        replace(other_db, db)
        assert [bool(catalogue.identify(file)) for file in files] == [False, True]
        assert catalogue.rank(files[1]) == [op.Neighbour(str(files[1]), 0)]


def test_revision_changes_with_every_modification_and_only_then(db, music_directory):
    with op.Catalogue(db) as catalogue:
        revisions = [catalogue.revision]
        add_files(db, music_directory)
        with op.Catalogue(db) as other:
            assert other.revision == catalogue.revision == revisions[0]
        add_files(db, write_audio(music_directory / "0.flac", TUNES[0], tags={"title": "New"}))
        revisions.append(catalogue.revision)
        add_files(db, (music_directory / "1.flac").rename(music_directory / "moved.flac"))
        revisions.append(catalogue.revision)
        catalogue.remove(music_directory / "2.flac")
        revisions.append(catalogue.revision)
    assert (len(set(revisions)), len({value.split("-")[0] for value in revisions})) == (4, 1)


@pytest.mark.parametrize("lock", ["BEGIN EXCLUSIVE", "BEGIN IMMEDIATE", "BEGIN"])
def test_waiting_for_a_lock_can_be_interrupted(db, music_directory, lock):
    with closing(sqlite3.connect(db, isolation_level=None)) as connection:
        connection.execute(lock)
        connection.execute("SELECT * FROM tracks").fetchall()
        threading.Timer(0.3, _thread.interrupt_main).start()
        start_time = time.monotonic()
        assert "Aborted!" in invoke_cli("remove", music_directory, "--db", db).stderr
        assert time.monotonic() - start_time < database.LOCK_TIMEOUT_S / 4
    assert len(list_names(db)) == 3


def test_uri_of_a_unc_path_has_no_authority():
    uri = urlsplit(database.format_uri("//server/share/a b.db", "mode=rw"))
    assert (uri.netloc, unquote(uri.path), uri.query) == ("", "//server/share/a b.db", "mode=rw")
