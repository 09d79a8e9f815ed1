"""Decide which play hypotheses are reported: thresholds, non-maximum suppression and merging."""

import math
from collections.abc import Iterator
from typing import override

from omnipulse.recognition.search_plan import FRAMES_PER_SECOND
from omnipulse.recognition.tracking import PlayHypothesis

MIN_PLAY_LOG_ODDS = 1.0  # above a clip's threshold, since an hour takes thousands of searches
MIN_PARTIAL_PLAY_FRAMES = 2 * FRAMES_PER_SECOND  # Many tracks share a note or a drum fill.
MAX_UTTERANCE_FRAMES = 10 * FRAMES_PER_SECOND  # the longest that two utterances stay aligned
MIN_COMPETING_LIKELIHOOD_RATIO = 0.75  # A track with less is a background, as under a jingle.
MAX_ESTIMATION_ERROR_SEMITONES = 0.2
# The variance of the z-score over steps is about 1 from noise, and more in a strong match.
MAX_NOISE_VARIANCE, MAX_RELATIVE_VARIANCE = 2.5, 0.15
# Speech is usually interference, so its soft bits are low, and a match exceeds their prediction.
MIN_SPEECH_CORRELATION = 1.3
MIN_COPY_STEP_Z_SCORE = 5.8  # A stretched copy of clean speech has more, and a second take less.


class PlaySelector:
    """Holds a scan's hypotheses, and reports the best of those of one track that overlap."""

    def __init__(self) -> None:
        self.pending: list[PlayHypothesis] = []
        self.reported: list[PlayHypothesis] = []

    @property
    def plays(self) -> list[PlayHypothesis]:
        """The pending plays, and the recently reported ones."""
        return [*self.pending, *self.reported]

    def select_started(self) -> Iterator[PlayHypothesis]:
        """Yield each open, unannounced play that is confirmed and has no better competitor."""
        for play in self.pending:
            if play.is_open and not play.is_announced and is_confirmed(play):
                is_continuation = any(map(play.is_continuation_of, self.plays))
                if not is_continuation and not self._is_suppressed(play):
                    yield play

    def finalize_plays(self) -> list[PlayHypothesis]:
        """Merge, drop or return each closed play whose outcome no open one can change."""
        ended = []
        for play in sorted(self.pending, key=lambda play: -play.statistics.log_likelihood_ratio):
            if play.is_open:
                continue
            if continuation := self._find_continuation(play):
                continuation.merge_earlier(play)
            elif is_confirmed(play) and not self._is_suppressed(play):
                if any(other.is_open for other in self._find_competitors(play)):
                    continue
                self.reported.append(play)
                ended.append(play)
            self.pending.remove(play)
        return sorted(ended, key=lambda play: play.start)

    def _find_continuation(self, play: PlayHypothesis) -> PlayHypothesis | None:
        return None

    def _find_competitors(self, play: PlayHypothesis) -> list[PlayHypothesis]:
        return [other for other in self._find_covering(play) if other.track_id == play.track_id]

    def _find_covering(self, play: PlayHypothesis) -> list[PlayHypothesis]:
        """List the other plays that span most of `play`. The two in a crossfade do not."""
        return [
            other
            for other in self.plays
            if other is not play and 2 * other.count_shared_frames(play) > play.stop - play.start
        ]

    def _is_suppressed(self, play: PlayHypothesis) -> bool:
        return any(self._should_suppress(play, other) for other in self._find_competitors(play))

    def _should_suppress(self, play: PlayHypothesis, competitor: PlayHypothesis) -> bool:
        likelihood = play.statistics.log_likelihood_ratio
        if (
            competitor.track_id != play.track_id
            and competitor.compute_likelihood_within(play)
            < MIN_COMPETING_LIKELIHOOD_RATIO * likelihood
        ):
            return False
        return competitor in self.reported or (
            competitor.statistics.log_likelihood_ratio > likelihood and is_confirmed(competitor)
        )


class BroadcastSelector(PlaySelector):
    """Also lets different tracks compete, and joins the parts of an interrupted play."""

    @override
    def _find_continuation(self, play: PlayHypothesis) -> PlayHypothesis | None:
        if play.log_odds <= MIN_PLAY_LOG_ODDS or _is_different_utterance(play):
            return None
        later = (other for other in self.pending if other.is_continuation_of(play))
        return next(filter(is_confirmed, later), None)

    @override
    def _find_competitors(self, play: PlayHypothesis) -> list[PlayHypothesis]:
        return self._find_covering(play)


def is_confirmed(play: PlayHypothesis) -> bool:
    """Test whether a play has enough support to be reported."""
    if play.log_odds <= MIN_PLAY_LOG_ODDS:
        return False
    is_long = 2 * play.statistics.n_steps >= MIN_PARTIAL_PLAY_FRAMES
    return play.is_complete or (is_long and not _is_different_utterance(play))


def _is_different_utterance(play: PlayHypothesis) -> bool:
    """Detect a voice that repeats a few words of a track, at its own tempo and pitch."""
    statistics = play.statistics
    if 2 * statistics.n_steps >= MAX_UTTERANCE_FRAMES:
        return False
    # Playback changes the speed, the tempo alone or the pitch alone. A speaker changes both.
    pitch, tempo = play.alignment.semitones, 12 * math.log2(play.tempo)
    if min(abs(pitch), abs(tempo), abs(pitch - tempo)) > MAX_ESTIMATION_ERROR_SEMITONES:
        return True
    step_z_square = statistics.z_score**2 / statistics.n_steps
    if statistics.z_score_variance > max(MAX_NOISE_VARIANCE, MAX_RELATIVE_VARIANCE * step_z_square):
        return True
    is_resampled = abs(pitch - tempo) <= MAX_ESTIMATION_ERROR_SEMITONES
    is_speech = statistics.relative_correlation > MIN_SPEECH_CORRELATION
    return is_speech and not is_resampled and step_z_square < MIN_COPY_STEP_Z_SCORE**2
