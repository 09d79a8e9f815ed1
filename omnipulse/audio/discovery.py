"""Expand files and directories to a list of audio files."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any, NamedTuple

from omnipulse.audio.input_file import StrPath as StrPath
from omnipulse.audio.input_file import get_selected_stream, select_stream
from omnipulse.errors import InputError, check_path, warn
lazy from omnipulse.audio.decoder import is_audio_file

# Files with these extensions are listed without being opened, so a corrupt one is reported.
AUDIO_EXTENSIONS = frozenset(
    """
    aac ac3 aif aifc aiff amr ape au bwf caf dff dsf dts eac3 flac m4a m4b m4r mka mp2 mp3 mpc oga
    ogg opus rf64 spx tak tta w64 wav wave weba wma wv
    3gp asf avi flv m2ts m4v mkv mov mp4 mpeg mpg mxf ogv vob webm wmv
    """.split()  # noqa: SIM905
)
# These are skipped without being opened. A file with any other extension is probed.
NON_AUDIO_EXTENSIONS = frozenset(
    """
    bmp gif heic ico jpeg jpg png psd svg tif tiff webp
    asx cue m3u m3u8 pls wpl xspf
    accurip ass csv doc docx htm html ini ipynb json jsonl lock log lrc md md5 nfo pdf plist py rst
    rtf sfv sha256 srt toml torrent tsv txt url vtt xls xlsx xml yaml yml
    adg adv alc als asd aup aup3 dls exs flp fst fxb fxp gig kar mid midi nka nkc nki nkm nkr nksf
    nkx ovw pat pk pkf reapeaks rpp sf2 sf3 sfk sfz syx vstpreset
    7z db db-journal db-shm db-wal dll dmg exe faiss gz npy npz rar sqlite tar zip
    """.split()  # noqa: SIM905
)
# Trash, thumbnails, snapshots and other names that systems create. Names without a prefix are
# case-sensitive, because "Recycler" and "Recycled" are also albums.
SYSTEM_NAME = re.compile(
    r"""
    (?i:\$?recycle\.bin) | RECYCLER | RECYCLED | System\ Volume\ Information  # Windows
    | \._.* | __MACOSX | Network\ Trash\ Folder | Temporary\ Items | Backups\.backupdb  # macOS
    | \.(DS_Store | Apple(DB|Desktop|Double) | Spotlight-V100 | fseventsd | TemporaryItems)
    | \.(DocumentRevisions-V100 | MobileBackups)
    | \.(?i:trash(es|-.*)? | trashed-.* | (sh_)?thumb(nail)?s | recycle(_?bin)?)  # Unix
    | lost\+found | \.(cache | config | local | nfs[0-9a-f]+ | fuse_hidden[0-9a-f]+)
    | [#@](?i:recycle) | [#@.~]snapshots? | @(eaDir|tmp|Recently-Snapshot|sharebin)  # NAS
    | Network\ Recycle\ Bin(\ \d+)? | trashbox | files_(trashbin|versions) | \.(deleted|dtrash)
    | @(Transcode|SynoDrive) | \.(SynologyWorkingDirectory | SyncArchive | @upload_cache)
    | @SynoResource | \.@__.* | \.(wdmc | zfs | streams)
    | \.(git | hg | svn | venv | tox | sync | stversions | dropbox\.cache) | node_modules  # tools
    | \.omnipulse-.* | \.syncthing\..*\.tmp
    """,
    re.VERBOSE | re.DOTALL,
)


class _Entry(NamedTuple):
    path: str
    real_path: str
    link_count: int  # symbolic links that `path` goes through


def find_audio(
    paths: StrPath | Iterable[StrPath],
    *,
    exclude: str | Iterable[str] = (),
    fingerprints: bool = False,
) -> list[str]:
    """List the files in `paths`, searching directories recursively in alphabetical order.

    Inside directories, files that are not audio and system directories such as recycle bins are
    skipped. A file named in `paths` is listed even if it is missing, so that reading it reports
    the cause. A file with several paths is listed once, by the one with the fewest symbolic links.

    Parameters
    ----------
    paths : path or iterable of paths
        Files and directories.
    exclude : str or iterable of str
        Glob patterns of files and directories to skip, such as ``"*.m4a"`` or ``"live/*"``. They
        match the end of a path.
    fingerprints : bool
        Also list ``.npz`` files.

    Returns
    -------
    list of str
    """
    patterns = _check_patterns(exclude)
    listed_extensions = AUDIO_EXTENSIONS | ({"npz"} if fingerprints else set())
    link_counts: dict[str, int] = {}  # of the visited directories, by real path

    def is_excluded(path: str) -> bool:
        return any(PurePath(os.path.abspath(path)).match(pattern) for pattern in patterns)

    def should_list(path: str) -> bool:
        extension = os.path.splitext(path)[1][1:].lower()
        return extension in listed_extensions or (
            extension not in NON_AUDIO_EXTENSIONS and is_audio_file(path)
        )

    def walk_directory(directory: _Entry) -> Iterator[_Entry]:
        if link_counts.get(directory.real_path, directory.link_count + 1) <= directory.link_count:
            return
        link_counts[directory.real_path] = directory.link_count
        try:
            children = sorted(os.scandir(directory.path), key=lambda x: (x.is_symlink(), x.name))
        except OSError:
            yield directory  # Reading it reports the cause.
            return
        for child in children:
            if SYSTEM_NAME.fullmatch(child.name) or is_excluded(child.path):
                continue
            real_path = os.path.join(directory.real_path, child.name)
            if child.is_symlink() and not os.path.exists(real_path := os.path.realpath(child)):
                continue
            entry = _Entry(child.path, real_path, directory.link_count + child.is_symlink())
            if child.is_dir():
                if not _is_desktop_trash(child):
                    yield from walk_directory(entry)
            elif child.is_file() and should_list(child.path):
                yield entry

    best_entries: dict[str, _Entry] = {}  # by real path
    is_iterable = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    for argument in paths if is_iterable else [paths]:  # type: ignore[union-attr]
        path = check_path("each input", argument)
        if is_excluded(path):
            continue
        real_path = os.path.realpath(path)
        root = _Entry(path, real_path, (real_path != os.path.abspath(path)) + os.path.islink(path))
        is_unvisited = real_path not in link_counts
        entries = list(walk_directory(root)) if os.path.isdir(path) else [root]
        if is_unvisited and not entries:
            warn(f"{path}: no audio files in this directory")
        for entry in entries:
            best = best_entries.get(entry.real_path)
            if best is None or entry.link_count < best.link_count:
                selected_path = select_stream(entry.path, get_selected_stream(argument))
                best_entries[entry.real_path] = entry._replace(path=selected_path)
    return [entry.path for entry in best_entries.values()]


def _is_desktop_trash(directory: os.DirEntry[str]) -> bool:
    """Distinguish the trash of a Linux desktop from an album named "Trash"."""
    return directory.name == "Trash" and all(
        os.path.isdir(os.path.join(directory, name)) for name in ("files", "info")
    )


def _check_patterns(exclude: Any) -> list[str]:
    is_iterable = isinstance(exclude, Iterable) and not isinstance(exclude, str)
    patterns = list(exclude) if is_iterable else [exclude]
    if not all(isinstance(pattern, str) and PurePath(pattern).parts for pattern in patterns):
        raise InputError(f"expected exclude to hold glob patterns, got {exclude!r}")
    return patterns
