"""Keep the indexes synchronised with the catalogue."""

import numpy as np
import pytest
from helpers.audio_files import write_audio
from helpers.catalogues import TUNES, add_files, execute_sql, fail_if_called, identify_tune
from helpers.cli import invoke_cli_json

import omnipulse as op
from omnipulse.catalogue import index_cache
from omnipulse.catalogue.index_adapters import WindowIndexAdapter
from omnipulse.recognition.models import load_weights


@pytest.mark.parametrize("fault", ["deleted", "stale", "flipped", "truncated", "foreign"])
def test_invalid_cache_file_is_rebuilt(db, music_directory, tmp_path, fault):
    files = sorted(tmp_path.glob("music.db.*.faiss"))
    old_bytes = [file.read_bytes() for file in files]
    assert len(files) == 2
    invoke_cli_json("remove", music_directory / "0.flac", "--db", db)
    add_files(db, write_audio(music_directory / "3.flac", TUNES[3]))
    add_files(tmp_path / "other.db", *(music_directory / f"{seed}.flac" for seed in (3, 2, 1)))
    for file, data in zip(files, old_bytes, strict=True):
        file.write_bytes(
            {
                "flipped": data[:-900] + bytes(byte ^ 16 for byte in data[-900:]),
                "truncated": data[: len(data) // 2],
                "foreign": file.with_name(file.name.replace("music", "other")).read_bytes(),
            }.get(fault, data)
        )
        if fault == "deleted":
            file.unlink()
    assert [identify_tune(db, seed) for seed in range(4)] == [
        [],
        ["1.flac"],
        ["2.flac"],
        ["3.flac"],
    ]
    (ranked,) = invoke_cli_json("rank", music_directory / "3.flac", "--db", db)
    assert [match["distance"] > 0 for match in ranked["matches"]] == [False, True, True]
    assert all(file.exists() for file in files)


def test_small_changes_do_not_rewrite_the_cache_files(db, music_directory, tmp_path, monkeypatch):
    before = [file.read_bytes() for file in sorted(tmp_path.glob("*.faiss"))]
    fail_if_called(monkeypatch, WindowIndexAdapter, "create_index")
    add_files(db, write_audio(music_directory / "3.flac", TUNES[3]))
    invoke_cli_json("remove", music_directory / "0.flac", "--db", db)
    assert (identify_tune(db, 3), identify_tune(db, 0)) == (["3.flac"], [])
    assert [file.read_bytes() for file in sorted(tmp_path.glob("*.faiss"))] == before


def test_open_catalogue_sees_other_writers_after_chdir(db, music_directory, monkeypatch):
    monkeypatch.chdir(db.parent)
    with op.Catalogue(db.name) as reader:
        monkeypatch.chdir(music_directory)
        assert reader.identify("0.flac")
        add_files(db, write_audio("3.flac", TUNES[3]))
        invoke_cli_json("remove", "0.flac", "--db", db)
        assert [bool(reader.identify(name)) for name in ("0.flac", "3.flac")] == [False, True]
        assert len(reader.rank("0.flac")) == 3
    assert not list(music_directory.glob("*.faiss"))


def test_tracks_shorter_than_a_window_do_not_trigger_rebuilds(tmp_path, monkeypatch):
    db, click = tmp_path / "a.db", write_audio(tmp_path / "click.wav", TUNES[0][:999])
    invoke_cli_json("add", click, "--db", db, "--slices", 1)
    columns = "root, size, mtime_ns, audio_hash, format, duration, bit_rate, n_steps, silent"
    execute_sql(
        db,
        f"""
            WITH RECURSIVE copies(n) AS (VALUES (1) UNION SELECT n + 1 FROM copies LIMIT 9000)
            INSERT INTO tracks (path, target, {columns})
            SELECT CAST(n AS BLOB), CAST(n AS BLOB), {columns} FROM copies, tracks;
            INSERT OR IGNORE INTO prints SELECT tracks.id, data FROM tracks, prints;
        """,
    )
    assert identify_tune(db, 1) == []
    with monkeypatch.context() as patch:
        fail_if_called(patch, WindowIndexAdapter, "create_index")
        assert identify_tune(db, 1) == []
    add_files(db, write_audio(tmp_path / "1.wav", TUNES[1]))
    assert identify_tune(db, 1) == ["1.wav"]


def test_audio_file_with_the_name_of_a_cache_is_not_replaced(music_directory, tmp_path):
    file = tmp_path / "a.db.windows.faiss"
    file.write_bytes(data := (music_directory / "0.flac").read_bytes())
    add_files(tmp_path / "a.db", music_directory)
    assert (identify_tune(tmp_path / "a.db", 1), file.read_bytes()) == (["1.flac"], data)


@pytest.mark.parametrize("changed", ["version", "windows", "index"])
def test_cache_of_another_version_or_other_weights_is_rebuilt(
    tmp_path, music_directory, monkeypatch, changed
):
    db, cache = tmp_path / "a.db", tmp_path / "a.db.windows.faiss"
    with monkeypatch.context() as patch:
        if changed == "version":
            patch.setattr(index_cache, "CACHE_FORMAT", b"")
        else:
            patch.setitem(load_weights(changed), "extra", np.ones(1))
        patch.setattr(WindowIndexAdapter, "update_index", lambda *_: None)
        add_files(db, music_directory)
        assert (cache.exists(), identify_tune(db, 1)) == (True, [])
    assert identify_tune(db, 1) == ["1.flac"]
