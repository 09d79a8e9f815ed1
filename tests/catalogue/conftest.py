"""Fixtures shared by the catalogue tests."""

import pytest
from helpers.audio_files import write_audio
from helpers.catalogues import TUNES, add_files


@pytest.fixture
def music_directory(tmp_path):
    """A directory with the first three of `TUNES`, as 0.flac, 1.flac and 2.flac."""
    for seed in range(3):
        tags = {"title": f"Tune {seed}"}
        write_audio(tmp_path / "music" / f"{seed}.flac", TUNES[seed], tags=tags)
    return tmp_path / "music"


@pytest.fixture
def db(tmp_path, music_directory):
    """The path of a catalogue of `music_directory`."""
    add_files(tmp_path / "music.db", music_directory)
    return tmp_path / "music.db"
