"""Build a catalogue's two indexes from the features in its store. See `IndexAdapter`."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import xxhash

from omnipulse.catalogue.index_cache import IndexedTracks
from omnipulse.catalogue.store import BlobTable, Store
from omnipulse.recognition.models import load_weights
from omnipulse.recognition.window_embedding import WINDOW_LENGTH
from omnipulse.recognition.window_index import WindowIndex
from omnipulse.similarity.clouds import get_embedding_width
from omnipulse.transport.embedding_index import EmbeddingIndex


class WindowIndexAdapter:
    """The index of `identify`, `scan` and `dupes`. An entry is a window."""

    suffix = ".windows.faiss"
    table = BlobTable.BINARY_FINGERPRINTS
    max_pending_entries = 4_000  # about an hour of audio, or 0.1 s of indexing

    def __init__(self, store: Store) -> None:
        self._store = store

    def get_cache_key(self) -> bytes:
        digest = xxhash.xxh3_128()
        for array in *load_weights("windows").values(), *load_weights("index").values():
            digest.update(array.tobytes())
        return digest.digest()

    def count_entries(self, tracks: IndexedTracks) -> int:
        return sum(1 + track.n_steps // WINDOW_LENGTH for track in tracks)

    def create_index(self, tracks: IndexedTracks) -> WindowIndex:
        return WindowIndex.create_empty(self.count_entries(tracks))

    def has_capacity(self, index: WindowIndex, tracks: IndexedTracks) -> bool:
        return index.has_capacity(self.count_entries(tracks))

    def update_index(
        self, index: WindowIndex, removed: IndexedTracks, added: IndexedTracks
    ) -> None:
        index.remove((track.track_id, track.n_steps) for track in removed)
        index.add(self._load_fingerprints(added))

    def read_index(self, file: BinaryIO) -> WindowIndex:
        return WindowIndex.read(file)

    def write_index(self, index: WindowIndex, file: BinaryIO) -> None:
        index.write(file)

    def _load_fingerprints(self, tracks: IndexedTracks) -> Iterator[tuple[int, np.ndarray]]:
        for track in tracks:
            bits = self._store.load_binary_fingerprint(track.track_id)
            if len(bits) not in (0, track.n_steps):
                raise self._store.make_corruption_error(track.track_id)
            yield track.track_id, bits


class EmbeddingIndexAdapter:
    """The index of `rank`. An entry is a track."""

    suffix = ".sounds.faiss"
    table = BlobTable.EMBEDDINGS
    max_pending_entries = 200

    def __init__(self, store: Store) -> None:
        self._store = store

    def get_cache_key(self) -> bytes:
        return self._store.settings.to_json().encode()

    def count_entries(self, tracks: IndexedTracks) -> int:
        return len(tracks)

    def create_index(self, tracks: IndexedTracks) -> EmbeddingIndex:
        settings = self._store.settings
        return EmbeddingIndex(get_embedding_width(settings), p=settings.p)

    def has_capacity(self, index: EmbeddingIndex, tracks: IndexedTracks) -> bool:
        return True

    def update_index(
        self, index: EmbeddingIndex, removed: IndexedTracks, added: IndexedTracks
    ) -> None:
        if removed:
            index.remove([track.track_id for track in removed])
        for track_ids, embeddings in self._store.iter_embeddings(track.track_id for track in added):
            index.insert(track_ids, embeddings)

    def read_index(self, file: BinaryIO) -> EmbeddingIndex:
        return EmbeddingIndex.from_bytes(file.read())

    def write_index(self, index: EmbeddingIndex, file: BinaryIO) -> None:
        file.write(index.to_bytes())
