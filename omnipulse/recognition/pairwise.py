"""Find the audio that two recordings share, with no catalogue."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from omnipulse.audio.loading import Clip
from omnipulse.recognition import scoring
from omnipulse.recognition.binary_fingerprint import (
    FRAME_S,
    compute_binary_fingerprint,
    stream_scalogram,
)
from omnipulse.recognition.matcher import Matcher
from omnipulse.recognition.scanner import AlignmentScanner
from omnipulse.recognition.search_plan import DUPLICATE_SCHEDULE, FRAMES_PER_SECOND
from omnipulse.recognition.soft_bits import convert_to_soft_bits, stream_soft_bits
from omnipulse.recognition.tracking import PlayHypothesis
from omnipulse.recognition.waveform_alignment import (
    TimeMap,
    WaveformBuffer,
    open_waveform,
    refine_time_map,
)
from omnipulse.recognition.window_embedding import WINDOW_LENGTH
from omnipulse.recognition.window_index import WindowIndex
from omnipulse.thread_limit import limit_threads

MAX_BOUNDARY_ERROR_S = 0.1  # A larger mismatch between a span's two durations is drift.
CHUNK_STEPS = 4096
MIN_EXTENSION_S, MAX_EXTENSION_S = 0.3, 2.0  # For each probe.
MAX_PROBE_LAG_S = 0.2  # Reverberation delays a fingerprint.
GAP_MARGIN = 0.2  # The ends of a gap between spans may match even if the rest was replaced.


@dataclass(frozen=True)
class Span:
    """An interval of audio that is in both A and B. Times are seconds.

    Attributes
    ----------
    offset : float
        A's time at B's start: delay B by this much to align the two.
    tempo, pitch : float
        A's seconds per second of B, and the semitones by which B is higher.
    drift_ppm : float or None
        ``(tempo - 1) * 1e6``, measured on the waveforms: positive if B is the shorter. None if
        the waveforms were not aligned, in which case `offset` is accurate to about 50 ms.
    """

    a_start: float
    a_end: float
    b_start: float
    b_end: float
    offset: float
    tempo: float
    pitch: float
    score: float
    drift_ppm: float | None = None

    @classmethod
    def from_play(cls, play: PlayHypothesis, a_duration_s: float, b_duration_s: float) -> Span:
        """Describe a play of A that was found in B, given the lengths of the two."""
        a_range = max(0, play.track_start_s), min(a_duration_s, play.track_stop_s)
        b_range = play.start * FRAME_S, min(b_duration_s, play.stop * FRAME_S)
        offset = play.track_start_s - play.tempo * b_range[0]
        values = (
            *a_range,
            *b_range,
            offset,
            play.tempo,
            play.alignment.semitones,
            scoring.convert_to_score(play.log_odds),
        )
        return cls(*(round(float(value), 3) + 0.0 for value in values))

    def select_range(self, b_start: float, b_end: float) -> Span:
        """Restrict to an interval of B."""
        a_start = round(self.a_start + self.tempo * (b_start - self.b_start), 3)
        a_end = round(self.a_end + self.tempo * (b_end - self.b_end), 3)
        return replace(self, a_start=a_start, a_end=a_end, b_start=b_start, b_end=b_end)

    def swap_recordings(self) -> Span:
        """Exchange A and B."""
        tempo = 1 / self.tempo
        return Span(
            *(self.b_start, self.b_end, self.a_start, self.a_end),
            offset=round(-self.offset * tempo, 6) + 0.0,
            tempo=round(tempo, 9),
            pitch=-self.pitch + 0.0,
            score=self.score,
        )

    def apply_time_map(self, time_map: TimeMap) -> Span:
        """Move the interval in A to where `time_map`, from the waveforms, puts that in B."""
        offset, tempo = time_map
        b_start = max(self.b_start, -offset / tempo)
        return replace(
            self,
            a_start=round(offset + tempo * b_start, 3) + 0.0,
            a_end=round(offset + tempo * self.b_end, 3),
            b_start=round(b_start, 3),
            offset=round(offset, 6) + 0.0,
            tempo=round(tempo, 9),
            drift_ppm=round((tempo - 1) * 1e6, 2) + 0.0,
        )


def complete_spans(
    spans: Iterable[Span], a: WaveformBuffer, b: WaveformBuffer, durations_s: tuple[float, float]
) -> list[Span]:
    """Join and extend spans where the waveforms are coherent. The longest comes first.

    Under heavy reverberation, the fingerprints match only intermittently.
    """
    joined: list[Span] = []
    for span in sorted(spans, key=lambda span: span.b_start):
        if joined and _is_continuous(joined[-1], span, a, b):
            joined[-1] = replace(joined[-1], a_end=span.a_end, b_end=span.b_end)
        else:
            joined.append(span)
    for index, span in enumerate(joined):
        min_s = joined[index - 1].b_end if index else 0.0
        max_s = joined[index + 1].b_start if index + 1 < len(joined) else durations_s[1]
        min_s = max(min_s, span.b_start - span.a_start / span.tempo)
        max_s = min(max_s, span.b_end + (durations_s[0] - span.a_end) / span.tempo)
        start_s = _extend_boundary(a, b, span.tempo, (span.a_start, span.b_start), min_s)
        end_s = _extend_boundary(a, b, span.tempo, (span.a_end, span.b_end), max_s)
        joined[index] = span.select_range(round(start_s, 3), round(end_s, 3))
    return sorted(joined, key=lambda span: span.b_start - span.b_end)


def _is_continuous(earlier: Span, later: Span, a: WaveformBuffer, b: WaveformBuffer) -> bool:
    gap_s = later.b_start - earlier.b_end
    if abs(later.a_start - earlier.a_end - later.tempo * gap_s) > MAX_BOUNDARY_ERROR_S:
        return False
    margin_s = GAP_MARGIN * gap_s
    time_map = TimeMap(later.offset, later.tempo)
    gap = earlier.b_end + margin_s, later.b_start - margin_s
    return gap_s < MAX_BOUNDARY_ERROR_S or refine_time_map(a, b, time_map, *gap) is not None


def _extend_boundary(
    a: WaveformBuffer, b: WaveformBuffer, tempo: float, times_s: tuple[float, float], limit_s: float
) -> float:
    """Move a boundary at `times_s` in A and B towards `limit_s` in B, while a probe is coherent."""
    a_time_s, boundary_s = times_s
    time_map = TimeMap(a_time_s - tempo * boundary_s, tempo)
    while abs(remaining_s := limit_s - boundary_s) > MIN_EXTENSION_S:
        hop_s = float(np.clip(remaining_s, -MAX_EXTENSION_S, MAX_EXTENSION_S))
        probe_s = sorted(
            (boundary_s + hop_s / 2, boundary_s + min(2 * hop_s, remaining_s, key=abs))
        )
        refined = refine_time_map(a, b, time_map, *probe_s)
        expected_s = time_map.convert_time(boundary_s)
        if not refined or abs(refined.convert_time(boundary_s) - expected_s) > MAX_PROBE_LAG_S:
            break
        boundary_s += hop_s
    return boundary_s


def refine_span(span: Span, a: WaveformBuffer, b: WaveformBuffer) -> Span:
    """Refine the offset and tempo of `span` on the waveforms, if those are coherent."""
    a_duration_s, b_duration_s = span.a_end - span.a_start, span.b_end - span.b_start
    has_drift = abs(a_duration_s - span.tempo * b_duration_s) > MAX_BOUNDARY_ERROR_S
    tempo = a_duration_s / b_duration_s if has_drift else span.tempo
    offset_s = (span.a_start + span.a_end - tempo * (span.b_start + span.b_end)) / 2
    time_map = refine_time_map(a, b, TimeMap(offset_s, tempo), span.b_start, span.b_end)
    return span.apply_time_map(time_map) if time_map else span


def convert_to_spans(
    plays: Iterable[PlayHypothesis], a_duration_s: float, b_duration_s: float
) -> list[Span]:
    """Describe plays of A in B, the longest first, giving each moment of B to the best of them."""
    spans: list[Span] = []
    for play in sorted(plays, key=lambda play: -play.statistics.log_likelihood_ratio):
        span = Span.from_play(play, a_duration_s, b_duration_s)
        start, end = span.b_start, span.b_end
        for better in spans:
            if better.b_start <= start < better.b_end:
                start = better.b_end
            elif start < better.b_start < end:
                end = better.b_start
        if end - start > (span.b_end - span.b_start) / 2:
            spans.append(span.select_range(start, end))
    return sorted(spans, key=lambda span: span.b_start - span.b_end)


def scan_binary_fingerprint(
    matcher: Matcher, bits: np.ndarray, excluded_track_ids: Collection[int] = ()
) -> Iterator[PlayHypothesis]:
    """Yield the plays of the tracks of `matcher` in the recording whose fingerprint is `bits`."""
    starts = range(0, len(bits), CHUNK_STEPS)
    chunks = (convert_to_soft_bits(bits[start : start + CHUNK_STEPS]) for start in starts)
    hop_frames = int(np.clip(len(bits) // 2, FRAMES_PER_SECOND, DUPLICATE_SCHEDULE.hop_frames))
    schedule = DUPLICATE_SCHEDULE._replace(hop_frames=hop_frames)
    return AlignmentScanner(matcher, schedule, excluded_track_ids=excluded_track_ids).scan(chunks)


@limit_threads()
def align(a: Clip, b: Clip, *, sample_rate: float | None = None) -> list[Span]:
    """List the intervals of audio that two clips share, the longest first.

    Binary fingerprints locate the intervals, and the waveforms then give each its offset to within
    a millisecond, and its clock drift.

    Examples
    --------
    >>> from omnipulse import load
    >>> whole = load("data/loop_compus.flac", rate=16_000)
    >>> [round(span.offset, 4) for span in align(whole, whole[32_008:], sample_rate=16_000)]
    [2.0005]
    """
    with (
        open_waveform(a, sample_rate) as a_waveform,
        open_waveform(b, sample_rate) as b_waveform,
    ):
        bits = compute_binary_fingerprint(stream_scalogram(a_waveform))
        index = WindowIndex.create_empty(len(bits) // WINDOW_LENGTH)
        index.add([(0, bits)])
        matcher = Matcher(index.search, lambda track_id: bits)

        def refine_plays(plays: list[PlayHypothesis]) -> list[Span]:
            durations_s = a_waveform.duration_s, b_waveform.duration_s
            spans = convert_to_spans(plays, *durations_s)
            spans = complete_spans(spans, a_waveform, b_waveform, durations_s)
            return [refine_span(span, a_waveform, b_waveform) for span in spans]

        soft_bits = stream_soft_bits(stream_scalogram(b_waveform))
        if plays := list(AlignmentScanner(matcher).scan(soft_bits)):
            return refine_plays(plays)
        # Soft bits are overconfident under heavy reverberation, where hard bits still match.
        b_bits = compute_binary_fingerprint(stream_scalogram(b_waveform.iter_stored_blocks()))
        spans = refine_plays(list(scan_binary_fingerprint(matcher, b_bits)))
        return [span for span in spans if span.drift_ppm is not None]
