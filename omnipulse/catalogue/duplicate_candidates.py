"""Find the pairs of tracks that may share audio, from the stored fingerprints and embeddings."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from omnipulse.catalogue.shards import Shards
from omnipulse.recognition.binary_fingerprint import STEP_S
from omnipulse.recognition.pairwise import Span, convert_to_spans, scan_binary_fingerprint
from omnipulse.recognition.tracking import PlayHypothesis

MIN_INDEXED_S = 10  # With less informative audio than this, the window index can miss a copy.
MIN_NEIGHBOURS, MAX_NEIGHBOURS = 3, 32
MAX_DISTANCE_RATIO = 0.5  # Relative to the last of `MAX_NEIGHBOURS`.


@dataclass(frozen=True)
class Candidate:
    """Two tracks to verify.

    Attributes
    ----------
    spans : tuple of Span
        What their binary fingerprints share. Empty if only their embeddings are close.
    coverages : tuple of float
        The fractions of A's and of B's informative audio that lie in `spans`.
    """

    a_id: int
    b_id: int
    spans: tuple[Span, ...] = ()
    coverages: tuple[float, float] = (0.0, 0.0)

    def swap_tracks(self) -> Candidate:
        """Exchange A and B."""
        spans = tuple(span.swap_recordings() for span in self.spans)
        return Candidate(self.b_id, self.a_id, spans, self.coverages[::-1])


def find_candidates(shards: Shards, track_id: int) -> list[Candidate]:
    """List the candidates in which the track `track_id` is B."""
    bits = shards.load_binary_fingerprint(track_id)
    candidates = _search_window_index(shards, track_id, bits)
    if _compute_informative_s(bits) < MIN_INDEXED_S:
        candidates += _search_embeddings(shards, track_id)
    return candidates


def _search_window_index(shards: Shards, track_id: int, bits: np.ndarray) -> list[Candidate]:
    plays_by_track: dict[int, list[PlayHypothesis]] = defaultdict(list)
    for play in scan_binary_fingerprint(shards.matcher, bits, {track_id}):
        plays_by_track[play.track_id].append(play)
    candidates = []
    for other_id, plays in plays_by_track.items():
        other, track = shards.get_track(other_id), shards.get_track(track_id)
        if other and track and (spans := convert_to_spans(plays, other.duration, track.duration)):
            other_bits = shards.load_binary_fingerprint(other_id)
            coverages = (
                _compute_coverage(other_bits, [(span.a_start, span.a_end) for span in spans]),
                _compute_coverage(bits, [(span.b_start, span.b_end) for span in spans]),
            )
            candidates.append(Candidate(other_id, track_id, tuple(spans), coverages))
    return candidates


def _search_embeddings(shards: Shards, track_id: int) -> list[Candidate]:
    """Select the nearest tracks, and any others that are far nearer than the typical neighbour."""
    if not len(embedding := shards.load_embedding(track_id)):
        return []
    neighbours = shards.search_embeddings(embedding, MAX_NEIGHBOURS + 1)
    neighbours = [each for each in neighbours if each[1] != track_id][:MAX_NEIGHBOURS]
    return [
        Candidate(other_id, track_id)
        for rank, (distance, other_id) in enumerate(neighbours)
        if (rank < MIN_NEIGHBOURS or distance < MAX_DISTANCE_RATIO * neighbours[-1][0])
        and _compute_informative_s(shards.load_binary_fingerprint(other_id)) < 2 * MIN_INDEXED_S
    ]


def _compute_informative_s(bits: np.ndarray) -> float:
    return STEP_S * int(np.count_nonzero(bits.any(axis=1)))


def _compute_coverage(bits: np.ndarray, intervals_s: list[tuple[float, float]]) -> float:
    is_informative, is_covered = bits.any(axis=1), np.zeros(len(bits), bool)
    for start_s, end_s in intervals_s:
        is_covered[round(start_s / STEP_S) : round(end_s / STEP_S)] = True
    return float(is_covered[is_informative].mean()) if is_informative.any() else 0.0
