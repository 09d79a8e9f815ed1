"""Keep a FAISS index synchronised with a store, and cache it in a file beside the catalogue.

The index in memory is the cache file plus the changes since that was written. It is rebuilt from
the stored features whenever the file is missing or corrupt.
"""

import hashlib
import io
from collections.abc import Collection
from contextlib import suppress
from typing import BinaryIO, Protocol

import numpy as np
import xxhash

from omnipulse.atomic_write import write_atomically
from omnipulse.catalogue.store import BlobTable, IndexedTrack, Store
from omnipulse.errors import OmniPulseError

CACHE_FORMAT = b"2"  # Raising it discards every existing cache file.
DIGEST_SIZE = 16  # bytes at the start of a cache file, which cover its content and its key

type IndexedTracks = Collection[IndexedTrack]


class IndexAdapter[Index](Protocol):
    """The operations that `IndexCache` needs from one type of index."""

    suffix: str
    table: BlobTable  # the source of the index
    max_pending_entries: int  # The cache file is rewritten once it is out of date by more.

    def get_cache_key(self) -> bytes:
        """Identify everything other than the tracks that the index depends on."""

    def count_entries(self, tracks: IndexedTracks) -> int:
        """Return the number of index entries that `tracks` need."""

    def create_index(self, tracks: IndexedTracks) -> Index:
        """Create an empty index with the capacity for `tracks`."""

    def has_capacity(self, index: Index, tracks: IndexedTracks) -> bool:
        """Return whether `index` can hold `tracks` without a rebuild."""

    def update_index(self, index: Index, removed: IndexedTracks, added: IndexedTracks) -> None:
        """Remove and insert tracks."""

    def read_index(self, file: BinaryIO) -> Index:
        """Deserialise an index."""

    def write_index(self, index: Index, file: BinaryIO) -> None:
        """Serialise an index."""


class IndexCache[Index]:
    """An index that contains exactly the tracks of `store` whenever it is requested."""

    def __init__(self, store: Store, adapter: IndexAdapter[Index]) -> None:
        self._store, self._adapter = store, adapter
        self._path = store.real_path + adapter.suffix
        self._index: Index | None = None
        self._indexed: set[IndexedTrack] = set()
        self._saved: set[IndexedTrack] = set()  # the tracks in the cache file
        self._revision, self._key = "", b""

    def get_index(self) -> Index:
        """Return the index, updated if the store has changed."""
        revision = self._store.get_revision()
        if self._index is None or revision != self._revision:
            if (key := CACHE_FORMAT + self._adapter.get_cache_key()) != self._key:
                self._index, self._key = None, key
            self._index, self._revision = self._update_index(), revision
        return self._index

    def _update_index(self) -> Index:
        adapter, expected = self._adapter, self._store.list_indexed_tracks(self._adapter.table)
        index, self._index = self._index, None  # An interrupted update must not be used.
        if index is None:
            index = self._load_file()
        if index is None or not adapter.has_capacity(index, expected):
            index, self._indexed, self._saved = adapter.create_index(expected), set(), set()
        adapter.update_index(
            index, sorted(self._indexed - expected), sorted(expected - self._indexed)
        )
        self._indexed = expected
        n_pending = adapter.count_entries(expected ^ self._saved)
        if expected and (not self._saved or n_pending > adapter.max_pending_entries):
            self._save_file(index)
        return index

    def _load_file(self) -> Index | None:
        self._indexed = self._saved = set()
        with suppress(OSError, RuntimeError, OmniPulseError), open(self._path, "rb") as file:
            if file.read(DIGEST_SIZE) == self._compute_digest(file):
                file.seek(DIGEST_SIZE)
                rows, index = np.load(file, allow_pickle=False), self._adapter.read_index(file)
                self._indexed = self._saved = set(map(IndexedTrack._make, rows.tolist()))
                return index
        return None

    def _save_file(self, index: Index) -> None:
        """Write the indexed tracks, then the index. A failure is ignored, as for any cache."""
        self._saved = self._indexed
        with (
            suppress(OmniPulseError, RuntimeError),  # FAISS reports a full disk as a RuntimeError.
            write_atomically(self._path, "index") as temporary_path,
            temporary_path.open("r+b") as file,
        ):
            file.seek(DIGEST_SIZE)
            np.save(file, np.array(sorted(self._indexed), np.int64))
            self._adapter.write_index(index, file)
            digest = self._compute_digest(file)
            file.seek(0)
            file.write(digest)

    def _compute_digest(self, file: io.BufferedIOBase) -> bytes:
        file.seek(DIGEST_SIZE)
        return hashlib.file_digest(file, lambda: xxhash.xxh3_128(self._key)).digest()
