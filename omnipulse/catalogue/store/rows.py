"""A track's stored values, their conversion to and from SQL rows, and their checksums."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xxhash

from omnipulse.catalogue.records import Track

# The types of a row of `tracks`, followed by those of its row of `sources`.
COLUMN_TYPES = (
    *(int, bytes, bytes, bytes, int, int, str | None, str | None, str | None),
    *(bytes, str, float, int, int, int),
    *(str | None, int | None, int | None),
)
# Only corruption produces values beyond these limits.
MAX_DURATION_S = 1e7
MAX_TRACK_ID, MAX_STEP_COUNT = 2**39, 2**28  # Both are packed into a 64-bit FAISS label.
EMBEDDING_DTYPE = np.dtype("<f4")

type Tags = tuple[str | None, str | None, str | None]  # title, artist and album


class FileInfo(NamedTuple):
    """The location and status of a track's file."""

    path: str  # as discovered
    target: str  # with symbolic links resolved
    root: str  # the added directory or the mount point, whichever is deeper
    size: int
    mtime_ns: int
    volume: str | None = None  # the volume id of `root`; format 1 recorded none
    inode: int | None = None
    stream: int | None = None  # the index of the audio stream; None for the default one


@dataclass(frozen=True, eq=False)
class TrackFeatures:
    """The stored values that depend on the audio alone."""

    format: str
    duration: float
    bit_rate: int
    silent: bool
    binary_fingerprint: np.ndarray
    embedding: np.ndarray


class StoredTrack(NamedTuple):
    """A track with its remaining columns. If it is corrupt, only its id and path are set."""

    track: Track
    file: FileInfo
    audio_hash: bytes = b""
    n_steps: int = 0
    silent: bool = False
    is_corrupt: bool = False

    @classmethod
    def from_row(cls, row: Sequence[Any], checksum: int | None) -> StoredTrack:
        """Decode a row. Without a checksum, as in format 1, only types and ranges are checked."""
        is_intact = is_valid_row(row) if checksum is None else checksum == compute_row_checksum(row)
        if not is_intact:
            path = os.fsdecode(row[1]) if isinstance(row[1], bytes) else f"track {row[0]}"
            track = Track(row[0], path, 0.0, None, None, None, "", 0)
            return cls(track, FileInfo(path, path, path, 0, 0), is_corrupt=True)
        track_id, path, target, root, size, mtime_ns, title, artist, album = row[:9]
        audio_hash, codec, duration, bit_rate, n_steps, silent, volume, inode, stream = row[9:]
        path, target, root = map(os.fsdecode, (path, target, root))
        file = FileInfo(path, target, root, size, mtime_ns, volume, inode, stream)
        track = Track(track_id, path, duration, title, artist, album, codec, bit_rate, stream, file)
        return cls(track, file, audio_hash, n_steps, bool(silent))


def is_valid_row(row: Sequence[Any]) -> bool:
    """Check the types and ranges of a track's row: in SQLite, any column can hold any type."""
    if not all(map(isinstance, row, COLUMN_TYPES, strict=True)):
        return False
    track_id, duration, n_steps = row[0], row[11], row[13]
    return (
        0 < track_id < MAX_TRACK_ID
        and 0 < duration < MAX_DURATION_S
        and 0 <= n_steps < MAX_STEP_COUNT
    )


def encode_embedding(embedding: np.ndarray) -> bytes:
    """Return the stored form of an embedding."""
    return embedding.astype(EMBEDDING_DTYPE).tobytes()


def compute_checksum(data: bytes) -> int:
    """Return the XXH3-64 of `data`, as a signed integer that SQLite can store."""
    return int.from_bytes(xxhash.xxh3_64_digest(data), signed=True)


def compute_row_checksum(row: Sequence[Any]) -> int:
    """Return the checksum of the types and values of `row`."""
    return compute_checksum(ascii(tuple(row)).encode())
