"""Search stored segments: select regions by their summary codes, then search only those."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Protocol, runtime_checkable

import numpy as np
lazy import faiss

from omnipulse.similarity.events import Event, iter_events
from omnipulse.similarity.frame_stream import MIN_BACKGROUND_FRAMES
from omnipulse.similarity.segment_query import Query
from omnipulse.similarity.segments import (
    SUMMARY_CODE_BYTES,
    SUMMARY_FRAMES,
    Segments,
    compute_summary_codes,
)

MAX_EXHAUSTIVE_CODES = 3600  # about an hour
MIN_CANDIDATE_CODES = 200
CANDIDATE_CODES_PER_MATCH = 8


@runtime_checkable
class SegmentStore(Protocol):
    """The part of `Catalogue` that `find_similar_segments` reads."""

    def load_segment_summaries(self) -> dict[int, bytes]: ...

    def load_segments(self, id: int) -> Segments | None: ...


def iter_stored_events(store: SegmentStore, query: Query, top: int) -> Iterator[tuple[str, Event]]:
    """Yield the events around the summary codes that are nearest to `query`, with their tracks."""
    summaries = store.load_segment_summaries()
    track_ids = list(summaries)
    offsets = np.cumsum([0, *map(len, summaries.values())]) // SUMMARY_CODE_BYTES
    codes = np.frombuffer(b"".join(summaries.values()), np.uint8).reshape(-1, SUMMARY_CODE_BYTES)
    rows = _select_codes(codes, query, max(MIN_CANDIDATE_CODES, CANDIDATE_CODES_PER_MATCH * top))
    for index, track_rows in groupby(rows, lambda row: offsets.searchsorted(row, "right") - 1):
        if not (segments := store.load_segments(track_ids[index])):
            continue  # Another process has removed the track.
        starts = (np.array(list(track_rows)) - offsets[index]) * SUMMARY_FRAMES
        for event in _search_regions(segments, starts, query):
            yield segments.track, event


def _select_codes(codes: np.ndarray, query: Query, count: int) -> np.ndarray:
    """Return the sorted rows of the `count` codes nearest to the mean example, or of all codes."""
    if len(codes) <= max(count, MAX_EXHAUSTIVE_CODES):
        return np.arange(len(codes))
    _, rows = faiss.knn_hamming(compute_summary_codes(query.centroid[None]), codes, count)
    return np.sort(rows[0])


def _search_regions(segments: Segments, starts: np.ndarray, query: Query) -> Iterator[Event]:
    """Yield the events that overlap the summary intervals at the sorted frames `starts`."""
    margin = query.window_frames + MIN_BACKGROUND_FRAMES // 2
    for region in np.split(starts, 1 + np.flatnonzero(np.diff(starts) > 2 * margin)):
        start, stop = int(region[0]), int(region[-1]) + SUMMARY_FRAMES
        offset = max(0, start - margin)
        blocks = segments.slice_frames(offset, stop + margin).iter_frames()
        for event in iter_events(blocks, query.window_frames, query.measure_distances):
            if event.start < stop - offset and event.stop > start - offset:
                yield replace(event, start=event.start + offset, stop=event.stop + offset)
