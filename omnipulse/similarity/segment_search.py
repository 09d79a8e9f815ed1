"""Find the events in long recordings that sound like some examples."""

import heapq
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np

from omnipulse.audio.input_file import get_clip_name
from omnipulse.errors import AudioError, InputError, check_callback, check_integer, check_number
from omnipulse.parallel import Batch
from omnipulse.similarity.events import Event, iter_events
from omnipulse.similarity.fingerprints import (
    Fingerprint,
    is_fingerprint_file,
    load_or_compute_fingerprint,
)
from omnipulse.similarity.frame_stream import (
    FRAME_S,
    ProgressCallback,
    encode_columns,
    get_fingerprint_columns,
    iter_clip_columns,
)
from omnipulse.similarity.segment_index import SegmentStore, iter_stored_events
from omnipulse.similarity.segment_query import Example, Query
from omnipulse.similarity.segments import Segments
from omnipulse.similarity.sounds import Sound, Sounds, expand_sounds, map_sounds, number_array_track
from omnipulse.thread_limit import limit_threads

DEFAULT_TOP = 10
MAX_TOP = 100_000
RERANKED_EVENTS = 500

type Source = Sound | Segments
type Sources = Sounds | Segments | Iterable[Source]


@dataclass(frozen=True)
class SegmentMatch:
    """An event that sounds like the examples.

    Attributes
    ----------
    track : str
        The recording.
    start, end : float
        The event's times in the recording, in seconds.
    distance : float
        0 for a copy of a single example, and about 1 for an unrelated sound.
    """

    track: str
    start: float
    end: float
    distance: float


@limit_threads()
def find_similar_segments(
    examples: Sources,
    recordings: Sources | SegmentStore,
    *,
    negatives: Sources = (),
    top: int | None = None,
    max_distance: float | None = None,
    sample_rate: float | None = None,
    on_progress: ProgressCallback = None,
    **options: Unpack[Batch],
) -> list[SegmentMatch]:
    """Find the events in `recordings` that sound like `examples`, nearest first.

    Memory does not depend on the duration of the recordings. docs/find.md describes the method.

    Parameters
    ----------
    examples, negatives : paths, directories, arrays, fingerprints or Segments
        Sounds to find, and sounds to rank lower. The longest example sets the window length.
    recordings : the same, or a Catalogue that was added with ``segments=True``
        A file that cannot be used is skipped: see `Batch`.
    top : int, optional
        The maximum number of matches: by default 10, or 100,000 with `max_distance`.
    max_distance : float, optional
    sample_rate : float, optional
        The sample rate of any arrays.
    on_progress : callable, optional
        If there is one recording, receives the number of seconds analysed so far.

    Examples
    --------
    >>> tone = np.sin(2 * np.pi * 440 * np.arange(8_000) / 16_000)
    >>> recording = np.random.default_rng(0).normal(0, 0.01, 160_000)
    >>> recording[64_000:72_000] += tone
    >>> [match] = find_similar_segments(tone, recording, top=1, sample_rate=16_000)
    >>> round(match.start), round(2 * match.end) / 2
    (4, 4.5)
    """
    if top is None:
        top = DEFAULT_TOP if max_distance is None else MAX_TOP
    max_distance = math.inf if max_distance is None else max_distance
    check_integer("top", top, 1, MAX_TOP)
    check_number("max_distance", max_distance, 0)
    check_callback("on_progress", on_progress)
    query = Query(
        [_load_example(source, sample_rate) for source in _expand_sources(examples, "examples")],
        [_load_example(source, sample_rate) for source in _expand_sources(negatives)],
    )
    count = max(top, RERANKED_EVENTS)
    if isinstance(recordings, SegmentStore):
        events = iter_stored_events(recordings, query, top)
    else:
        sources = _expand_sources(recordings, "recordings")
        search = partial(_search_recording, query=query, count=count, sample_rate=sample_rate)
        if len(sources) == 1 and not options.get("executor"):
            search = partial(search, on_progress=on_progress)
        events = (
            (number_array_track(_get_source_name(sources[index]), index), event)
            for index, nearest in map_sounds(search, sources, **options)
            for event in nearest
        )
    nearest_events = heapq.nsmallest(count, events, key=lambda pair: pair[1].distance)
    matches = _rerank_events(nearest_events, query)
    return [match for match in matches[:top] if match.distance <= max_distance]


def _expand_sources(sources: Any, required_name: str = "") -> list[Any]:
    """List the sources. With `required_name`, raise `InputError` if there is none."""
    expanded = [sources] if isinstance(sources, Segments) else expand_sounds(sources)
    if required_name and not expanded:
        raise InputError(f"expected {required_name} to contain at least one sound, got none")
    return expanded


def _get_source_name(source: Source) -> str:
    return source.track if isinstance(source, Segments | Fingerprint) else get_clip_name(source)


def _iter_source_columns(
    sound: Sound, sample_rate: float | None, on_progress: ProgressCallback = None
) -> Iterable[np.ndarray]:
    if isinstance(sound, Fingerprint) or is_fingerprint_file(sound):
        return [get_fingerprint_columns(load_or_compute_fingerprint(sound, None))]
    return iter_clip_columns(sound, sample_rate=sample_rate, on_progress=on_progress)


def _load_example(source: Source, sample_rate: float | None) -> Example:
    """Encode an example. An unusable one is an error, because skipping it changes the query."""
    if isinstance(source, Segments):
        encodings = [source.iter_frames(), source.iter_frames()]
    else:
        columns = list(_iter_source_columns(source, sample_rate))
        encodings = [encode_columns(columns), encode_columns(columns, is_excerpt=True)]
    isolated, excerpt = (np.concatenate(list(blocks)) for blocks in encodings)
    if not isolated["level"].any():
        raise AudioError(f"{_get_source_name(source)}: the example is silent")
    return Example.from_frames(isolated, excerpt)


def _search_recording(
    source: Source,
    *,
    query: Query,
    count: int,
    sample_rate: float | None,
    on_progress: ProgressCallback = None,
) -> list[Event]:
    """Return the `count` nearest events of one recording."""
    if isinstance(source, Segments):
        blocks = source.iter_frames()
    else:
        blocks = encode_columns(_iter_source_columns(source, sample_rate, on_progress))
    events = iter_events(blocks, query.window_frames, query.measure_distances)
    return heapq.nsmallest(count, events, key=lambda event: event.distance)


def _rerank_events(events: list[tuple[str, Event]], query: Query) -> list[SegmentMatch]:
    """Sort events, which are in order of distance, again after diffusion among the nearest."""
    distances = np.array([event.distance for _, event in events])
    if directions := [event.direction for _, event in events[:RERANKED_EVENTS]]:
        nearest = slice(len(directions))
        distances[nearest] = query.rerank_distances(distances[nearest], np.array(directions))
    matches = (
        _convert_to_match(track, event, distance)
        for (track, event), distance in zip(events, distances.tolist(), strict=True)
    )
    return sorted(matches, key=lambda match: match.distance)


def _convert_to_match(track: str, event: Event, distance: float) -> SegmentMatch:
    """Convert frames to seconds. The last frame's centre never lies beyond the recording's end."""
    start_s, end_s = max(0, event.start - 0.5) * FRAME_S, max(0.5, event.stop - 1) * FRAME_S
    return SegmentMatch(track, round(start_s, 3), round(end_s, 3), distance)
