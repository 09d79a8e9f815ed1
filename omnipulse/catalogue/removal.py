"""Select the tracks to delete from a store. This needs no audio."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable

from omnipulse.audio.discovery import find_audio
from omnipulse.catalogue.store import Store, StoredTrack
from omnipulse.catalogue.volumes import VolumeMonitor, is_absent
from omnipulse.errors import AudioError, capture_warnings

type ErrorCallback = Callable[[AudioError], object]


def select_tracks_under(
    store: Store, paths: Iterable[str], on_error: ErrorCallback
) -> list[StoredTrack]:
    """Select the tracks at `paths`, which are files or directories."""
    selected: dict[int, StoredTrack] = {}
    for path in paths:
        if not (tracks := store.find_tracks_under(path)):
            on_error(AudioError(f"{path}: not in the catalogue"))
        selected |= {stored.track.id: stored for stored in tracks}
    return list(selected.values())


def select_deleted_tracks(store: Store, on_error: ErrorCallback) -> list[StoredTrack]:
    """Select the tracks whose files were deleted, and report those that may be just offline."""
    tracks_by_volume = defaultdict(list)
    for stored in store.list_tracks():
        tracks_by_volume[stored.file.root, stored.file.volume].append(stored)
    volumes, deleted = VolumeMonitor(), []
    for (root, volume), tracks in tracks_by_volume.items():
        if not (missing := list(filter(is_missing, tracks))):
            continue
        # Where inodes have no generation number, a recreated directory can have the same id.
        is_emptied = len(missing) == len(tracks) > 1 and not _contains_audio(root)
        if volumes.is_online(tracks[0].file) and not is_emptied:
            deleted += missing
        else:
            cause = "may be offline" if volume else "was not recorded in format 1"
            message = (
                f"{root}: kept {len(missing)} of the missing tracks, whose volume {cause}. "
                "If their files were deleted, name this directory after `remove --missing`"
            )
            on_error(AudioError(message))
    return deleted


def is_missing(stored: StoredTrack) -> bool:
    """Return whether a track's file exists under neither of its paths."""
    return is_absent(stored.file.path) and is_absent(stored.file.target)


def _contains_audio(directory: str) -> bool:
    with capture_warnings():
        return any(map(os.path.isfile, find_audio(directory)))
