"""Read the embeddings of a catalogue, and find the tracks that sound most like a query."""

import os
from collections.abc import Sequence

import numpy as np

from omnipulse.audio.input_file import get_clip_name, select_stream
from omnipulse.audio.loading import Clip
from omnipulse.catalogue.records import Track
from omnipulse.catalogue.shards import Shards
from omnipulse.errors import AudioError, InputError, check_path
from omnipulse.similarity.embeddings import Embeddings
from omnipulse.similarity.fingerprints import (
    Fingerprint,
    is_fingerprint_file,
    load_or_compute_fingerprint,
)

type Query = Clip | Fingerprint | Track


def embed_query(
    shards: Shards, query: Query, sample_rate: float | None, start: float | None, end: float | None
) -> np.ndarray:
    """Return the embedding of `query` from `start` to `end`. That of a whole track is stored."""
    if isinstance(query, Track):
        if start is None and end is None:
            if not len(embedding := shards.load_embedding(query.id)):
                raise AudioError(f"{query.track}: not in the catalogue")
            return embedding
        query = select_stream(query.track, query.stream)
    settings = shards.stores[0].settings
    return load_or_compute_fingerprint(
        query, settings, sample_rate=sample_rate, start=start, end=end
    ).embedding


def get_query_path(query: Query) -> str | None:
    """Return the path of the audio file that `query` represents, if any."""
    if is_fingerprint_file(query):
        query = Fingerprint.load(get_clip_name(query))
    if isinstance(query, Track | Fingerprint):
        return query.track
    return check_path("query", query) if isinstance(query, str | os.PathLike) else None


def select_track_ids(shards: Shards, directories: Sequence[str]) -> set[int]:
    """Return the ids of the tracks under `directories`, each of which must contain one."""
    track_ids = set()
    for directory in directories:
        if not (found_ids := shards.find_track_ids_under(directory)):
            raise InputError(f"{directory}: no track of the catalogue is in this directory")
        track_ids |= found_ids
    return track_ids


def load_embeddings(shards: Shards, directories: Sequence[str]) -> Embeddings:
    """Load the embeddings of all tracks, or of those under `directories`, in path order."""
    paths = {track.id: track.track for track in shards.list_tracks()}
    track_ids = paths.keys() & select_track_ids(shards, directories) if directories else paths
    rows = {
        paths[track_id]: embedding
        for batch in shards.iter_embeddings(track_ids)
        for track_id, embedding in zip(*batch, strict=True)
    }
    tracks = sorted(rows)
    return Embeddings.from_stored(tracks, [rows[t] for t in tracks], shards.stores[0].settings)


def find_nearest_tracks(
    shards: Shards,
    embedding: np.ndarray,
    *,
    top: int,
    directories: Sequence[str] = (),
    excluded_path: str | None = None,
) -> list[tuple[Track, float]]:
    """Return the `top` tracks nearest to `embedding` with their distances; ties are in path order.

    With `directories`, the tracks under them are searched exhaustively.
    """
    excluded_ids = shards.find_track_ids_under(excluded_path) if excluded_path else set()
    if directories:
        candidates = shards.measure_distances(embedding, select_track_ids(shards, directories))
    else:
        k = min(top + len(excluded_ids), max(1, shards.count_tracks()))
        candidates = shards.search_embeddings(embedding, k)
    candidates = [candidate for candidate in candidates if candidate[1] not in excluded_ids]
    max_distance = candidates[:top][-1][0] if candidates else 0
    neighbours = [
        (track, distance)
        for distance, track_id in candidates
        if distance <= max_distance and (track := shards.get_track(track_id))
    ]
    return sorted(neighbours, key=lambda pair: (pair[1], pair[0].track))[:top]
