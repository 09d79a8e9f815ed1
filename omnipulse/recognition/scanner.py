"""Find every play in a recording that arrives in chunks, in constant memory."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import override

import numpy as np

from omnipulse.recognition import scoring
from omnipulse.recognition.binary_fingerprint import FRAME_S, N_BANDS
from omnipulse.recognition.matcher import Matcher, VerifiedCandidate
from omnipulse.recognition.search_plan import (
    FIRST_PASS,
    FRAMES_PER_SECOND,
    FULL_PASS,
    RECORDED_SCHEDULE,
    ScanSchedule,
    SearchPass,
)
from omnipulse.recognition.suppression import BroadcastSelector, PlaySelector, is_confirmed
from omnipulse.recognition.tracking import (
    EDGE_FRAMES,
    FrameBuffer,
    PlayHypothesis,
    align_to_track_start,
    start_play,
)

HISTORY_FRAMES = round(60 / FRAME_S)  # how far back a play can be traced once it is detected
SEARCH_FRAMES = 6 * FRAMES_PER_SECOND  # the length of audio that each search verifies against
MIN_SEED_CORRELATION, MIN_SEED_LOG_ODDS = 0.5, -3.0  # A weak play gains support as it continues.
SEED_TEMPO_TOLERANCE = 0.01

type DuePasses = Iterable[tuple[SearchPass, int]]


class AlignmentScanner:
    """Reports every alignment of every track with a recording, overlapping or not."""

    selector_class = PlaySelector

    def __init__(
        self,
        matcher: Matcher,
        schedule: ScanSchedule = RECORDED_SCHEDULE,
        *,
        excluded_track_ids: Collection[int] = (),
        on_start: Callable[[PlayHypothesis], object] = lambda play: None,
    ) -> None:
        self._matcher, self._schedule, self._on_start = matcher, schedule, on_start
        self._excluded_track_ids = excluded_track_ids
        self._selector = self.selector_class()

    def scan(self, chunks: Iterable[np.ndarray]) -> Iterator[PlayHypothesis]:
        """Yield each play in chunks of soft bits, once it has ended."""
        buffer = FrameBuffer(np.empty((0, N_BANDS), np.float32), 0)
        (hop, passes), n_hops = self._schedule, 0
        try:
            for chunk in chunks:
                history = buffer.select_range(n_hops * hop - HISTORY_FRAMES)
                buffer = FrameBuffer(np.concatenate([history.soft_bits, chunk]), history.start)
                while buffer.stop >= (n_hops + 1) * hop:
                    n_hops += 1
                    due = [(each, period) for each, period in passes if (n_hops - 2) % period == 0]
                    self._process_hop(buffer.select_range(0, n_hops * hop), due)
                    yield from self._report_ended()
        except Exception, KeyboardInterrupt:  # The plays found so far remain valid.
            yield from self._close_plays()
            raise
        self._process_hop(buffer, passes)
        yield from self._close_plays()

    def _process_hop(self, buffer: FrameBuffer, passes: DuePasses) -> None:
        selector = self._selector
        selector.reported = [play for play in selector.reported if play.stop > buffer.start]
        for play in selector.pending:
            if play.is_open:
                play.extend_forward(buffer)
        self._run_passes(buffer, passes)
        for play in selector.select_started():
            self._announce_play(play)

    def _run_passes(self, buffer: FrameBuffer, passes: DuePasses) -> None:
        for search_pass, period in passes:
            while self._search_frames(buffer, search_pass, self._get_search_start(buffer, period)):
                pass  # One search returns only a few of a track's many copies.

    def _get_search_start(self, buffer: FrameBuffer, period: int) -> int:
        return buffer.stop - min(period * self._schedule.hop_frames, SEARCH_FRAMES)

    def _search_frames(self, buffer: FrameBuffer, search_pass: SearchPass, start: int) -> bool:
        """Start a play for each new track from frame `start` on. True if one reaches the end."""
        window = buffer.select_range(min(start - FRAMES_PER_SECOND, buffer.stop - SEARCH_FRAMES))
        pending, end = self._selector.pending, buffer.stop - EDGE_FRAMES
        playing = {play.track_id for play in pending if play.start < end <= play.stop}
        candidates = self._matcher.run_pass(
            window.soft_bits,
            search_pass,
            start_frame=start - window.start - FRAMES_PER_SECOND // 2,  # half an indexed window
            excluded_track_ids={*self._excluded_track_ids, *playing},
        )
        n_plays = len(pending)
        pending += filter(None, (self._start_play(each, window, buffer) for each in candidates))
        return any(play.stop >= end for play in pending[n_plays:])

    def _start_play(
        self, candidate: VerifiedCandidate, window: FrameBuffer, buffer: FrameBuffer
    ) -> PlayHypothesis | None:
        """Start a play from a candidate in `window`, unless it is weak or is already tracked."""
        seed, alignment = candidate.profile.find_best_segment(), candidate.alignment
        if (
            seed.statistics.relative_correlation < MIN_SEED_CORRELATION
            or scoring.compute_log_odds(seed.statistics, alignment) < MIN_SEED_LOG_ODDS
        ):
            return None
        start, stop = (window.start + frame for frame in seed.frame_range)
        for other in self._selector.plays:
            if other.track_id == alignment.track_id and other.start < stop - EDGE_FRAMES:
                if other.stop >= stop - EDGE_FRAMES:
                    return None
                if other.is_complete:  # In a loop, the track's next play would match this one too.
                    buffer = buffer.select_range(other.stop)
        part, matcher = buffer.select_range(start, stop), self._matcher
        alignment = alignment.shift_origin(part.start - window.start)
        candidate = matcher.verify_alignment(part.soft_bits, alignment, SEED_TEMPO_TOLERANCE)
        alignment = matcher.select_best_offset(part.soft_bits, candidate).alignment
        alignment = alignment.shift_origin(-part.start)
        bits = matcher.load_binary_fingerprint(alignment.track_id)
        profile = buffer.select_range(window.start).correlate_aligned(bits, alignment)
        if (seed := profile.find_best_segment()).statistics.n_steps < scoring.MIN_STEPS:
            return None
        return align_to_track_start(start_play(buffer, bits, alignment, seed), buffer)

    def _announce_play(self, play: PlayHypothesis) -> None:
        if not play.is_announced:
            play.is_announced = True
            self._on_start(play)

    def _report_ended(self) -> Iterator[PlayHypothesis]:
        for play in self._selector.finalize_plays():
            self._announce_play(play)
            yield play

    def _close_plays(self) -> Iterator[PlayHypothesis]:
        for play in self._selector.pending:
            play.is_open = False
        return self._report_ended()


class BroadcastScanner(AlignmentScanner):
    """Reports the best track for each interval of a recording, with one row for each play."""

    selector_class = BroadcastSelector

    @override
    def _run_passes(self, buffer: FrameBuffer, passes: DuePasses) -> None:
        pending = self._selector.pending
        confirmed, n_plays = list(filter(is_confirmed, pending)), len(pending)
        playing = [play for play in confirmed if play.stop >= buffer.stop - EDGE_FRAMES]
        if playing:  # Only a competitor needs a search, such as another advert over the same music.
            shifts = {0, *(round(play.alignment.shift) for play in playing)}
            passes = [(FIRST_PASS._replace(shifts=tuple(shifts)), 1)]
        explained = 0 if playing else max((play.stop for play in confirmed), default=0)
        for search_pass, period in passes:
            start = max(self._get_search_start(buffer, period), explained)
            self._search_frames(buffer, search_pass, start)
        recent = [play for play in self._selector.plays if play.stop > buffer.stop - SEARCH_FRAMES]
        if len(pending) > n_plays or any(play.is_complete for play in recent):
            shifts = {0, *(round(play.alignment.shift) for play in filter(is_confirmed, recent))}
            self._search_gaps(buffer, FULL_PASS._replace(shifts=tuple(shifts)))

    def _search_gaps(self, buffer: FrameBuffer, search_pass: SearchPass) -> None:
        """Search both sides of recent plays, as one search finds only one of a jingle's repeats."""
        searched: list[tuple[int, int]] = []
        while gaps := [gap for gap in self._find_gaps(buffer) if gap not in searched]:
            searched += gaps
            for start, stop in gaps:
                self._search_frames(buffer.select_range(start, stop), search_pass, start)

    def _find_gaps(self, buffer: FrameBuffer) -> list[tuple[int, int]]:
        """List the recent intervals that no play explains, and that are long enough for one."""
        ranges = sorted((p.start, p.stop) for p in self._selector.plays if is_confirmed(p))
        gaps, explained = [], max(buffer.start, buffer.stop - 2 * SEARCH_FRAMES)
        for start, stop in (*ranges, (buffer.stop, buffer.stop)):
            if start - explained >= FRAMES_PER_SECOND - EDGE_FRAMES:
                gaps.append((explained, start))
            explained = max(explained, stop)
        return gaps if ranges else []
