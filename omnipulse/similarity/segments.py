"""The compressed frames of a recording, and the binary summary that a catalogue searches first."""

import math
import struct
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from omnipulse.audio.input_file import get_clip_name
from omnipulse.audio.loading import Clip
from omnipulse.errors import InputError, check_callback, check_integer, check_number
from omnipulse.similarity.frame_stream import (
    FRAME_DIM,
    FRAME_DTYPE,
    FRAME_S,
    TINY,
    ProgressCallback,
    encode_columns,
    iter_clip_columns,
)
from omnipulse.thread_limit import limit_threads
from omnipulse.transport.sliced_wasserstein import SlicedWasserstein

HEADER = struct.Struct("<II")  # the number of frames and of segments
LEVEL_DTYPE = np.dtype("<f2")
CODE_BYTES, MAX_CODE = FRAME_DIM // 2, 15  # four bits per coordinate
SEGMENT_DTYPE = np.dtype([("start", "<u4"), ("scale", "<f2"), ("code", "u1", CODE_BYTES)])
STORED_FRAMES_PER_SEGMENT = 6  # 0.79 MB per hour
SUMMARY_FRAMES = 16  # frames per summary code, about one second
SUMMARY_CODE_BYTES = 16
DECODING_CHUNK_FRAMES = 256 * SUMMARY_FRAMES
# The encoder's variance is concentrated in a few coordinates. A random rotation spreads it evenly,
# which scalar quantisation and sign codes require.
ROTATION = SlicedWasserstein(FRAME_DIM, FRAME_DIM, orthogonal=True).directions.astype(np.float32)


@dataclass(frozen=True, eq=False)
class Segments:
    """The features of a recording that `find_similar_segments` searches. See `compute_segments`.

    A segment is a run of 64 ms frames that share one quantised point.

    Attributes
    ----------
    track : str
        The path of the audio.
    levels : ndarray of float16, shape (n_frames,)
    records : ndarray of SEGMENT_DTYPE, shape (n_segments,)
        The first frame of each segment, and its point per unit of level.
    """

    track: str
    levels: np.ndarray
    records: np.ndarray

    @classmethod
    def from_frames(
        cls, track: str, blocks: Iterable[np.ndarray], frames_per_segment: int = 1
    ) -> Segments:
        """Compress consecutive arrays of FRAME_DTYPE."""
        levels, records, n_frames = [], [], 0
        for frames in blocks:
            levels.append(frames["level"].clip(max=np.finfo(LEVEL_DTYPE).max).astype(LEVEL_DTYPE))
            records.append(_quantize_segments(frames, _choose_starts(frames, frames_per_segment)))
            records[-1]["start"] += n_frames
            n_frames += len(frames)
        return cls(track, np.concatenate(levels), np.concatenate(records))

    @classmethod
    def from_bytes(cls, data: bytes, track: str = "") -> Segments:
        """Wrap the output of `to_bytes`, without copying it."""
        n_frames, n_segments = HEADER.unpack_from(data)
        levels = np.frombuffer(data, LEVEL_DTYPE, n_frames, HEADER.size)
        records = np.frombuffer(data, SEGMENT_DTYPE, n_segments, HEADER.size + levels.nbytes)
        return cls(track, levels, records)

    def to_bytes(self) -> bytes:
        """Serialise everything except `track`. docs/formats.md has the layout."""
        header = HEADER.pack(len(self.levels), len(self.records))
        return header + self.levels.tobytes() + self.records.tobytes()

    @property
    def duration(self) -> float:
        """The duration in seconds, rounded up to a whole frame."""
        return len(self.levels) * FRAME_S

    def select(self, start_s: float, end_s: float) -> Segments:
        """Return the part from `start_s` to `end_s`, for use as an example."""
        check_number("start_s", start_s, 0, self.duration)
        check_number("end_s", end_s, 0)
        if end_s <= start_s:
            raise InputError(f"expected end_s to be greater than start_s={start_s}, got {end_s}")
        start = min(round(start_s / FRAME_S + 0.25), len(self.levels) - 1)
        stop = max(start + 1, math.ceil(min(end_s, self.duration) / FRAME_S))
        return self.slice_frames(start, stop)

    def slice_frames(self, start: int, stop: int) -> Segments:
        """Return the frames from `start` to `stop`."""
        first, last = (bisect_right(self.records["start"], frame) for frame in (start, stop - 1))
        records = self.records[first - 1 : last].copy()
        records["start"] = records["start"].clip(min=start) - start
        return Segments(self.track, self.levels[start:stop], records)

    def iter_frames(self) -> Iterator[np.ndarray]:
        """Decompress to consecutive arrays of FRAME_DTYPE."""
        for start in range(0, len(self.levels), DECODING_CHUNK_FRAMES):
            chunk = self.slice_frames(start, start + DECODING_CHUNK_FRAMES)
            frames = np.empty(len(chunk.levels), FRAME_DTYPE)
            lengths = np.diff(chunk.records["start"], append=len(frames))
            frames["level"] = chunk.levels
            points = _dequantize_points(chunk.records).repeat(lengths, axis=0)
            frames["point"] = points * frames["level"][:, None]
            yield frames

    def summarize(self) -> bytes:
        """Return the summary code of every SUMMARY_FRAMES frames."""
        sums = (
            np.add.reduceat(frames["point"], np.arange(0, len(frames), SUMMARY_FRAMES))
            for frames in self.iter_frames()
        )
        return b"".join(compute_summary_codes(points).tobytes() for points in sums)


def compute_segments(
    clip: Clip,
    *,
    sample_rate: float | None = None,
    frames_per_segment: int = 1,
    on_progress: ProgressCallback = None,
) -> Segments:
    """Analyse a recording once, to search it repeatedly with `find_similar_segments`.

    Parameters
    ----------
    clip : path, binary file or ndarray
        Audio, as for `load`.
    sample_rate : float, optional
        The sample rate of `clip`, when it is an array.
    frames_per_segment : int
        The mean length of a segment. At 1, the result takes 4 MB per hour.
    on_progress : callable, optional
        Receives the number of seconds analysed so far.

    Examples
    --------
    >>> noise = np.random.default_rng(0).standard_normal(160_000)
    >>> round(compute_segments(noise, sample_rate=16_000).select(2, 5).duration)
    3
    """
    check_integer("frames_per_segment", frames_per_segment, 1)
    check_callback("on_progress", on_progress)
    columns = iter_clip_columns(clip, sample_rate=sample_rate, on_progress=on_progress)
    with limit_threads():
        return Segments.from_frames(
            get_clip_name(clip), encode_columns(columns), frames_per_segment
        )


def compute_summary_codes(points: np.ndarray) -> np.ndarray:
    """Return the signs of random projections, as uint8 of shape (n_points, SUMMARY_CODE_BYTES)."""
    return np.packbits(points @ ROTATION[: 8 * SUMMARY_CODE_BYTES].T > 0, axis=1)


def _choose_starts(frames: np.ndarray, frames_per_segment: int) -> np.ndarray:
    """Divide the path of the points evenly, so that loud, changing sound gets short segments."""
    if frames_per_segment == 1:
        return np.arange(len(frames))
    steps = np.sqrt(np.linalg.norm(np.diff(frames["point"], axis=0), axis=1))
    path_lengths = np.cumulative_sum(steps, include_initial=True)
    n_segments = math.ceil(len(frames) / frames_per_segment)
    return np.unique(path_lengths.searchsorted(np.linspace(0, path_lengths[-1], n_segments, False)))


def _quantize_segments(frames: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Encode the frames from each of `starts` to the next as one record of SEGMENT_DTYPE."""
    level_sums = np.add.reduceat(frames["level"], starts).clip(min=TINY)
    points = np.add.reduceat(frames["point"], starts) / level_sums[:, None] @ ROTATION.T
    scales = np.abs(points).max(axis=1).clip(TINY, np.finfo(np.float16).max)
    codes = np.rint((points / scales[:, None] + 1).clip(0, 2) * MAX_CODE / 2).astype(np.uint8)
    records = np.empty(len(starts), SEGMENT_DTYPE)
    records["start"], records["scale"] = starts, scales
    records["code"] = codes[:, :CODE_BYTES] << 4 | codes[:, CODE_BYTES:]
    return records


def _dequantize_points(records: np.ndarray) -> np.ndarray:
    """Invert `_quantize_segments`, to float32 of shape (len(records), FRAME_DIM)."""
    codes = np.hstack([records["code"] >> 4, records["code"] & MAX_CODE], dtype=np.float32)
    return (codes * (2 / MAX_CODE) - 1) * records["scale"][:, None] @ ROTATION
