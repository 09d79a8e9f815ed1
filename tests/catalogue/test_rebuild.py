"""`add --rebuild` and `add --segments`: read stored tracks again, and convert their settings."""

import os

import pytest
from helpers.audio_files import write_audio
from helpers.catalogues import (
    TUNES,
    add_files,
    downgrade_to_format_1,
    execute_sql,
    identify_tune,
    query_sql,
    record_crash_images,
)
from helpers.cli import invoke_cli

import omnipulse as op

OLD_SETTINGS = op.Settings(cloud="frames", slices=4)
NEW_SETTINGS = op.Settings(slices=4)


def read_state(db):
    with op.Catalogue(db) as catalogue:
        ids = [track.id for track in catalogue.tracks()]
        return catalogue.settings, ids, catalogue.rank(catalogue.track(1))


@pytest.fixture
def old_db(tmp_path, music_directory):
    with op.Catalogue(tmp_path / "old.db", settings=OLD_SETTINGS) as catalogue:
        catalogue.add(music_directory)
    downgrade_to_format_1(tmp_path / "old.db")
    return tmp_path / "old.db"


def test_rebuild_detects_other_audio_with_the_same_size_and_time(tmp_path):
    db, files = tmp_path / "a.db", [write_audio(tmp_path / f"{n}.wav", TUNES[n]) for n in (0, 1)]
    add_files(db, *files)
    status = files[0].stat()
    os.utime(write_audio(files[0], TUNES[2]), ns=(status.st_atime_ns, status.st_mtime_ns))
    assert add_files(db, *files) == {"0.wav": "unchanged", "1.wav": "unchanged"}
    assert add_files(db, "--rebuild") == {"0.wav": "replaced", "1.wav": "rebuilt"}
    assert identify_tune(db, 2) == ["0.wav"]
    assert query_sql(db, "SELECT id FROM tracks ORDER BY id") == [(2,), (3,)]


def test_options_apply_on_top_of_the_stored_settings(old_db, music_directory):
    add_files(old_db, music_directory, "--slices", 4)
    add_files(old_db, "--rebuild")
    assert read_state(old_db)[0] == OLD_SETTINGS
    result = invoke_cli("add", music_directory, "--cloud", "learned", "--db", old_db)
    assert (result.exit_code, "`add --rebuild` converts it" in result.stderr) == (1, True)


def test_conversion_is_atomic_at_every_statement_and_equals_a_new_catalogue(
    old_db, music_directory, tmp_path, monkeypatch
):
    with op.Catalogue(tmp_path / "new.db", settings=NEW_SETTINGS) as catalogue:
        catalogue.add(music_directory)
    old_state, new_state = read_state(old_db), read_state(tmp_path / "new.db")
    with op.Catalogue(old_db) as reader, monkeypatch.context() as patch:
        assert reader.rank(reader.track(1)) == old_state[2]
        images = record_crash_images(patch, old_db, tmp_path)
        add_files(old_db, music_directory / "0.flac", "--rebuild", "--cloud", "learned")
        assert reader.rank(reader.track(1)) == new_state[2]
    states = list(map(read_state, images))
    old_count = states.index(new_state)
    assert states == [old_state] * old_count + [new_state] * (len(states) - old_count)
    add_files(images[old_count // 2], "--rebuild", "--cloud", "learned")
    assert read_state(images[old_count // 2]) == new_state


def test_conversion_waits_for_offline_files_and_reads_each_once(old_db, music_directory, tmp_path):
    old_state = read_state(old_db)
    offline_file = (music_directory / "1.flac").rename(tmp_path / "offline.flac")
    result = invoke_cli("add", "--rebuild", "--cloud", "learned", "--db", old_db)
    assert (result.exit_code, result.stdout.split(";")[0]) == (1, "2 rebuilt, 1 failed")
    assert all(text in result.stderr for text in ("1.flac: No such file", "keeps its current"))
    assert (read_state(old_db), identify_tune(old_db, 1)) == (old_state, ["1.flac"])

    offline_file.rename(music_directory / "1.flac")
    (music_directory / "0.flac").unlink()
    assert add_files(old_db, "--rebuild", "--cloud", "learned") == {"1.flac": "rebuilt"}
    assert read_state(old_db)[:2] == (NEW_SETTINGS, [1, 2, 3])


def test_add_stops_if_another_process_converts_the_catalogue(old_db, tmp_path):
    def convert_catalogue(*_):
        add_files(old_db, "--rebuild", "--cloud", "learned")

    files = [write_audio(tmp_path / f"{n}.wav", TUNES[3][n:]) for n in range(2)]
    with op.Catalogue(old_db) as catalogue:
        with pytest.raises(op.CatalogueError, match="another process changed the settings"):
            catalogue.add(files, on_track=convert_catalogue)
        assert len(catalogue.load_embeddings()) == 4


def test_segments_are_filled_in_repaired_and_then_always_stored(db, music_directory):
    assert query_sql(db, "SELECT id FROM segments") == []
    assert add_files(db, music_directory / "0.flac", "--segments") == {"0.flac": "rebuilt"}
    assert add_files(db, "--segments") == {"1.flac": "rebuilt", "2.flac": "rebuilt"}
    expected = query_sql(db, "SELECT * FROM segments")
    execute_sql(db, "UPDATE segments SET data = x'00' WHERE id = 2")
    write_audio(music_directory / "3.flac", TUNES[3])
    changes = add_files(db, music_directory)
    assert list(map(changes.get, sorted(changes))) == ["unchanged", "rebuilt", "unchanged", "added"]
    assert query_sql(db, "SELECT * FROM segments WHERE id < 4") == expected
    assert len(query_sql(db, "SELECT id FROM segments JOIN segment_summaries USING (id)")) == 4
