"""Query the index with a clip's windows, and let the hits vote for alignments."""

import math
from collections.abc import Collection
from typing import Protocol

import numpy as np

from omnipulse.chunking import slice_with_zeros
from omnipulse.normalization import normalize_rows
from omnipulse.recognition.alignment import Alignment, undo_pitch_shift
from omnipulse.recognition.binary_fingerprint import BANDS_PER_OCTAVE
from omnipulse.recognition.search_plan import SearchPass, compute_budget_factor
from omnipulse.recognition.window_embedding import (
    WINDOW_FRAMES,
    WINDOW_LENGTH,
    embed_stored_windows,
    embed_windows,
)
from omnipulse.recognition.window_index import Hits

HOP_FRAMES = 4  # between query windows; the embedding tolerates half of it
SEGMENT_WINDOWS = WINDOW_FRAMES // HOP_FRAMES  # One of so many lines up with a stored window.
HITS_PER_WINDOW = 4  # for each second of the query that votes
NULL_SIMILARITY = 0.2  # Unrelated windows reach about this much.
MIN_VOTE_RATIO = 0.3  # of the best alignment's votes, below which another is not checked
MIN_COPY_SIMILARITY, MAX_COPY_HITS, COPY_BUDGET = 0.45, 4096, 40


class IndexSearch(Protocol):
    """Searches stored windows, as `WindowIndex.search` does."""

    def __call__(self, vectors: np.ndarray, *, k: int, budget: float) -> Hits: ...


def find_candidates(
    search_index: IndexSearch,
    soft_bits: np.ndarray,
    search_pass: SearchPass,
    start_frame: int,
    excluded_track_ids: Collection[int],
) -> list[tuple[Alignment, int]]:
    """Return the alignments with the most votes, each with the query frame of its best hit."""
    centres = select_window_centres(soft_bits, start_frame, search_pass.n_segments)
    if len(centres) == 0:
        return []
    windows = np.concatenate([cut_windows(soft_bits, centres, s) for s in search_pass.shifts])
    vectors = embed_windows(windows)
    budget_factor = compute_budget_factor(
        search_pass, float(np.vdot(windows, windows)) / windows.size
    )
    budget = search_pass.budget * budget_factor / len(windows)
    n_hits = max(1, len(centres) / SEGMENT_WINDOWS * budget_factor) * HITS_PER_WINDOW
    k = round(n_hits) + 2 * len(excluded_track_ids)
    hits = search_index(normalize_rows(vectors), k=k, budget=budget)

    # A vote grows with a hit's excess over chance, and with its window's share of the correlation.
    # The square root prefers many moderate hits to the few strong ones of a merely similar track.
    is_valid = hits.track_id >= 0
    baseline = hits.similarity.min(
        axis=1, keepdims=True, where=is_valid, initial=NULL_SIMILARITY
    ).clip(0)
    is_valid &= hits.similarity > baseline
    for track_id in excluded_track_ids:
        is_valid &= hits.track_id != track_id
    rows = np.nonzero(is_valid)[0]
    excess = hits.similarity[is_valid] - baseline[rows, 0]
    votes = np.sqrt(excess * np.linalg.norm(vectors, axis=1)[rows])
    shifts, frames = np.take(search_pass.shifts, rows // len(centres)), centres[rows % len(centres)]
    offsets = 2 * hits.step[is_valid] + WINDOW_LENGTH - frames
    n_candidates = math.ceil(search_pass.n_candidates * budget_factor)
    return _select_alignments(hits.track_id[is_valid], offsets, shifts, frames, votes, n_candidates)


def _select_alignments(
    track_ids: np.ndarray,
    offsets: np.ndarray,
    shifts: np.ndarray,
    frames: np.ndarray,
    votes: np.ndarray,
    n_candidates: int,
) -> list[tuple[Alignment, int]]:
    """Sum the votes of hits with equal alignments, and keep each track's best alignment."""
    # Shifted hits agree if they fit a change of speed, the usual cause of a degraded, shifted clip.
    drifts = (2 ** (shifts / BANDS_PER_OCTAVE) - 1) * frames
    bins = (offsets - drifts) // np.where(shifts, 2 * HOP_FRAMES, HOP_FRAMES)
    order = np.lexsort((-votes, bins, shifts, track_ids))
    keys = np.stack([track_ids, shifts, bins])[:, order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1).any(axis=0))
    totals = np.add.reduceat(votes[order], starts)
    best_hits = order[starts[np.argsort(-totals, kind="stable")]]
    best_hits = best_hits[: np.count_nonzero(totals >= MIN_VOTE_RATIO * totals.max(initial=0))]
    firsts = np.sort(np.unique(track_ids[best_hits], return_index=True)[1])
    return [
        (Alignment(int(track_ids[i]), float(offsets[i]), 1.0, float(shifts[i])), int(frames[i]))
        for i in best_hits[firsts[:n_candidates]]
    ]


def find_copies(search_index: IndexSearch, bits: np.ndarray, step: int) -> dict[int, int]:
    """Map each track that contains the stored `bits` around `step` to its own step there.

    A window that is off by one step may not reach MIN_COPY_SIMILARITY, so one starts at each step.
    """
    starts = step - np.arange(WINDOW_LENGTH)
    windows = np.stack([slice_with_zeros(bits, start, WINDOW_LENGTH) for start in starts.tolist()])
    vectors, k = embed_stored_windows(windows), 4 * HITS_PER_WINDOW
    while True:
        hits = search_index(vectors, k=k, budget=COPY_BUDGET)
        is_copy = (hits.similarity > MIN_COPY_SIMILARITY) & (hits.track_id >= 0)
        if not is_copy[:, -1].any() or k >= MAX_COPY_HITS:
            break
        k *= 4
    order = hits.similarity[is_copy].argsort()  # A track's best hit comes last, and is kept.
    steps = (hits.step + (step - starts)[:, None])[is_copy][order]
    return dict(zip(hits.track_id[is_copy][order].tolist(), steps.tolist(), strict=True))


def select_window_centres(soft_bits: np.ndarray, start_frame: int, n_segments: int) -> np.ndarray:
    """Choose the centres of the query windows, in the `n_segments` most confident seconds."""
    # Windows stay inside a long query. A short one also needs those that overhang its ends.
    overhang = max(0, (2 * WINDOW_FRAMES + 2 * HOP_FRAMES - len(soft_bits)) // 2)
    margin = max(0, WINDOW_LENGTH - overhang)
    centres = np.arange(max(start_frame, margin), len(soft_bits) - margin + 1, HOP_FRAMES)
    totals = np.cumulative_sum(np.vecdot(soft_bits, soft_bits), include_initial=True)
    energies = totals.take(centres + WINDOW_LENGTH, mode="clip")
    energies -= totals.take(centres - WINDOW_LENGTH, mode="clip")
    # A segment is consecutive windows, so that at any tempo one lines up with a stored window.
    last_start = max(0, len(centres) - SEGMENT_WINDOWS)
    starts = np.minimum(np.arange(0, len(centres) - 1, SEGMENT_WINDOWS), last_start)
    segments = starts[:, None] + np.arange(min(SEGMENT_WINDOWS, len(centres)))
    best = np.unique(segments[np.argsort(-energies[segments].sum(axis=1))[:n_segments]])
    return centres[best[energies[best] > 0]]


def cut_windows(soft_bits: np.ndarray, centres: np.ndarray, shift: int) -> np.ndarray:
    """Cut windows from soft bits, as they would be at the track's pitch."""
    # A higher query was either sped up or only transposed. The tempo halfway between fits both.
    tempo = 2 ** (shift / BANDS_PER_OCTAVE / 2)
    lags = np.rint(np.arange(-WINDOW_LENGTH, WINDOW_LENGTH, 2) / tempo).astype(np.intp)
    rows = centres[:, None] + lags
    windows = soft_bits.take(rows, axis=0, mode="clip")
    windows[(rows < 0) | (rows >= len(soft_bits))] = 0
    return undo_pitch_shift(windows, shift)
