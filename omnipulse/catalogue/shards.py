"""One or more catalogue files, searched as one."""

import shlex
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from omnipulse.catalogue.index_adapters import EmbeddingIndexAdapter, WindowIndexAdapter
from omnipulse.catalogue.index_cache import IndexCache
from omnipulse.catalogue.records import Track
from omnipulse.catalogue.store import BlobTable, Store, StoredTrack
from omnipulse.errors import CatalogueError, InputError, warn
from omnipulse.recognition.matcher import Matcher
from omnipulse.recognition.window_index import Hits
from omnipulse.settings import Settings
from omnipulse.thread_limit import limit_threads
from omnipulse.transport.sliced_wasserstein import compute_embedding_distances

FINGERPRINT_CACHE_SIZE = 256  # tracks, of about 60 KB for a song


def to_global_id[Id: (int, np.ndarray)](local_id: Id, shard_index: int, n_shards: int) -> Id:
    """Convert a track id within one shard to an id that is unique among `n_shards`.

    A negative id, which marks an absent result, stays negative.
    """
    return local_id * n_shards + shard_index


class Shards:
    """Stores with their indexes. Every track id here is global: see `to_global_id`."""

    def __init__(self, stores: Sequence[Store]) -> None:
        self.stores = stores
        self._window_caches = [IndexCache(store, WindowIndexAdapter(store)) for store in stores]
        self._embedding_caches = [
            IndexCache(store, EmbeddingIndexAdapter(store)) for store in stores
        ]
        self._lock = threading.Lock()  # FAISS cannot search an index while it is being modified.
        self.load_binary_fingerprint = lru_cache(FINGERPRINT_CACHE_SIZE)(self._load_fingerprint)
        self._revision = ""
        self.matcher = Matcher(self._search_windows, self.load_binary_fingerprint)

    @property
    def real_paths(self) -> tuple[str, ...]:
        """The paths by which another process can open the same files."""
        return tuple(store.real_path for store in self.stores)

    def get_revision(self) -> str:
        """Return a value that changes whenever any store does."""
        return "+".join(store.get_revision() for store in self.stores)

    def require_settings(self, settings: Settings) -> None:
        """Raise `CatalogueError` unless every store has `settings`."""
        for store in self.stores:
            try:
                settings.require_same(store.settings)
            except InputError as error:
                raise CatalogueError(
                    f"{store.path}: {error}; `add --rebuild` converts it"
                ) from error

    def refresh_indexes(self) -> None:
        """Discard what was cached of the stores, if they have changed."""
        if (revision := self.get_revision()) != self._revision:
            for store in self.stores:
                store.require_file()
            self.load_binary_fingerprint.cache_clear()
            self._revision = revision

    def update_indexes(self, *, include_embeddings: bool = False) -> None:
        """Update the window indexes, and optionally the embedding indexes."""
        with self._lock, limit_threads():
            for cache in self._window_caches + self._embedding_caches * include_embeddings:
                cache.get_index()

    def count_tracks(self) -> int:
        """Return the number of tracks in all stores."""
        return sum(store.count_tracks() for store in self.stores)

    def list_stored_tracks(self) -> list[StoredTrack]:
        """List the tracks of all stores, with their file status and audio hashes."""
        return [
            self._convert_track_id(store, row)
            for store in self.stores
            for row in store.list_tracks()
        ]

    def list_tracks(self) -> list[Track]:
        """List the tracks of all stores."""
        return [stored.track for stored in self.list_stored_tracks()]

    def get_stored_track(self, track_id: int) -> StoredTrack | None:
        """Return the track with `track_id`, if any, with its file status and audio hash."""
        store, local_id = self._locate_track(track_id)
        stored = store.get_track(local_id)
        return stored and self._convert_track_id(store, stored)

    def get_track(self, track_id: int) -> Track | None:
        """Return the track with `track_id`, if any."""
        return stored.track if (stored := self.get_stored_track(track_id)) else None

    def find_track_ids_under(self, path: str) -> set[int]:
        """Find the track at `path`, or the tracks in the directory `path`."""
        return {
            self._to_global_id(store, stored.track.id)
            for store in self.stores
            for stored in store.find_tracks_under(path)
        }

    def find_tracks_by_length(self, n_steps: int, tolerance: int) -> list[int]:
        """Find the ids of the tracks whose fingerprints have `n_steps`, within `tolerance`."""
        return [
            self._to_global_id(store, local_id)
            for store in self.stores
            for local_id in store.find_track_ids_by_length(n_steps - tolerance, n_steps + tolerance)
        ]

    def load_embedding(self, track_id: int) -> np.ndarray:
        """Load a track's embedding, which is empty if the track was removed."""
        store, local_id = self._locate_track(track_id)
        return store.load_embedding(local_id)

    def iter_embeddings(self, track_ids: Iterable[int]) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield batches of ids and embeddings, for those of `track_ids` that exist."""
        self.require_settings(self.stores[0].settings)
        locations = list(map(self._locate_track, sorted(track_ids)))
        for store in self.stores:
            selected = [local_id for owner, local_id in locations if owner is store]
            for local_ids, embeddings in store.iter_embeddings(selected):
                yield self._to_global_id(store, np.array(local_ids)).tolist(), embeddings

    def measure_distances(
        self, query: np.ndarray, track_ids: Iterable[int]
    ) -> list[tuple[float, int]]:
        """Return sorted pairs of the exact distance to `query` and the track id."""
        p = self.stores[0].settings.p
        neighbours: list[tuple[float, int]] = []
        for batch_ids, embeddings in self.iter_embeddings(track_ids):
            (distances,) = compute_embedding_distances(query[None], embeddings, p=p)
            neighbours += zip(distances.astype(np.float32).tolist(), batch_ids, strict=True)
        return sorted(neighbours)

    def search_embeddings(self, query: np.ndarray, k: int) -> list[tuple[float, int]]:
        """Measure the distances of the candidates for the `k` nearest tracks."""
        self.require_settings(self.stores[0].settings)
        candidates = []
        with self._lock:
            for store, cache in zip(self.stores, self._embedding_caches, strict=True):
                local_ids = cache.get_index().find_candidates(query, k)
                candidates += self._to_global_id(store, local_ids).tolist()
        return self.measure_distances(query, candidates)

    def load_segment_summaries(self) -> dict[int, bytes]:
        """Load the segment summaries by track id, and report the tracks that have none."""
        summaries = {
            self._to_global_id(store, local_id): data
            for store in self.stores
            for blobs in store.iter_blobs(BlobTable.SEGMENT_SUMMARIES)
            for local_id, data in blobs.items()
        }
        if (unsegmented_count := self.count_tracks() - len(summaries)) > 0:
            commands = " and ".join(
                f"`omnipulse add --segments --db {shlex.quote(store.path)}`"
                for store in self.stores
            )
            if not summaries:
                raise CatalogueError(f"the catalogue has no segments: run {commands}")
            warn(f"tracks without segments are skipped ({unsegmented_count}): run {commands}")
        return summaries

    def load_segments(self, track_id: int) -> bytes:
        """Load a track's serialised segments, which are empty if it has none."""
        store, local_id = self._locate_track(track_id)
        return store.load_blob(BlobTable.SEGMENTS, local_id)

    def _to_global_id[Id: (int, np.ndarray)](self, store: Store, local_id: Id) -> Id:
        return to_global_id(local_id, self.stores.index(store), len(self.stores))

    def _convert_track_id(self, store: Store, stored: StoredTrack) -> StoredTrack:
        if len(self.stores) == 1:
            return stored
        track_id = self._to_global_id(store, stored.track.id)
        return stored._replace(track=replace(stored.track, id=track_id))

    def _locate_track(self, track_id: int) -> tuple[Store, int]:
        """Invert `to_global_id`."""
        local_id, shard_index = divmod(track_id, len(self.stores))
        return self.stores[shard_index], local_id

    def _load_fingerprint(self, track_id: int) -> np.ndarray:
        store, local_id = self._locate_track(track_id)
        return store.load_binary_fingerprint(local_id)

    def _search_windows(self, vectors: np.ndarray, *, k: int, budget: float) -> Hits:
        self.refresh_indexes()
        with self._lock:
            shard_hits = [
                cache.get_index().search(vectors, k=k, budget=budget)
                for cache in self._window_caches
            ]
        if len(shard_hits) == 1:
            return shard_hits[0]
        for shard_index, hits in enumerate(shard_hits):
            hits.track_id[:] = to_global_id(hits.track_id, shard_index, len(self.stores))
        merged = Hits._make(map(np.hstack, zip(*shard_hits, strict=True)))
        best_columns = np.argsort(-merged.similarity, axis=1)[:, :k]
        return Hits._make(np.take_along_axis(array, best_columns, 1) for array in merged)
