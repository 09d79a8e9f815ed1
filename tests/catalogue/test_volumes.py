"""An offline or damaged file never loses its track. A renamed directory stands for a drive."""

import os
import shutil

import pytest
from helpers.audio_files import write_audio
from helpers.catalogues import TUNES, add_files, identify_tune, list_names
from helpers.cli import invoke_cli, invoke_cli_json
from helpers.synthesis import synthesize_music


def test_drives_that_share_a_mount_point_keep_their_tracks(db, music_directory, tmp_path):
    first_drive = music_directory.rename(tmp_path / "first")
    write_audio(music_directory / "3.flac", TUNES[3])
    write_audio(music_directory / "deleted.flac", TUNES[3][::2])
    shutil.copy2(first_drive / "0.flac", music_directory)
    shutil.copy2(first_drive / "1.flac", music_directory / "backup.flac")
    assert add_files(db, music_directory)["backup.flac"] == "added"
    (music_directory / "deleted.flac").unlink()
    result = invoke_cli("remove", "--missing", "--db", db)
    assert (result.exit_code, "kept 2 of the missing tracks" in result.stderr) == (1, True)
    assert list_names(db) == ["0.flac", "1.flac", "2.flac", "3.flac", "backup.flac"]
    invoke_cli_json("remove", "--missing", music_directory, "--db", db)
    assert list_names(db) == ["0.flac", "3.flac", "backup.flac"]


def test_file_on_another_drive_does_not_replace_a_track_with_its_path(tmp_path):
    db, file = tmp_path / "a.db", write_audio(tmp_path / "card" / "take.wav", TUNES[0])
    add_files(db, file.parent)
    status = file.stat()
    file.parent.rename(tmp_path / "first-card")
    os.utime(write_audio(file, TUNES[1]), ns=(status.st_atime_ns, status.st_mtime_ns))
    for options in [], ["--rebuild"]:
        result = invoke_cli("add", file.parent, *options, "--db", db)
        assert (result.exit_code, "on another volume" in result.stderr) == (1, True)
    assert identify_tune(db, 0) == ["take.wav"]


def test_track_is_missing_while_another_drive_has_a_file_at_its_path(db, music_directory, tmp_path):
    def list_missing_flags():
        return [
            row["missing"]
            for row in invoke_cli_json("list", "--db", db, "--db", db.parent / "b.db")
        ]

    add_files(db.parent / "b.db", write_audio(tmp_path / "z.wav", TUNES[3]))
    write_audio(music_directory / "2.flac", TUNES[3])
    assert list_missing_flags() == [False] * 4
    first_drive = music_directory.rename(tmp_path / "first")
    write_audio(music_directory / "0.flac", TUNES[3])
    shutil.copy2(first_drive / "1.flac", music_directory)
    assert list_missing_flags() == [True, False, True, False]


@pytest.mark.parametrize("copy", [shutil.copy, shutil.copy2])
def test_copy_of_an_offline_file_is_a_new_track(db, music_directory, tmp_path, copy):
    offline_directory = music_directory.rename(tmp_path / "offline")
    assert add_files(db, copy(offline_directory / "0.flac", tmp_path)) == {"0.flac": "added"}
    assert identify_tune(db, 0) == ["0.flac", "0.flac"]


def test_drive_at_a_new_mount_point_keeps_its_ids(db, music_directory, tmp_path):
    rows = invoke_cli_json("add", music_directory.rename(tmp_path / "remounted"), "--db", db)
    assert [(row["id"], row["change"]) for row in rows] == [(n, "relinked") for n in (1, 2, 3)]


@pytest.mark.parametrize("suffix", [".wav", ".flac", ".ogg", ".mp3", ".aac"])
def test_truncated_file_keeps_its_track_but_a_shorter_version_replaces_it(tmp_path, suffix):
    db, tune = tmp_path / "a.db", synthesize_music(8)
    add_files(db, file := write_audio(tmp_path / f"a{suffix}", tune))
    (expected,) = invoke_cli_json("list", "--db", db)
    os.truncate(file, file.stat().st_size * 2 // 3)
    result = invoke_cli("add", file, "--db", db)
    assert (result.exit_code, "truncated or damaged after" in result.stderr) == (1, True)
    assert invoke_cli_json("list", "--db", db) == [expected]
    assert add_files(db, write_audio(file, TUNES[1])) == {file.name: "replaced"}


def test_incomplete_file_that_grows_replaces_its_track(tmp_path):
    db, file = tmp_path / "a.db", write_audio(tmp_path / "a.wav", TUNES[0])
    data, changes = file.read_bytes(), []
    for size in len(data) // 3, len(data) // 2:
        file.write_bytes(data[:size])
        changes += add_files(db, file).values()
    assert changes == ["added", "replaced"]
