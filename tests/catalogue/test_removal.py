"""Remove tracks, and keep those of an offline volume."""

import os
import shutil

import pytest
from helpers.audio_files import write_audio
from helpers.catalogues import (
    TUNES,
    add_files,
    identify_tune,
    list_names,
)
from helpers.cli import invoke_cli, invoke_cli_json


def test_all_commands_work_with_the_audio_offline(db, music_directory, tmp_path):
    moved_directory = music_directory.rename(tmp_path / "moved_directory")
    for cache in tmp_path.glob("*.faiss"):
        cache.unlink()
    assert invoke_cli("list", "--db", db).stdout.count("(missing)") == 3
    assert identify_tune(db, 1) == ["1.flac"]
    (ranked,) = invoke_cli_json(
        "rank", moved_directory / "2.flac", "--db", db, "--plot", tmp_path / "p.png"
    )
    assert ranked["matches"][0]["title"] == "Tune 2"
    assert len(invoke_cli_json("remove", music_directory / "1.flac", "--db", db)) == 1
    assert (list_names(db), identify_tune(db, 1)) == (["0.flac", "2.flac"], [])


def test_removing_a_directory_keeps_prefix_siblings_and_audio_files(db, music_directory, tmp_path):
    add_files(db, write_audio(tmp_path / "music2" / "3.flac", TUNES[3]))
    for unknown_path in tmp_path / "mus", tmp_path / "music%":
        result = invoke_cli("remove", unknown_path, "--db", db)
        assert (result.exit_code, "not in the catalogue" in result.stderr) == (1, True)
    assert len(invoke_cli_json("remove", music_directory, "--dry-run", "--db", db)) == 3
    assert len(invoke_cli_json("remove", music_directory, "--db", db)) == 3
    assert (list_names(db), len(os.listdir(music_directory))) == (["3.flac"], 3)


def test_remove_missing_removes_deleted_files(db, music_directory):
    (music_directory / "1.flac").unlink()
    assert len(invoke_cli_json("remove", "--missing", "--dry-run", "--db", db)) == 1
    assert len(list_names(db)) == 3
    invoke_cli_json("remove", "--missing", "--db", db)
    assert list_names(db) == ["0.flac", "2.flac"]


@pytest.mark.parametrize("remaining_names", [None, [], [".DS_Store", "mount-me.txt"]])
def test_remove_missing_keeps_an_offline_directory(db, music_directory, remaining_names):
    shutil.rmtree(music_directory)
    if remaining_names is not None:
        music_directory.mkdir()
        for name in remaining_names:
            (music_directory / name).touch()
    result = invoke_cli("remove", "--missing", "--db", db)
    assert (result.exit_code, len(list_names(db))) == (1, 3)
    assert f"{music_directory}: kept 3 of the missing tracks" in result.stderr


def test_remove_missing_keeps_an_offline_link_target(db, music_directory, tmp_path):
    (music_directory / "link").symlink_to(
        write_audio(tmp_path / "drive" / "3.flac", TUNES[3]).parent
    )
    add_files(db, music_directory)
    shutil.rmtree(tmp_path / "drive")
    (music_directory / "0.flac").unlink()
    assert invoke_cli("remove", "--missing", "--db", db).exit_code == 1
    assert list_names(db) == ["1.flac", "2.flac", "3.flac"]


def test_remove_missing_empties_a_directory_with_other_audio(db, music_directory):
    for file in music_directory.iterdir():
        file.unlink()
    write_audio(music_directory / "converted.wav", TUNES[0])
    assert len(invoke_cli_json("remove", "--missing", "--db", db)) == 3
