"""Divide a stream of frames into events, preferring the windows that are nearest to a query."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from omnipulse.chunking import iter_overlapping_chunks
from omnipulse.normalization import normalize_rows
from omnipulse.similarity.frame_stream import estimate_background

CHUNK_FRAMES = 1024
CONTEXT_WINDOWS = 3
HOPS_PER_WINDOW = 16
MIN_RELATIVE_LEVEL = 1e-5  # of a chunk's peak: -133 dB
# A frame is audible above this multiple of the noise floor, within the two limits below.
MIN_LEVEL_OVER_NOISE = 6.0
MIN_RELATIVE_THRESHOLD, MAX_RELATIVE_THRESHOLD = 0.07, 0.4  # of the peak: -30 and -11 dB
# Relative increases of the distance. Only the first is reported; the others select the windows.
BACKGROUND_PENALTY = 0.5  # for a window at the noise floor
TRUNCATION_PENALTY = 1.5  # for a window whose level is negligible beside its surroundings
LOOSE_EXTENT_PENALTY = 0.3  # for a window that is not trimmed to the noise floor
MIN_VALLEY_RATIO = 0.5  # A level below this fraction of the higher adjacent peak is a pause.
MAX_SLOPE_RATIO = 0.7  # the peak level of an attack or a decay, relative to that of its event

type DistanceFunction = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class Event:
    """An interval of a recording, with the distance and direction of its best window.

    Attributes
    ----------
    start, stop : int
        Frame indices.
    direction : ndarray of float32, shape (FRAME_DIM,)
        The sum of the points, scaled to unit length.
    follows_pause : bool
        Whether a pause separates it from the preceding event.
    """

    start: int
    stop: int
    distance: float
    direction: np.ndarray
    follows_pause: bool = True


def iter_events(
    blocks: Iterable[np.ndarray], window_frames: int, measure_distances: DistanceFunction
) -> Iterator[Event]:
    """Yield the non-overlapping events of a stream of FRAME_DTYPE arrays, in time order.

    `measure_distances` maps directions of shape (n, FRAME_DIM) to their distances from the query.
    """
    current = previous_part = None
    for part in _iter_parts(blocks, window_frames, measure_distances):
        # Adjacent chunks can detect one event with different starts, or overlapping events.
        is_repeated = current is not None and 2 * current.stop > part.start + part.stop
        if current and previous_part and (is_repeated or _is_continuation(previous_part, part)):
            nearest = min(current, part, key=lambda event: event.distance)
            current = replace(nearest, start=current.start, stop=max(current.stop, part.stop))
        elif current:
            yield current
            current = replace(part, start=max(part.start, current.stop))
        else:
            current = part
        previous_part = part
    if current:
        yield current


def measure_chords(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the pairwise distances of unit vectors, scaled so that orthogonal ones are at 1."""
    return np.sqrt(np.maximum(1 - a @ b.T, 0))


def find_audible_extents(windows: np.ndarray, noise_floor: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the start and stop of the audible frames in each row of levels."""
    peaks = windows.max(axis=-1, keepdims=True)
    limits = MIN_RELATIVE_THRESHOLD * peaks, MAX_RELATIVE_THRESHOLD * peaks
    is_audible = windows >= np.clip(MIN_LEVEL_OVER_NOISE * noise_floor, *limits)
    return is_audible.argmax(axis=-1), windows.shape[-1] - is_audible[..., ::-1].argmax(axis=-1)


def _iter_parts(
    blocks: Iterable[np.ndarray], window_frames: int, measure_distances: DistanceFunction
) -> Iterator[Event]:
    """Yield the events of each chunk, which are at most one window long."""
    n_frames, context_frames = 0, CONTEXT_WINDOWS * window_frames
    for frames, new in iter_overlapping_chunks(blocks, CHUNK_FRAMES, context_frames):
        offset, n_frames = n_frames - new.start, n_frames + new.stop - new.start
        for event in _detect_events(frames, window_frames, measure_distances):
            if new.start <= event.start < new.stop:
                yield replace(event, start=event.start + offset, stop=event.stop + offset)


def _detect_events(
    frames: np.ndarray, window_frames: int, measure_distances: DistanceFunction
) -> list[Event]:
    """Score sliding windows, and apply non-maximum suppression."""
    levels = frames["level"].astype(np.float64)
    noise_floor = float(estimate_background(levels))
    # In dense audio the noise floor is part of the sound, so windows are also tried with it.
    tight, loose = (_list_windows(levels, window_frames, floor) for floor in (noise_floor, 0))
    starts, stops = np.hstack([tight, loose])

    directions = normalize_rows(_sum_intervals(frames["point"], starts, stops))
    masses = _sum_intervals(levels, starts, stops)
    mean_levels = _sum_intervals(levels**2, starts, stops) / masses
    noise_ratios = noise_floor / np.maximum(mean_levels, noise_floor)
    distances = measure_distances(directions) * (1 + BACKGROUND_PENALTY * noise_ratios)

    margin = math.ceil(window_frames / 2)
    truncations = 1 - masses / _sum_intervals(levels, starts - margin, stops + margin)
    costs = distances * (1 + TRUNCATION_PENALTY * truncations)
    costs[tight.shape[1] :] *= 1 + LOOSE_EXTENT_PENALTY
    events = [
        Event(int(starts[k]), int(stops[k]), float(distances[k]), directions[k].copy())
        for k in _suppress_overlaps(starts, stops, costs)
    ]
    return _link_events(events, levels, window_frames)


def _link_events(events: list[Event], levels: np.ndarray, window_frames: int) -> list[Event]:
    """Drop the events that are only a slope of a nearer one, and set `follows_pause`."""
    linked = events[:1]
    for event in events[1:]:
        previous = linked[-1]
        nearer, farther = sorted((previous, event), key=lambda each: each.distance)
        if event.start - previous.stop <= window_frames and _is_slope(nearer, farther, levels):
            linked[-1] = nearer
        else:
            follows_pause = _has_pause(previous, event, levels, window_frames)
            linked.append(replace(event, follows_pause=follows_pause))
    return linked


def _list_windows(levels: np.ndarray, window_frames: int, noise_floor: float) -> np.ndarray:
    """Return the starts and stops, shape (2, n), of sliding windows trimmed to audible frames."""
    hop, padding = max(1, window_frames // HOPS_PER_WINDOW), window_frames - 1
    windows = sliding_window_view(np.pad(levels, padding), window_frames)[::hop]
    extents = find_audible_extents(windows, noise_floor) + (hop * np.arange(len(windows)) - padding)
    # Differences of cumulative sums cannot resolve a window far below the total.
    is_resolvable = windows.max(axis=1) > MIN_RELATIVE_LEVEL * levels.max()
    return extents[:, is_resolvable & np.diff(extents, prepend=-1).any(axis=0)]


def _sum_intervals(values: np.ndarray, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
    """Sum the rows of each interval, clipped to the array."""
    sums = np.cumulative_sum(values, axis=0, dtype=np.float64, include_initial=True)
    return sums.take(stops, axis=0, mode="clip") - sums.take(starts, axis=0, mode="clip")


def _suppress_overlaps(starts: np.ndarray, stops: np.ndarray, costs: np.ndarray) -> list[int]:
    """Select non-overlapping intervals greedily by cost, and return their indices in time order."""
    is_covered, selected = bytearray(stops.max(initial=0)), []
    order = costs.argsort()
    for index, start, stop in np.column_stack([order, starts[order], stops[order]]).tolist():
        if is_covered.find(1, start, stop) < 0:
            is_covered[start:stop] = b"\1" * (stop - start)
            selected.append(index)
    return sorted(selected, key=starts.item)


def _is_slope(event: Event, neighbour: Event, levels: np.ndarray) -> bool:
    """Return whether `neighbour` is the attack or decay of `event`, with no peak of its own."""
    if neighbour.start < event.start:
        edge, slope = levels[event.start], levels[neighbour.start : event.start]
    else:
        edge, slope = levels[event.stop - 1], levels[event.stop : neighbour.stop]
    return slope.max() <= min(edge, MAX_SLOPE_RATIO * levels[event.start : event.stop].max())


def _is_continuation(first: Event, second: Event) -> bool:
    """Return whether `second` has no pause before it, and is nearer to `first` than the query."""
    mutual_distance = float(measure_chords(first.direction, second.direction))
    return not second.follows_pause and mutual_distance <= (first.distance + second.distance) / 2


def _has_pause(first: Event, second: Event, levels: np.ndarray, window_frames: int) -> bool:
    """Return whether the level drops between two events' peaks for a third of a window."""
    peaks = [event.start + levels[event.start : event.stop].argmax() for event in (first, second)]
    is_quiet = levels[peaks[0] : peaks[1]] < MIN_VALLEY_RATIO * max(levels[peaks])
    return b"\1" * max(1, window_frames // 3) in is_quiet.tobytes()
