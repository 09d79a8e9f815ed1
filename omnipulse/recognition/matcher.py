"""Search binary fingerprints for a query: gather candidates, then verify the best bit by bit."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from omnipulse.recognition.alignment import (
    Alignment,
    CorrelationProfile,
    correlate_aligned,
    estimate_offset,
    estimate_tempo,
    find_repeated_offsets,
    refine_alignment,
)
from omnipulse.recognition.candidates import IndexSearch, find_candidates, find_copies
from omnipulse.recognition.scoring import MIN_Z_SCORE, compute_log_odds
from omnipulse.recognition.search_plan import IDENTIFICATION_PASSES, SearchPass

# The best of many segments correlates well by chance more often than the whole query does.
PARTIAL_MATCH_PENALTY, MIN_PARTIAL_CORRELATION = 4.0, 0.75
EARLY_EXIT_LOG_ODDS = 3.0
MIN_Z_SCORE_RATIO = 0.8  # An alignment with less of the best z-score only resembles the best.
MAX_VERIFIED_CANDIDATES = 3
SEARCH_TEMPO_TOLERANCE, COPY_TEMPO_TOLERANCE = 0.03, 0.002
MIN_OFFSET_FRAMES = -4  # With less, the query begins before the track.


@dataclass(frozen=True)
class VerifiedCandidate:
    """An alignment, and the query's correlation with the track along it."""

    alignment: Alignment
    profile: CorrelationProfile

    @cached_property
    def log_odds(self) -> float:
        """The log-odds that the query is the track, or contains a segment of it."""
        whole = compute_log_odds(self.profile.statistics, self.alignment)
        part = self.profile.find_best_segment().statistics
        if part.relative_correlation < MIN_PARTIAL_CORRELATION:
            return whole
        return max(whole, compute_log_odds(part, self.alignment) - PARTIAL_MATCH_PENALTY)

    @property
    def offset_merit(self) -> float:
        """The z-score, reduced if the track has not begun when the query does."""
        has_begun = self.alignment.offset_frames >= MIN_OFFSET_FRAMES
        return self.profile.statistics.z_score * (1 if has_begun else MIN_Z_SCORE_RATIO)


@dataclass(frozen=True)
class Matcher:
    """Finds queries, as soft bits of shape (n_frames, N_BANDS), among indexed tracks."""

    search_index: IndexSearch
    load_binary_fingerprint: Callable[[int], np.ndarray]

    def run_passes(self, soft_bits: np.ndarray) -> list[VerifiedCandidate]:
        """Run passes until one is conclusive. Return all verified candidates, likeliest first."""
        candidates: list[VerifiedCandidate] = []
        for search_pass in IDENTIFICATION_PASSES:
            candidates += self.run_pass(soft_bits, search_pass)
            if any(candidate.log_odds > EARLY_EXIT_LOG_ODDS for candidate in candidates):
                break
        return sorted(candidates, key=lambda candidate: -candidate.log_odds)

    def run_pass(
        self,
        soft_bits: np.ndarray,
        search_pass: SearchPass,
        start_frame: int = 0,
        excluded_track_ids: Collection[int] = (),
    ) -> list[VerifiedCandidate]:
        """Query the index from `start_frame` on, and verify the best hits on the whole query."""
        candidates = find_candidates(
            self.search_index, soft_bits, search_pass, start_frame, excluded_track_ids
        )
        estimates = []
        for rank, (alignment, frame) in enumerate(candidates):
            bits = self.load_binary_fingerprint(alignment.track_id)
            if alignment.shift == 0:
                estimates.append((*estimate_offset(soft_bits, bits, alignment), frame))
            if alignment.shift != 0 or rank < MAX_VERIFIED_CANDIDATES:
                estimates.append((*estimate_tempo(soft_bits, bits, alignment, frame), frame))
        estimates.sort(key=lambda estimate: -estimate[0])
        verified: dict[int, VerifiedCandidate] = {}
        for z_score, alignment, frame in estimates[:MAX_VERIFIED_CANDIDATES]:
            is_close = z_score >= max(MIN_Z_SCORE, MIN_Z_SCORE_RATIO * estimates[0][0])
            if is_close and alignment.track_id not in verified:
                verified[alignment.track_id] = self.verify_alignment(
                    soft_bits, alignment, SEARCH_TEMPO_TOLERANCE, frame
                )
        return list(verified.values())

    def verify_alignment(
        self,
        soft_bits: np.ndarray,
        alignment: Alignment,
        tempo_tolerance: float,
        pivot_frame: int | None = None,
    ) -> VerifiedCandidate:
        """Refine an alignment about `pivot_frame`, by default the query's centre, and correlate."""
        bits = self.load_binary_fingerprint(alignment.track_id)
        pivot_frame = len(soft_bits) // 2 if pivot_frame is None else pivot_frame
        alignment = refine_alignment(soft_bits, bits, alignment, pivot_frame, tempo_tolerance)
        return VerifiedCandidate(alignment, correlate_aligned(soft_bits, bits, alignment))

    def verify_copies(
        self, soft_bits: np.ndarray, candidate: VerifiedCandidate
    ) -> list[VerifiedCandidate]:
        """Verify the other tracks that contain the audio that `candidate` matched.

        The index is queried with the track's stored bits, which are cleaner than the query's.
        """
        alignment = candidate.alignment
        frame = sum(candidate.profile.find_support().frame_range) // 2
        step = round((alignment.offset_frames + alignment.tempo * frame) / 2)
        bits, copies = self.load_binary_fingerprint(alignment.track_id), []
        for track_id, copy_step in find_copies(self.search_index, bits, step).items():
            if track_id != alignment.track_id:
                offset = alignment.offset_frames + 2 * (copy_step - step)
                moved = replace(alignment, track_id=track_id, offset_frames=offset)
                copies.append(self.verify_alignment(soft_bits, moved, COPY_TEMPO_TOLERANCE, frame))
        return copies

    def select_best_offset(
        self, soft_bits: np.ndarray, candidate: VerifiedCandidate
    ) -> VerifiedCandidate:
        """Move a candidate to the repeat of its passage that correlates best."""
        alignment = candidate.alignment
        bits = self.load_binary_fingerprint(alignment.track_id)
        repeats = find_repeated_offsets(soft_bits, bits, alignment)
        if alignment.offset_frames < MIN_OFFSET_FRAMES:
            repeats.append(replace(alignment, offset_frames=0.0))
        rough = [VerifiedCandidate(a, correlate_aligned(soft_bits, bits, a)) for a in repeats]
        rough.sort(key=lambda other: -other.offset_merit)
        refined = (
            self.verify_alignment(soft_bits, other.alignment, COPY_TEMPO_TOLERANCE)
            for other in rough[:MAX_VERIFIED_CANDIDATES]
            if other.offset_merit > MIN_Z_SCORE_RATIO * candidate.offset_merit
        )
        return max([candidate, *refined], key=lambda other: other.offset_merit)
