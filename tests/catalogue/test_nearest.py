"""Rank the tracks of a catalogue."""

from pathlib import Path

import numpy as np
import pytest
from helpers import DATA
from helpers.audio_files import write_audio
from helpers.catalogues import TUNES, add_files
from helpers.cli import invoke_cli, invoke_cli_json

import omnipulse as op


def test_ranking_shards_equals_ranking_the_files(tmp_path):
    files, dbs = sorted(DATA.glob("[bt]*.flac")), [tmp_path / "a.db", tmp_path / "b.db"]
    for index, db in enumerate(dbs):
        add_files(db, *files[index::2])
    options = "--top", 6, "--db", dbs[0], "--db", dbs[1]
    (ranked,) = invoke_cli_json("rank", files[0], *options, "--plot", tmp_path / "p.png")
    expected = op.rank(files[0], files, top=7)
    assert [(m["track"], m["distance"]) for m in ranked["matches"]] == [
        (m.track, pytest.approx(m.distance, rel=1e-6)) for m in expected[:6]
    ]
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    invoke_cli_json("remove", files[0], "--db", dbs[0])
    output = invoke_cli("rank", files[0], *options, "--paths").stdout
    assert output.splitlines() == [match.track for match in expected[1:]]


def test_default_catalogue_is_ranked_only_without_paths(music_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_data_path", lambda *_, **__: tmp_path / "data")
    invoke_cli_json("add", music_directory)
    clip = music_directory / "1.flac"
    assert [len(invoke_cli_json("rank", clip, *paths)[0]["matches"]) for paths in ([], [clip])] == [
        3,
        1,
    ]
    assert invoke_cli("rank", clip, "--metric", "l2").exit_code == 2
    assert invoke_cli("rank", clip, music_directory, "--db", tmp_path / "a.db").exit_code == 1


def test_ranking_can_be_restricted_to_directories_and_exclude_the_query(db, music_directory):
    def rank_names(query, **options):
        return [Path(match.track).name for match in catalogue.rank(query, **options)]

    add_files(db, write_audio(music_directory / "live" / "3.flac", TUNES[3]))
    query = music_directory / "0.flac"
    with op.Catalogue(db) as catalogue:
        first, *others = rank_names(query)
        assert (first, len(others)) == ("0.flac", 3)
        for same_sound in query, catalogue.track(1), op.fingerprint(query):
            assert rank_names(same_sound, exclude_self=True, top=3) == others
        assert rank_names(query, directories=music_directory / "live") == ["3.flac"]
        with pytest.raises(op.InputError, match="li: no track of the catalogue"):
            catalogue.rank(query, directories=music_directory / "li")


def test_stored_embeddings_of_shards_equal_those_of_the_files(db, music_directory, tmp_path):
    add_files(tmp_path / "b.db", write_audio(music_directory / "05.flac", TUNES[3]))
    expected = op.embed_sounds(music_directory)
    with op.Catalogue(db, tmp_path / "b.db") as catalogue:
        actual = catalogue.load_embeddings()
        assert len(catalogue.load_embeddings(directories=music_directory / "05.flac")) == 1
    assert actual.tracks == expected.tracks
    np.testing.assert_allclose(actual.embeddings, expected.embeddings, atol=1e-6)
