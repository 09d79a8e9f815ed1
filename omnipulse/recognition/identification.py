"""Find the tracks that each chunk of a clip comes from, and the frames that support them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import numpy as np

from omnipulse.audio.loading import Clip, decode_clip
from omnipulse.chunking import iter_overlapping_chunks
from omnipulse.recognition.alignment import Alignment, correlate_aligned
from omnipulse.recognition.binary_fingerprint import (
    CONTEXT_FRAMES,
    FRAME_S,
    N_BANDS,
    RATE,
    bandpass_time,
    compress_log,
    highpass_frequency,
    stream_scalogram,
)
from omnipulse.recognition.matcher import EARLY_EXIT_LOG_ODDS, Matcher, VerifiedCandidate
from omnipulse.recognition.scoring import MIN_STEPS
from omnipulse.recognition.soft_bits import estimate_soft_bits
from omnipulse.recognition.tracking import FrameBuffer

QUERY_CHUNK_FRAMES = round(20 / FRAME_S)
MIN_DURATION_S = 0.9
MAX_SILENT_RMS = 3e-4  # 70 dB below full scale
MIN_GAP_FRAMES = round(1.5 / FRAME_S)  # A shorter unexplained interval is not searched again.
MAX_SHORT_FILE_FRAMES = 4 * MIN_STEPS  # counting the informative ones
MIN_COPY_AGREEMENT = 0.97  # Lossy copies have more, and other hits of one drum less.
EXTENSION_CORRELATION_RATIO = 0.35  # of a match's relative correlation, in the steps that extend it
NULL_SHIFT_BANDS = 4

type Reason = Literal["silent", "too short", "featureless"]


class ClipMatch(NamedTuple):
    """A track that matches frames `start` to `stop` of a clip, along `alignment`."""

    alignment: Alignment
    start: int
    stop: int
    log_odds: float
    z_score: float
    relative_correlation: float


class QueryChunk(NamedTuple):
    """Part of a clip: its scalogram and soft bits, shape (n_frames, N_BANDS).

    `context` also has the soft bits of the adjacent chunks, into which a match can extend.
    """

    chunk_index: int
    frames: np.ndarray
    soft_bits: np.ndarray
    context: FrameBuffer

    @property
    def n_informative_frames(self) -> int:
        """The number of frames that are not masked."""
        return int(np.count_nonzero(self.soft_bits[:, 0]))


class ClipReader:
    """Converts a clip to chunks of soft bits, and measures it on the way."""

    def __init__(self, clip: Clip, sample_rate: float | None) -> None:
        self._blocks = decode_clip(clip, rate=RATE, sample_rate=sample_rate)
        self.duration_s, self._max_rms, self._n_informative_frames = 0.0, 0.0, 0

    def __iter__(self) -> Iterator[QueryChunk]:
        scalogram = stream_scalogram(self._iter_blocks())
        chunks = iter_overlapping_chunks(scalogram, QUERY_CHUNK_FRAMES, CONTEXT_FRAMES)
        analysed = ((frames[new], estimate_soft_bits(frames)[new]) for frames, new in chunks)
        previous = empty = np.empty((0, N_BANDS), np.float32)
        pairs = pairwise(chain(analysed, [(empty, empty)]))
        for index, ((frames, soft_bits), (_, following)) in enumerate(pairs):
            start = index * QUERY_CHUNK_FRAMES - len(previous)
            context = FrameBuffer(np.concatenate([previous, soft_bits, following]), start)
            chunk, previous = QueryChunk(index, frames, soft_bits, context), soft_bits
            self._n_informative_frames += chunk.n_informative_frames
            yield chunk

    @property
    def reason(self) -> Reason | None:
        """Why the audio read so far cannot be identified, if it cannot."""
        if self._max_rms < MAX_SILENT_RMS:
            return "silent"
        if self.duration_s < MIN_DURATION_S:
            return "too short"
        return "featureless" if self._n_informative_frames < 2 * MIN_STEPS else None

    def _iter_blocks(self) -> Iterator[np.ndarray]:
        for block in self._blocks:
            self.duration_s += len(block) / RATE
            if self._max_rms < MAX_SILENT_RMS and len(block):
                self._max_rms = max(self._max_rms, float(block.std()))
            yield block


def match_chunk(matcher: Matcher, chunk: QueryChunk) -> list[ClipMatch]:
    """Search a chunk, and then each interval of it that the matches so far do not explain."""
    matches: list[ClipMatch] = []
    chunk_index, _, soft_bits, context = chunk
    intervals = [(0, len(soft_bits))] if len(soft_bits) * FRAME_S >= MIN_DURATION_S else []
    for search_index, (start, stop) in enumerate(intervals, chunk_index):  # The list grows.
        # Every further search of one clip is one more chance of a false positive.
        min_log_odds = 2 * math.log(1 + search_index)
        found = list(_match_interval(matcher, soft_bits[start:stop], min_log_odds))
        first_frame = chunk_index * QUERY_CHUNK_FRAMES + start
        matches += (_convert_candidate(each, first_frame) for each in found)
        if found:
            best = max(
                found, key=lambda candidate: candidate.profile.find_support().statistics.z_score
            )
            first, last = best.profile.find_support().frame_range
            gaps = (start, start + first), (start + last, stop)
            intervals += (gap for gap in gaps if gap[1] - gap[0] >= MIN_GAP_FRAMES)
    return [_extend_match(matcher, match, context) for match in matches]


def match_short_file(
    matcher: Matcher, chunk: QueryChunk, track_ids: Iterable[int]
) -> list[ClipMatch]:
    """Find the tracks of which a whole clip is a copy, for clips too short for the index.

    Nearly every stored bit must equal the clip's own, weighted by the contrast that decides it.
    """
    contrast = bandpass_time(highpass_frequency(compress_log(chunk.frames)))
    contrast[chunk.soft_bits[:, 0] == 0] = 0
    min_observed, matches = MIN_COPY_AGREEMENT * np.abs(contrast[::2]).sum(), []
    for track_id in track_ids:
        bits, alignment = matcher.load_binary_fingerprint(track_id), Alignment(track_id, 0)
        if (
            observed := correlate_aligned(contrast, bits, alignment).statistics.observed
        ) > min_observed:
            z_score = observed / float(np.linalg.norm(contrast[::2]))
            matches.append(
                ClipMatch(alignment, 0, len(contrast), EARLY_EXIT_LOG_ODDS, z_score, 1.0)
            )
    return matches


def _match_interval(
    matcher: Matcher, soft_bits: np.ndarray, min_log_odds: float
) -> Iterator[VerifiedCandidate]:
    """Yield the best alignment of each track that matches, copies included."""
    candidates = [each for each in matcher.run_passes(soft_bits) if each.log_odds > min_log_odds]
    if candidates:
        candidates += matcher.verify_copies(soft_bits, candidates[0])
    by_track = {c.alignment.track_id: c for c in sorted(candidates, key=lambda c: c.log_odds)}
    for candidate in by_track.values():
        if candidate.log_odds > min_log_odds:
            moved = matcher.select_best_offset(soft_bits, candidate)
            yield moved if moved.log_odds > min_log_odds else candidate


def _convert_candidate(candidate: VerifiedCandidate, first_frame: int) -> ClipMatch:
    """Restate a candidate for the interval that begins at `first_frame` in the clip's frames."""
    support = candidate.profile.find_support()
    start, stop = (first_frame + frame for frame in support.frame_range)
    alignment, statistics = candidate.alignment.shift_origin(-first_frame), support.statistics
    # A tempo that the interval is too short to resolve would distort the extrapolated offset.
    if abs(drift := alignment.tempo - 1) * (stop - start) < 1:
        offset = alignment.offset_frames + drift * (start + stop) / 2
        alignment = replace(alignment, offset_frames=offset, tempo=1.0)
    return ClipMatch(
        alignment,
        start,
        stop,
        candidate.log_odds,
        statistics.z_score,
        statistics.relative_correlation,
    )


def _extend_match(matcher: Matcher, match: ClipMatch, context: FrameBuffer) -> ClipMatch:
    """Extend a match both ways, through interference and into the adjacent chunks.

    Its correlation at a wrong pitch measures how much the track merely resembles the clip.
    """
    alignment, bits = match.alignment, matcher.load_binary_fingerprint(match.alignment.track_id)
    transposed = replace(alignment, shift=round(alignment.shift) + NULL_SHIFT_BANDS)
    null_correlation = context.correlate_aligned(bits, transposed).statistics.relative_correlation
    slope = max(0, null_correlation) + EXTENSION_CORRELATION_RATIO * match.relative_correlation
    profile = context.correlate_aligned(bits, alignment)
    earlier = profile[profile.frames < match.start][::-1].find_best_prefix(slope)
    later = profile[profile.frames >= match.stop].find_best_prefix(slope)
    return match._replace(
        start=int(earlier.frames.min(initial=match.start)),
        stop=int((later.frames + 2).max(initial=match.stop)),
    )
