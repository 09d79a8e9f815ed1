"""Outputs are written atomically, and never replace a file of another kind."""

import os
import shutil

import numpy as np
import pytest
from helpers import DATA
from helpers.cli import invoke_cli

import omnipulse as op
from omnipulse.atomic_write import check_output_path, write_atomically

SOUNDS = [DATA / "bd_haus.flac", DATA / "bd_tek.flac"]
WRITERS = {
    "csv": lambda path: invoke_cli("matrix", *SOUNDS, "--out", path),
    "embeddings": lambda path: invoke_cli("embed", *SOUNDS, "--out", path),
    "image": lambda path: invoke_cli("compare", *SOUNDS, "--plot", path),
}
SUFFIXES = {"csv": ".txt", "embeddings": ".npz", "image": ".svg"}


@pytest.fixture(scope="module")
def other_files(tmp_path_factory):
    """The content of one file of each kind that no writer in WRITERS produces."""
    directory = tmp_path_factory.mktemp("kinds")
    shutil.copy(SOUNDS[0], directory)
    with op.Catalogue(directory / "music.db") as catalogue:
        catalogue.add(SOUNDS[0])
    op.fingerprint(SOUNDS[0]).save(directory / "fingerprint.npz")
    np.savez(directory / "arrays.npz", weights=np.ones(3))
    (directory / "notes.txt").write_text("Dear Ann, hello.\n")
    return [path.read_bytes() for path in directory.iterdir()]


@pytest.mark.parametrize("kind", WRITERS)
def test_command_replaces_only_its_own_kind(kind, other_files, tmp_path):
    path = tmp_path / f"output{SUFFIXES[kind]}"
    for content in other_files:
        path.write_bytes(content)
        result = WRITERS[kind](path)
        assert result.exit_code != 0
        assert "not overwritten" in result.stderr
        assert path.read_bytes() == content
    path.unlink()
    assert WRITERS[kind](path).exit_code == 0
    check_output_path(path, kind)
    assert list(tmp_path.iterdir()) == [path]


def test_fingerprint_does_not_replace_audio_through_a_link(tmp_path):
    audio = shutil.copy(SOUNDS[0], tmp_path)
    (tmp_path / "link.npz").symlink_to(audio)
    for path in (audio, tmp_path / "link.npz"):
        with pytest.raises(op.InputError, match="is not a fingerprint"):
            op.fingerprint(audio).save(path)
    assert (tmp_path / SOUNDS[0].name).read_bytes() == SOUNDS[0].read_bytes()


def test_input_is_not_replaced(tmp_path):
    (tmp_path / "labels.csv").write_text("a.wav,kick\n")
    os.link(tmp_path / "labels.csv", tmp_path / "alias.csv")
    with pytest.raises(op.InputError, match="also an input"):
        check_output_path(tmp_path / "alias.csv", "csv", [tmp_path / "labels.csv"])


def test_file_that_appears_during_the_write_is_kept(tmp_path):
    path = tmp_path / "out.csv"
    with pytest.raises(op.InputError), write_atomically(path, "csv"):
        shutil.copy(SOUNDS[0], path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [SOUNDS[0].read_bytes()]


def test_old_content_survives_a_failure_and_mode_survives_a_success(tmp_path):
    path = tmp_path / "old.csv"
    path.write_text("old")
    path.chmod(0o600)
    mode = path.stat().st_mode
    with pytest.raises(ZeroDivisionError), write_atomically(path, "csv") as temporary:
        temporary.write_text("partial") / 0
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    with write_atomically(path, "csv") as temporary:
        temporary.write_text("new")
    assert (path.read_text(), path.stat().st_mode) == ("new", mode)
