"""Classify a candidate pair: on its audio if both files are readable, or else by its spans."""

from dataclasses import dataclass, replace
from math import log2

from omnipulse.catalogue.duplicate_candidates import Candidate
from omnipulse.catalogue.records import Duplicate, Track
from omnipulse.errors import capture_warnings
from omnipulse.recognition.pairwise import Span, complete_spans
from omnipulse.recognition.waveform_alignment import (
    TimeMap,
    align_onsets,
    refine_time_map,
)
from omnipulse.verification.comparison import Verdict, compare_files
from omnipulse.verification.sources import SourceCache

MIN_SHARED_S = 4.0
MIN_VARIANT_COVERAGE = 0.75
MIN_COMPARED_COVERAGE = 0.3  # With less on both sides, neither track can contain the other.
MIN_ONSET_CORRELATION = 0.4
REFINED_DURATION_S = 15
MAX_OFFSET_ERROR_S = 0.0001
MIN_DRIFT = 2e-5  # Waveforms resolve this tempo change.
MIN_TEMPO_CHANGE, MIN_PITCH_CHANGE = 0.005, 0.15  # Fingerprints resolve these; pitch in semitones.


@dataclass(frozen=True)
class TrackPair:
    """A candidate with its tracks. A is the one to keep if their quality is equal."""

    a: Track
    b: Track
    candidate: Candidate

    @property
    def path(self) -> str:
        """The name of the pair in the message of an unexpected error."""
        return f"{self.a.track} and {self.b.track}"


@capture_warnings()  # `add` has already reported any damage.
def verify_pair(cache: SourceCache, pair: TrackPair) -> Duplicate | None:
    """Classify `pair` on its audio. Return None if its tracks have too little in common."""
    a, b = (cache.load_source(t.track, t.stream, t.duration) for t in (pair.a, pair.b))
    spans = pair.candidate.spans
    should_compare = not spans or max(pair.candidate.coverages) >= MIN_COMPARED_COVERAGE
    verdict = Verdict("variant", "different waveform")
    with a.open_waveform() as a_waveform, b.open_waveform() as b_waveform:
        # The onsets come first because, in a loop, a span may follow the wrong repetition.
        onset_map, correlation = align_onsets(a_waveform, b_waveform)
        if has_common_onset := should_compare and correlation > MIN_ONSET_CORRELATION:
            verdict = compare_files(a, b, onset_map.offset_s)
            if verdict.kind != "variant":
                return _convert_verdict(pair, verdict, onset_map.offset_s)
        if not spans:
            return None
        start_s = spans[0].b_start
        end_s = min(spans[0].b_end, start_s + REFINED_DURATION_S)
        coarse_map = TimeMap(spans[0].offset, spans[0].tempo)
        time_map = refine_time_map(a_waveform, b_waveform, coarse_map, start_s, end_s)
        if should_compare and time_map and abs(time_map.tempo - 1) < MIN_DRIFT:
            offset_s = time_map.offset_s + (time_map.tempo - 1) * (start_s + end_s) / 2
            if not has_common_onset or abs(offset_s - onset_map.offset_s) > MAX_OFFSET_ERROR_S:
                verdict = compare_files(a, b, offset_s)
                if verdict.kind != "variant":
                    return _convert_verdict(pair, verdict, offset_s)
        durations_s = pair.a.duration, pair.b.duration
        spans = tuple(complete_spans(spans, a_waveform, b_waveform, durations_s))
    pair = replace(pair, candidate=replace(pair.candidate, spans=spans))
    return _classify_near_miss(pair, verdict.reason, time_map)


def classify_identical(pair: TrackPair) -> Duplicate:
    """Describe two files whose encoded audio is equal."""
    return _convert_verdict(pair, Verdict("same", "identical"), 0.0)


def classify_unverified(pair: TrackPair, reason: str) -> Duplicate | None:
    """Classify `pair` by its spans alone, which never gives "same"."""
    a, b, candidate = pair.a, pair.b, pair.candidate
    is_a_covered, is_b_covered = (c >= MIN_VARIANT_COVERAGE for c in candidate.coverages)
    if is_a_covered and not is_b_covered:
        a, b, candidate = b, a, candidate.swap_tracks()
    kind = ("overlap", "contains", "variant")[is_a_covered + is_b_covered]
    if kind != "variant" and _sum_shared_s(candidate) < MIN_SHARED_S:
        return None
    score = max(span.score for span in candidate.spans)
    return Duplicate(a, b, kind, score, candidate.spans, reason=reason)


def _classify_near_miss(pair: TrackPair, reason: str, time_map: TimeMap | None) -> Duplicate | None:
    """Classify tracks whose fingerprints match, although neither makes the other redundant."""
    candidate = pair.candidate
    is_variant = min(candidate.coverages) >= MIN_VARIANT_COVERAGE
    shift = _describe_shift(candidate.spans[0], time_map)
    # Two hits on one drum resemble each other too, and so do two performances of a passage.
    if _sum_shared_s(candidate) < MIN_SHARED_S and not (is_variant and shift):
        return None
    if not (is_variant or shift or time_map):
        return None
    kind, reason = ("variant", shift or reason) if is_variant else ("overlap", shift)
    score = max(span.score for span in candidate.spans)
    return Duplicate(pair.a, pair.b, kind, score, candidate.spans, verified=True, reason=reason)


def _describe_shift(span: Span, time_map: TimeMap | None) -> str:
    """Describe B's speed and pitch relative to A's, or return "" if they are equal."""
    tempo = time_map.tempo if time_map else span.tempo
    pitch = 12 * log2(tempo) if time_map else span.pitch
    changes = []
    if abs(tempo - 1) > (MIN_DRIFT if time_map else MIN_TEMPO_CHANGE):
        changes.append(f"{100 * abs(tempo - 1):.2g}% {'faster' if tempo > 1 else 'slower'}")
    if abs(pitch) > MIN_PITCH_CHANGE:
        changes.append(f"{abs(pitch):.1f} semitones {'higher' if pitch > 0 else 'lower'}")
    return ", ".join(changes)


def _convert_verdict(pair: TrackPair, verdict: Verdict, offset_s: float) -> Duplicate:
    """Convert "same" or "contains", with the master or the longer track as A."""
    a, b = (pair.b, pair.a) if verdict.first else (pair.a, pair.b)
    offset_s = -offset_s if verdict.first else offset_s
    b_end_s = round(min(b.duration, a.duration - offset_s), 3)
    span = Span(0.0, 0.0, 0.0, b_end_s, offset=0.0, tempo=1.0, pitch=0.0, score=1.0)
    spans = (span.apply_time_map(TimeMap(offset_s, 1.0)),)
    duplicate = Duplicate(a, b, verdict.kind, 1.0, spans, a, verified=True, reason=verdict.reason)
    if verdict.better not in (None, verdict.first):
        return replace(duplicate, keep=None, reason=f"{verdict.reason}, but of higher quality")
    return duplicate


def _sum_shared_s(candidate: Candidate) -> float:
    return sum(span.b_end - span.b_start for span in candidate.spans)
