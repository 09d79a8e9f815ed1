"""Open, migrate and keep using a format-1 catalogue."""

import os
import shutil

import pytest
from helpers import RATE
from helpers.audio_files import write_audio
from helpers.catalogues import (
    TUNES,
    add_files,
    copy_read_only,
    downgrade_to_format_1,
    execute_sql,
    identify_tune,
    list_names,
    query_sql,
    record_crash_images,
)
from helpers.cli import invoke_cli, invoke_cli_json

import omnipulse as op


def dump_format_1_tables(db):
    tables = "settings", "tracks", "prints", "embeddings", "sqlite_sequence"
    return [query_sql(db, f"SELECT * FROM {table}") for table in tables]


def search_catalogue(db):
    with op.Catalogue(db) as catalogue:
        return catalogue.identify(TUNES[1], sample_rate=RATE), catalogue.rank(catalogue.track(2))


def test_migration_needs_no_audio_and_survives_a_kill_at_any_statement(
    db, music_directory, tmp_path, monkeypatch
):
    invoke_cli_json("remove", music_directory / "2.flac", "--db", db)
    downgrade_to_format_1(db)
    expected = dump_format_1_tables(db)
    shutil.rmtree(music_directory)
    with monkeypatch.context() as patch:
        images = record_crash_images(patch, db, tmp_path)
        op.Catalogue(db).close()
    assert any(os.path.exists(f"{image}-journal") for image in images)
    versions = [query_sql(image, "PRAGMA user_version")[0][0] for image in images]
    assert versions == [1] * (len(images) - 1) + [2]
    for image in images:
        assert list_names(image) == ["0.flac", "1.flac"]
        assert dump_format_1_tables(image) == expected
        assert query_sql(image, "SELECT count(*) FROM checksums") == [(6,)]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
@pytest.mark.parametrize("format_number", [1, 2])
def test_read_only_catalogue_is_searchable_and_rejects_writes(db, format_number):
    expected = search_catalogue(db)
    assert all(expected)
    if format_number == 1:
        downgrade_to_format_1(db)
    data = db.read_bytes()
    with copy_read_only(db) as copy:
        assert search_catalogue(copy) == expected
        with op.Catalogue(copy) as catalogue:
            with pytest.raises(op.CatalogueError, match=r"music\.db: .*readonly"):
                catalogue.remove(catalogue.track(1).track)
            assert len(catalogue) == 3
        assert (copy.read_bytes(), os.listdir(copy.parent)) == (data, ["music.db"])


def test_migration_records_the_volume_of_present_files_only(db, music_directory, tmp_path):
    """Format 1 cannot tell a deleted file from one on another drive at the same mount point."""
    downgrade_to_format_1(db)
    (music_directory / "0.flac").unlink()
    assert len(list_names(db)) == 3
    (music_directory / "1.flac").unlink()
    result = invoke_cli("remove", "--missing", "--db", db)
    assert (result.exit_code, "not recorded in format 1" in result.stderr) == (1, True)
    assert list_names(db) == ["0.flac", "2.flac"]
    invoke_cli_json("remove", "--missing", music_directory, "--db", db)
    assert list_names(db) == ["2.flac"]


def test_add_records_the_volume_that_was_offline_during_migration(db, music_directory, tmp_path):
    downgrade_to_format_1(db)
    offline_directory = music_directory.rename(tmp_path / "offline")
    assert len(list_names(db)) == 3
    offline_directory.rename(music_directory)
    (music_directory / "0.flac").rename(music_directory / "moved.flac")
    write_audio(music_directory / "1.flac", TUNES[3])
    expected = {"moved.flac": "relinked", "1.flac": "replaced", "2.flac": "unchanged"}
    assert add_files(db, music_directory) == expected
    (music_directory / "2.flac").unlink()
    assert len(invoke_cli_json("remove", "--missing", "--db", db)) == 1


def test_drive_that_is_mounted_during_migration_does_not_replace_tracks(
    db, music_directory, tmp_path
):
    downgrade_to_format_1(db)
    music_directory.rename(tmp_path / "offline")
    result = invoke_cli("add", write_audio(music_directory / "0.flac", TUNES[3]), "--db", db)
    assert (result.exit_code, "on another volume" in result.stderr) == (1, True)
    assert identify_tune(db, 0) == ["0.flac"]


def test_migration_does_not_validate_a_corrupt_row(db, music_directory):
    downgrade_to_format_1(db)
    execute_sql(db, "UPDATE tracks SET duration = 9e999 WHERE id = 2")
    assert "1.flac is corrupt" in invoke_cli("list", "--db", db).stderr
    assert add_files(db, music_directory)["1.flac"] == "rebuilt"
    assert len(list_names(db)) == 3
