"""Add new, moved, re-tagged and modified files."""

import os
import shutil
from pathlib import Path

import pytest
from helpers.audio_files import write_audio
from helpers.catalogues import TUNES, add_files, fail_if_called, identify_tune, list_names
from helpers.cli import invoke_cli, invoke_cli_json

from omnipulse.catalogue import extraction


def test_unchanged_files_are_not_reopened(db, music_directory, monkeypatch):
    before = db.read_bytes()
    fail_if_called(monkeypatch, extraction, "open_audio")
    assert set(add_files(db, music_directory).values()) == {"unchanged"}
    assert db.read_bytes() == before


@pytest.mark.parametrize("order", ["link directory file", "directory-link directory", "file link"])
def test_file_with_several_links_is_one_track_under_its_real_path(tmp_path, order):
    file = write_audio(tmp_path / "music" / "z" / "real.wav", TUNES[0])
    paths = {"file": file, "directory": tmp_path / "music"}
    for name, target in ("link", file), ("directory-link", paths["directory"]):
        paths[name] = tmp_path / name
        paths[name].symlink_to(target)
    (tmp_path / "music" / "a").mkdir()
    (tmp_path / "music" / "a" / "loop").symlink_to(paths["directory"])
    (tmp_path / "music" / "a" / "early.wav").symlink_to(file)
    rows = invoke_cli_json("add", *map(paths.get, order.split()), "--db", tmp_path / "a.db")
    assert [row["track"] for row in rows] == [str(file)]
    assert add_files(tmp_path / "a.db", paths["link"]) == {"real.wav": "unchanged"}


def test_moved_and_retagged_files_are_relinked_without_decoding(db, music_directory, monkeypatch):
    ids = {row["id"] for row in invoke_cli_json("list", "--db", db)}
    (music_directory / "0.flac").rename(music_directory / "moved.flac")
    write_audio(
        music_directory / "1.flac", TUNES[1], tags={"title": "Renamed", "artist": "Someone"}
    )
    fail_if_called(monkeypatch, extraction, "stream_scalogram")
    assert add_files(db, music_directory) == {
        "moved.flac": "relinked",
        "1.flac": "relinked",
        "2.flac": "unchanged",
    }
    rows = invoke_cli_json("list", "--db", db)
    assert {row["id"] for row in rows} == ids
    assert (rows[0]["title"], rows[0]["artist"]) == ("Renamed", "Someone")
    assert identify_tune(db, 0) == ["moved.flac"]


def test_modified_file_replaces_its_fingerprint(db, music_directory):
    write_audio(music_directory / "0.flac", TUNES[3])
    assert add_files(db, music_directory)["0.flac"] == "replaced"
    assert (len(list_names(db)), identify_tune(db, 0), identify_tune(db, 3)) == (3, [], ["0.flac"])


def test_swapped_files_swap_fingerprints(tmp_path):
    a, b = (write_audio(tmp_path / f"{seed}.wav", TUNES[seed]) for seed in range(2))
    add_files(tmp_path / "a.db", a, b)
    a.write_bytes((old_bytes := a.read_bytes()) and b.read_bytes())
    b.write_bytes(old_bytes)
    add_files(tmp_path / "a.db", a, b)
    assert [identify_tune(tmp_path / "a.db", seed) for seed in range(2)] == [["1.wav"], ["0.wav"]]


def test_identical_files_are_all_listed_and_ties_are_sorted_by_path(db, music_directory):
    for name in "z.flac", "+.flac":
        assert add_files(db, shutil.copy(music_directory / "0.flac", music_directory / name)) == {
            name: "added"
        }
    assert identify_tune(db, 0) == ["+.flac", "0.flac", "z.flac"]
    (ranked,) = invoke_cli_json("rank", music_directory / "z.flac", "--db", db, "--top", 2)
    assert [Path(match["track"]).name for match in ranked["matches"]] == ["+.flac", "0.flac"]


def test_invalid_file_does_not_stop_the_batch(tmp_path, music_directory):
    (music_directory / "0-bad.wav").write_text("not audio")
    result = invoke_cli("add", music_directory, tmp_path / "absent.wav", "--db", tmp_path / "a.db")
    assert result.exit_code == 1
    assert [name in result.stderr for name in ("0-bad.wav", "absent.wav")] == [True, True]
    assert result.stdout.startswith("3 added, 2 failed; 3 tracks")


def test_excluded_files_are_skipped(tmp_path, music_directory):
    write_audio(music_directory / "live" / "3.flac", TUNES[3])
    changes = add_files(tmp_path / "a.db", music_directory, "--exclude", "live", "--exclude", "1.*")
    assert list(changes) == ["0.flac", "2.flac"]


def test_special_characters_in_names_and_tags_are_preserved(tmp_path):
    name = "caf\udce9 '?#%.flac"
    write_audio(tmp_path / "plain.flac", TUNES[0], tags={"title": "\x1b[2J'); --"}).rename(
        tmp_path / name
    )
    db = tmp_path / "a?mode=ro#%41.db"
    add_files(db, tmp_path / name)
    assert (list_names(db), identify_tune(db, 0)) == ([name], [name])
    assert "\\x1b[2J'); --" in invoke_cli("list", "--db", db).stdout


def test_catalogue_keeps_its_settings(tmp_path, music_directory):
    invoke_cli_json("add", music_directory / "0.flac", "--db", tmp_path / "a.db", "--slices", 16)
    add_files(tmp_path / "a.db", music_directory)
    result = invoke_cli("add", music_directory, "--db", tmp_path / "a.db", "--slices", 32)
    assert (result.exit_code, "slices=16 instead of 32" in result.stderr) == (1, True)


def test_pipe_is_rejected_without_being_opened(music_directory, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.wav")
    result = invoke_cli("add", pipe, music_directory / "0.flac", "--db", tmp_path / "a.db")
    assert "pipe.wav: a pipe or a device cannot be a track" in result.stderr
    assert (result.exit_code, "1 added" in result.stdout) == (1, True)
