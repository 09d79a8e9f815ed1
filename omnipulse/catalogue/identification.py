"""Identify a clip in a catalogue. The shards may be local or on Dask workers."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from omnipulse.audio.loading import Clip
from omnipulse.catalogue.records import Match, Matches, Track
from omnipulse.catalogue.shards import Shards
from omnipulse.recognition.binary_fingerprint import FRAME_S
from omnipulse.recognition.identification import (
    MAX_SHORT_FILE_FRAMES,
    ClipMatch,
    ClipReader,
    QueryChunk,
    match_chunk,
    match_short_file,
)
from omnipulse.recognition.scoring import convert_to_score
from omnipulse.thread_limit import limit_threads

TIME_TOLERANCE_S = 0.13  # A time within two sub-fingerprints of a boundary is reported as that.
LENGTH_TOLERANCE_STEPS = 2  # Lossy encoders pad a file by up to this much.
# A track with less of the relative correlation of a better match only resembles that one.
MIN_CORRELATION_RATIO = 0.6
MIN_COVERAGE = 0.5  # the fraction of `query_start` to `query_end` that must support a match

type TrackMatch = tuple[Track, ClipMatch]


def identify_clip(
    search: Callable[[QueryChunk], Sequence[TrackMatch]],
    clip: Clip,
    sample_rate: float | None = None,
) -> Matches:
    """Call `search` with each chunk of `clip`, and combine the results."""
    reader = ClipReader(clip, sample_rate)
    found = [*_suppress_weaker_matches(search(chunk)) for chunk in reader]
    matches = Matches(rank_matches(found, reader.duration_s))
    matches.reason = None if matches else reader.reason
    return matches


@limit_threads()
def search_chunk(shards: Shards, chunk: QueryChunk) -> list[TrackMatch]:
    """Search `shards` for one chunk of a clip."""
    matches = match_chunk(shards.matcher, chunk)
    is_short = chunk.chunk_index == 0 and 0 < chunk.n_informative_frames < MAX_SHORT_FILE_FRAMES
    if is_short and not matches:
        track_ids = shards.find_tracks_by_length(len(chunk.frames) // 2, LENGTH_TOLERANCE_STEPS)
        matches = match_short_file(shards.matcher, chunk, track_ids)
    return [(track, m) for m in matches if (track := shards.get_track(m.alignment.track_id))]


def rank_matches(found: Iterable[TrackMatch], duration_s: float) -> list[Match]:
    """Give one match for each path, starting with the track that explains most of the clip.

    Squared z-scores add up over the parts of a clip. Each score is capped by those before it.
    """
    parts: dict[Track, list[ClipMatch]] = defaultdict(list)
    for track, part in found:
        parts[track].append(part)
    totals = {track: round(sum(part.z_score**2 for part in parts[track])) for track in parts}
    by_path: dict[str, Match] = {}  # One file may be in two shards.
    for track in sorted(parts, key=lambda track: (-totals[track], track.track)):
        by_path.setdefault(track.track, _build_match(track, parts[track], duration_s))
    scores = accumulate((match.score for match in by_path.values()), min)
    return [replace(m, score=score) for m, score in zip(by_path.values(), scores, strict=True)]


def _suppress_weaker_matches(found: Sequence[TrackMatch]) -> list[TrackMatch]:
    """Drop the matches of which another track explains most frames much better."""

    def is_outscored(match: ClipMatch, other: ClipMatch) -> bool:
        overlap = min(match.stop, other.stop) - max(match.start, other.start)
        return (
            2 * overlap > match.stop - match.start
            and match.z_score < other.z_score
            and match.relative_correlation < MIN_CORRELATION_RATIO * other.relative_correlation
        )

    return [(t, m) for t, m in found if not any(is_outscored(m, other) for _, other in found)]


def _drop_isolated_parts(parts: Sequence[ClipMatch]) -> list[ClipMatch]:
    """Drop the weaker outermost part until the rest cover MIN_COVERAGE of their interval."""
    kept = sorted(parts, key=lambda part: part.start)
    while _compute_coverage(kept) < MIN_COVERAGE:
        kept.pop(0 if kept[0].z_score < kept[-1].z_score else -1)
    return kept


def _compute_coverage(parts: Sequence[ClipMatch]) -> float:
    """Return the fraction of their interval that `parts`, sorted by start, cover."""
    stops = list(accumulate((part.stop for part in parts), max))
    gaps = (max(0, part.start - stop) for part, stop in zip(parts[1:], stops, strict=False))
    return 1 - sum(gaps) / (stops[-1] - parts[0].start)


def _drop_resembling_parts(parts: Sequence[ClipMatch]) -> list[ClipMatch]:
    """Drop the parts that correlate much worse than the best, unless they share its alignment."""
    best = max(parts, key=lambda part: part.z_score)
    min_correlation = MIN_CORRELATION_RATIO * min(1, best.relative_correlation)

    def is_aligned(part: ClipMatch) -> bool:
        time_s, expected_s = (each.alignment.get_track_time_s(part.start) for each in (part, best))
        return abs(time_s - expected_s) < TIME_TOLERANCE_S

    return [p for p in parts if p.relative_correlation >= min_correlation or is_aligned(p)]


def _build_match(track: Track, parts: Sequence[ClipMatch], duration_s: float) -> Match:
    score = convert_to_score(max(part.log_odds for part in parts))
    parts = _drop_isolated_parts(_drop_resembling_parts(parts))
    # The offset is extrapolated to the clip's start, so it comes from the earliest strong part.
    min_z_score = max(part.z_score for part in parts) / 2
    alignment = min((p for p in parts if p.z_score >= min_z_score), key=lambda p: p.start).alignment
    offset_s = float(alignment.get_track_time_s(0))
    start_s, end_s = min(p.start for p in parts) * FRAME_S, max(p.stop for p in parts) * FRAME_S
    return Match(
        track=track.track,
        offset=0.0 if -TIME_TOLERANCE_S < offset_s < 0 else round(offset_s, 3),
        score=score,
        tempo=round(float(alignment.tempo), 3),
        pitch=round(float(alignment.semitones), 2) + 0.0,
        title=track.title,
        artist=track.artist,
        id=track.id,
        query_start=0.0 if start_s < TIME_TOLERANCE_S else round(start_s, 3),
        query_end=round(duration_s if end_s > duration_s - TIME_TOLERANCE_S else end_s, 3),
    )
