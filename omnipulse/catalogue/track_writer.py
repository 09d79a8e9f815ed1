"""Decide which stored track a newly read file is, and write it without losing another."""

from functools import cache

import numpy as np

from omnipulse.catalogue.extraction import ExtractionResult, ExtractionTask, extract_features
from omnipulse.catalogue.records import Track
from omnipulse.catalogue.store import FileInfo, Store, StoredTrack, TrackFeatures
from omnipulse.catalogue.volumes import VolumeMonitor, is_absent
from omnipulse.errors import AudioError

# A file in these codecs need not declare its length, so its decoder cannot detect truncation.
HEADERLESS_CODECS = frozenset({"aac", "ac3", "eac3", "mp2", "mp3"})
TRUNCATION_MARGIN_STEPS = 32  # sub-fingerprints that the end of the audio affects
MIN_EQUAL_STEP_FRACTION = 0.9  # A new encoding changes nearly every sub-fingerprint.


class TrackWriter:
    """Writes extraction results to `store`, inside the caller's transaction."""

    def __init__(self, store: Store, volumes: VolumeMonitor) -> None:
        self._store, self._volumes = store, volumes
        # Cached, since checking every copy again for each further copy takes quadratic time.
        self._get_absent_tracks = cache(self._find_absent_tracks)

    def write_result(self, file: FileInfo, result: ExtractionResult) -> tuple[Track, str]:
        """Store one file, and return its track and its change. See `Catalogue.add`.

        Raises `AudioError`, before any write, if this would discard a track that must be kept.
        """
        store, audio_hash = self._store, result.audio_hash
        at_path = store.find_tracks_at(file)
        previous = next((t for t in at_path if t.is_corrupt or t.audio_hash == audio_hash), None)
        previous = previous or self._claim_moved_track(file, audio_hash)
        features = result.features
        if not (features or (previous and store.is_intact(previous))):
            features = self._copy_features(file, audio_hash)
        replaced = [stored for stored in at_path if stored != previous]
        for stored in replaced:
            self._check_replaceable(stored, features, result.is_damaged)

        store.delete_tracks(replaced)
        if previous and not features:
            track = store.relink_track(previous.track.id, file, result.tags)
        else:
            assert features is not None
            track = store.write_track(file, result.tags, audio_hash, features, previous)
        for table, data in result.blobs.items():
            store.write_blob(table, track.id, data)

        if not previous:
            return track, "replaced" if replaced else "added"
        old = previous.file
        is_same_file = (old.path, old.size, old.mtime_ns) == (file.path, file.size, file.mtime_ns)
        is_rebuilt = previous.is_corrupt or (is_same_file and (features or result.blobs))
        return track, "rebuilt" if is_rebuilt else "relinked"

    def _find_absent_tracks(self, audio_hash: bytes) -> list[StoredTrack]:
        tracks = self._store.find_tracks_by_hash(audio_hash)
        return [t for t in tracks if not t.is_corrupt and is_absent(t.file.target)]

    def _claim_moved_track(self, file: FileInfo, audio_hash: bytes) -> StoredTrack | None:
        """Return the track that was moved to `file`. The original of a copy may be just offline."""
        absent_tracks = self._get_absent_tracks(audio_hash)
        moved = next((t for t in absent_tracks if _is_renamed(t.file, file)), None)
        moved = moved or next((t for t in absent_tracks if self._volumes.is_online(t.file)), None)
        if moved is None:
            return None
        absent_tracks.remove(moved)
        # Another process may have changed the track since it was cached.
        return moved if moved in self._store.find_tracks_at(moved.file) else None

    def _copy_features(self, file: FileInfo, audio_hash: bytes) -> TrackFeatures | None:
        """Load the features of a track with `audio_hash`, or decode `file` if none is intact."""
        for stored in self._store.find_tracks_by_hash(audio_hash, limit=1):
            if self._store.is_intact(stored):
                return self._store.load_features(stored)
        return extract_features(ExtractionTask(file), self._store.settings).features

    def _check_replaceable(
        self, stored: StoredTrack, features: TrackFeatures | None, is_damaged: bool
    ) -> None:
        if not self._volumes.is_online(stored.file):
            cause = "the stored track with this path is other audio, and may be on another volume"
        elif features and self._is_degraded(stored, features, is_damaged):
            cause = "the file was truncated or damaged after it was added"
        else:
            return
        raise AudioError(f"{stored.file.path}: {cause}; to replace that track, `remove` it first")

    def _is_degraded(self, stored: StoredTrack, features: TrackFeatures, is_damaged: bool) -> bool:
        bits = features.binary_fingerprint
        if len(bits) > stored.n_steps:  # A recording in progress is incomplete, but grows.
            return False
        if is_damaged or features.format not in HEADERLESS_CODECS:
            return is_damaged
        prefix = bits[:-TRUNCATION_MARGIN_STEPS]
        if len(bits) == stored.n_steps or not prefix.any() or not self._store.is_intact(stored):
            return False
        stored_prefix = self._store.load_binary_fingerprint(stored.track.id)[: len(prefix)]
        is_equal = (prefix == stored_prefix).all(axis=1)[prefix.any(axis=1)]
        return bool(np.mean(is_equal) > MIN_EQUAL_STEP_FRACTION)


def _is_renamed(old: FileInfo, new: FileInfo) -> bool:
    """Recognise one file under two paths. Format 1 has no inodes, so its root must stay equal."""
    is_same_inode = old.root == new.root if old.inode is None else old.inode == new.inode
    return is_same_inode and (old.size, old.mtime_ns) == (new.size, new.mtime_ns)
