"""Expanding directories: what is listed, and what is skipped."""

import shutil
from pathlib import Path

import pytest
from helpers import DATA

import omnipulse as op

pytestmark = pytest.mark.usefixtures("no_warnings")


def create_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(DATA / "elec_blip.flac", root / name)


def list_names(root, **options):
    return {Path(path).relative_to(root).as_posix() for path in op.find_audio(root, **options)}


def test_each_file_is_listed_once(tmp_path):
    create_files(tmp_path, ["b.wav", "a/no-extension", "a/Cover.JPG", "a/x.m3u"])
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "itself").symlink_to("itself")
    (tmp_path / "alias.wav").symlink_to("b.wav")
    actual = op.find_audio([tmp_path, tmp_path / "b.wav", tmp_path / "a/x.m3u"])
    assert actual == [str(tmp_path / name) for name in ("a/no-extension", "b.wav", "a/x.m3u")]


def test_empty_directory_gives_a_warning(tmp_path):
    with pytest.warns(op.OmniPulseWarning, match="no audio files"):
        assert op.find_audio(tmp_path) == []


def test_system_names_are_skipped_and_similar_album_names_are_not(tmp_path):
    albums = ["...And Justice for All", ".38 Special", ".hack", "Trash", "Recycler", "#1 Record"]
    expected = {f"{album}/01.flac" for album in albums} | {"...Baby One More Time.flac", ".5.flac"}
    system_directories = [
        *("$RECYCLE.BIN/S-1-5-21", "$Recycle.Bin", "RECYCLER", "System Volume Information"),
        *(".Trash", ".Trashes/501", "__MACOSX", ".AppleDouble", ".git"),
        *("Network Recycle Bin 1", "trashbox", "files_trashbin", ".sh_thumbnails", ".deleted"),
        *(".Trash-1000/files", "share/Trash/files", "share/Trash/info", ".thumbnails"),
        *("#recycle", "@Recycle", ".recycle", "@eaDir", ".@__thumb", "#snapshot", ".stversions"),
    ]
    create_files(tmp_path, [*expected, *(f"{name}/01.flac" for name in system_directories)])
    create_files(tmp_path, ["._01.flac", ".trashed-1700000000-01.flac"])
    assert list_names(tmp_path) == expected
    assert list_names(tmp_path / "#recycle") == {"01.flac"}


def test_unknown_extension_is_listed_only_if_it_is_audio(tmp_path):
    create_files(tmp_path, ["take.001"])
    (tmp_path / "pad.xiz").write_text("<?xml version='1.0'?><preset/>")
    (tmp_path / "lead.h2p").write_bytes(bytes(range(256)) * 9)
    (tmp_path / "main.ts").write_text("export const answer = 42;\n")
    (tmp_path / ".nomedia").touch()
    (tmp_path / "corrupt.wav").write_text("not audio")
    (tmp_path / "song.xm").write_bytes(b"Extended Module: song")
    assert list_names(tmp_path) == {"take.001", "corrupt.wav", "song.xm"}


@pytest.mark.parametrize(
    ("exclude", "expected"),
    [
        ("*.m4a", {"a.flac", "live/b.flac"}),
        ("live", {"a.flac"}),
        ("*/live/*", {"a.flac"}),
        ("live/*.flac", {"a.flac", "live/1999/c.m4a"}),
        (["a.*", "1999/"], {"live/b.flac"}),
    ],
)
def test_exclude_patterns(tmp_path, exclude, expected):
    create_files(tmp_path, ["a.flac", "live/b.flac", "live/1999/c.m4a"])
    assert list_names(tmp_path, exclude=exclude) == expected


def test_home_directory_is_expanded(tmp_path, monkeypatch):
    create_files(tmp_path, ["a.flac"])
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    assert op.find_audio("~") == [str(tmp_path / "a.flac")]


@pytest.mark.parametrize("paths", ["", None, 7, [7], b"a.wav", "a\0.wav"])
def test_invalid_paths_are_rejected(paths):
    with pytest.raises(op.InputError, match="to be a path"):
        op.find_audio(paths)
