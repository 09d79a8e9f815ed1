"""Extend one play through a long recording, for as long as the track keeps matching."""

from dataclasses import dataclass, field, replace

import numpy as np

from omnipulse.recognition.alignment import (
    Alignment,
    CorrelationProfile,
    MatchStatistics,
    correlate_aligned,
    refine_alignment,
)
from omnipulse.recognition.binary_fingerprint import FRAME_S, STEP_S
from omnipulse.recognition.scoring import compute_log_odds
from omnipulse.smoothing import smooth_frames

MAX_GAP_S = 5  # of other sound within one play
MAX_GAP_STEPS = round(MAX_GAP_S / STEP_S)
RESUME_STEPS = 24  # after the longest gap, in which a play can prove that it has resumed
BACKWARD_FRAMES = 2 * MAX_GAP_STEPS + 64  # searched in each step of a backward extension
TIMEOUT_FRAMES = round(30 / FRAME_S)  # of silence or of weak correlation
MIN_RESUME_Z_SCORE, MIN_RESUME_CORRELATION = 9.0, 0.6
MIN_PRESENCE_CORRELATION = 0.25  # Below this relative correlation, the track is absent.
PRESENCE_SIGMA_STEPS = 4.0
FORWARD_TEMPO_TOLERANCE, BACKWARD_TEMPO_TOLERANCE = 0.006, 0.008
EDGE_FRAMES = 8  # the uncertainty of a play's start and end
MIN_OVERLAP_FRAMES = 24  # Two plays that share more are not merely adjacent.
OPENING_FRAMES, MAX_OPENING_LAG_FRAMES = 96, 10
MIN_REPEAT_RATIO = 0.8  # of the correlation, at which another offset fits about as well


@dataclass(frozen=True)
class FrameBuffer:
    """The latest soft bits of a recording. Frame indices count from the recording's start."""

    soft_bits: np.ndarray
    start: int

    @property
    def stop(self) -> int:
        """The number of frames received so far."""
        return self.start + len(self.soft_bits)

    def select_range(self, start: int, stop: int | None = None) -> FrameBuffer:
        """Select the frames from `start` to `stop` that are still buffered."""
        start = max(start, self.start)
        stop = self.stop if stop is None else max(stop, start)
        return FrameBuffer(self.soft_bits[start - self.start : stop - self.start], start)

    def correlate_aligned(self, bits: np.ndarray, alignment: Alignment) -> CorrelationProfile:
        """Correlate with a binary fingerprint along `alignment`."""
        if len(self.soft_bits) == 0:
            return CorrelationProfile(*np.empty((3, 0), np.intp))
        profile = correlate_aligned(self.soft_bits, bits, alignment.shift_origin(self.start))
        return replace(profile, frames=profile.frames + self.start)

    def refine_alignment(
        self, bits: np.ndarray, alignment: Alignment, pivot_frame: int, tempo_tolerance: float
    ) -> Alignment:
        """Fit `alignment` to these frames, rotating it about `pivot_frame`."""
        local, pivot_frame = alignment.shift_origin(self.start), pivot_frame - self.start
        local = refine_alignment(self.soft_bits, bits, local, pivot_frame, tempo_tolerance)
        return local.shift_origin(-self.start)


@dataclass(eq=False)
class PlayHypothesis:
    """One play of a track, confirmed from frame `start` to `stop` of the recording.

    Attributes
    ----------
    alignment : Alignment
        The alignment at the play's latest frame. It changes as the tempo drifts.
    segments : list of CorrelationProfile
        The parts that matched, without the gaps.
    """

    bits: np.ndarray
    alignment: Alignment
    start: int
    stop: int
    track_start_s: float
    segments: list[CorrelationProfile] = field(default_factory=list)
    statistics: MatchStatistics = field(default_factory=MatchStatistics)
    tempo_sum: float = 0.0  # over the matched steps
    is_open: bool = True
    is_announced: bool = False

    @property
    def track_id(self) -> int:
        """The track that is played."""
        return self.alignment.track_id

    @property
    def log_odds(self) -> float:
        """The log-odds that the play is real."""
        return compute_log_odds(self.statistics, self.alignment)

    @property
    def tempo(self) -> float:
        """The mean tempo."""
        return self.tempo_sum / self.statistics.n_steps

    @property
    def track_stop_s(self) -> float:
        """The track's time at the play's end."""
        return self.alignment.get_track_time_s(self.stop)

    @property
    def matched_s(self) -> float:
        """The seconds of the track that matched."""
        margins = [s.observed - MIN_PRESENCE_CORRELATION * s.expected for s in self.segments]
        is_present = smooth_frames(np.concatenate(margins)[:, None], PRESENCE_SIGMA_STEPS) >= 0
        return STEP_S * np.count_nonzero(is_present)

    @property
    def active_range_s(self) -> tuple[float, float]:
        """The times of the track's first and last unmasked step."""
        first, last = np.flatnonzero(self.bits.any(axis=1))[[0, -1]]
        return first * STEP_S, (last + 1) * STEP_S

    @property
    def is_complete(self) -> bool:
        """Whether the track was played from its start to its end."""
        first_s, last_s = self.active_range_s
        margin_s = min(1, (last_s - first_s) / 5)
        return self.track_start_s < first_s + margin_s and self.track_stop_s > last_s - margin_s

    def count_shared_frames(self, other: PlayHypothesis) -> int:
        """Count the frames that lie in both plays."""
        return max(0, min(self.stop, other.stop) - max(self.start, other.start))

    def compute_likelihood_within(self, other: PlayHypothesis) -> float:
        """Sum this play's log-likelihood ratio over the frames of `other`."""
        parts = (s[(s.frames >= other.start) & (s.frames < other.stop)] for s in self.segments)
        return sum(part.statistics.log_likelihood_ratio for part in parts)

    def add_segment(self, segment: CorrelationProfile, alignment: Alignment) -> None:
        """Count `segment`, which matched along `alignment`, as part of the play."""
        self.segments.append(segment)
        self.statistics += segment.statistics
        self.tempo_sum += alignment.tempo * segment.statistics.n_steps

    def extend_backward(self, buffer: FrameBuffer) -> None:
        """Trace the play back through `buffer` to its start."""
        alignment = self.alignment
        while True:
            if alignment.tempo != 1:
                frames = buffer.select_range(
                    self.start - BACKWARD_FRAMES // 2, self.start + BACKWARD_FRAMES
                )
                pivot = min(self.start + BACKWARD_FRAMES // 4, self.stop)
                alignment = frames.refine_alignment(
                    self.bits, alignment, pivot, BACKWARD_TEMPO_TOLERANCE
                )
            earlier = buffer.select_range(self.start - BACKWARD_FRAMES, self.start - 1)
            profile = earlier.correlate_aligned(self.bits, alignment)
            if (segment := _find_continuation(profile[::-1])) is None:
                return
            self.start = int(segment.frames[-1])
            self.track_start_s = alignment.get_track_time_s(self.start)
            self.add_segment(segment, alignment)

    def extend_forward(self, buffer: FrameBuffer) -> None:
        """Extend the play through the latest frames, or close it."""
        alignment = buffer.select_range(self.stop - 2 * MAX_GAP_STEPS).refine_alignment(
            self.bits, self.alignment, self.stop - MAX_GAP_STEPS // 2, FORWARD_TEMPO_TOLERANCE
        )
        profile = buffer.select_range(self.stop - 1).correlate_aligned(self.bits, alignment)
        while (segment := _find_continuation(profile)) is not None:
            self.alignment, self.stop = alignment, int(segment.frames[-1]) + 2
            self.add_segment(segment, alignment)
            profile = profile[profile.frames >= self.stop - 1]
        gap = profile.statistics
        is_absent = gap.relative_correlation < MIN_PRESENCE_CORRELATION
        self.is_open = not (
            (is_absent and gap.n_steps > MAX_GAP_STEPS + RESUME_STEPS)
            or self.alignment.get_track_time_s(buffer.stop) > len(self.bits) * STEP_S
            or buffer.stop - self.stop > TIMEOUT_FRAMES
        )

    def is_continuation_of(self, earlier: PlayHypothesis) -> bool:
        """Test whether this is the rest of an `earlier` play, and not the track played again."""
        if self.track_id != earlier.track_id or earlier.is_complete:
            return False
        if self.start <= earlier.start or self.stop <= earlier.stop:
            return False
        # Either the first part was aligned with a repeat of its passage,
        if self.count_shared_frames(earlier) > MIN_OVERLAP_FRAMES:
            return True
        # or the audio paused or skipped.
        pause_s = (self.start - earlier.stop) * FRAME_S
        skip_s, max_gap_s = self.track_start_s - earlier.track_stop_s, MAX_GAP_STEPS * STEP_S
        return pause_s < max_gap_s and -1 < skip_s < max_gap_s + 1

    def merge_earlier(self, earlier: PlayHypothesis) -> None:
        """Absorb the play that this one continues."""
        for segment in earlier.segments:
            self.add_segment(segment[segment.frames < self.start], earlier.alignment)
        extrapolated_s = self.track_start_s - (self.start - earlier.start) * FRAME_S * self.tempo
        is_repeat = self.count_shared_frames(earlier) > MIN_OVERLAP_FRAMES and extrapolated_s > -1
        self.track_start_s = extrapolated_s if is_repeat else earlier.track_start_s
        self.start = earlier.start
        self.is_announced |= earlier.is_announced


def start_play(
    buffer: FrameBuffer, bits: np.ndarray, alignment: Alignment, seed: CorrelationProfile
) -> PlayHypothesis:
    """Create a play from `seed`, a segment that matches along `alignment`, and find its start."""
    start, stop = seed.frame_range
    play = PlayHypothesis(bits, alignment, start, stop, alignment.get_track_time_s(start))
    play.add_segment(seed, alignment)
    play.extend_backward(buffer)
    return play


def align_to_track_start(play: PlayHypothesis, buffer: FrameBuffer) -> PlayHypothesis:
    """Move a play to the track's start if that fits about as well, as it does for a loop.

    Adverts and jingles are played from their start, and must be tracked from there to find where
    one play ends and its repeat begins.
    """
    skipped_frames = (play.track_start_s - play.active_range_s[0]) / FRAME_S
    if skipped_frames < EDGE_FRAMES / 2:
        return play
    frames = buffer.select_range(play.start - EDGE_FRAMES, play.stop)
    opening = frames.select_range(frames.start, play.start + OPENING_FRAMES)
    lags = range(-MAX_OPENING_LAG_FRAMES, MAX_OPENING_LAG_FRAMES + 1)
    offset = play.alignment.offset_frames - skipped_frames
    alignment = max(
        (replace(play.alignment, offset_frames=offset + lag) for lag in lags),
        key=lambda each: opening.correlate_aligned(play.bits, each).statistics.log_likelihood_ratio,
    )
    seed = frames.correlate_aligned(play.bits, alignment).find_best_segment()
    if seed.statistics.observed > MIN_REPEAT_RATIO * play.statistics.observed > 0:
        return start_play(buffer, play.bits, alignment, seed)
    return play


def _find_continuation(profile: CorrelationProfile) -> CorrelationProfile | None:
    """Find the segment that continues a play into `profile`, directly or after a gap."""
    if len((prefix := profile.find_best_prefix()).frames):
        return prefix
    segment = profile.find_best_segment()
    statistics = segment.statistics
    if (
        statistics.z_score > MIN_RESUME_Z_SCORE
        and statistics.relative_correlation > MIN_RESUME_CORRELATION
    ):
        gap = profile[: int(np.argmax(profile.frames == segment.frames[0]))].statistics
        if gap.n_steps <= MAX_GAP_STEPS or gap.relative_correlation > MIN_PRESENCE_CORRELATION:
            return segment
    return None
