"""The four search passes, the rule for how much of the index they read, and the scan schedules."""

from typing import NamedTuple

FRAMES_PER_SECOND = 32  # rounded to the length of an indexed window


class SearchPass(NamedTuple):
    """One round of index queries.

    Attributes
    ----------
    shifts : tuple of int
        The pitch shifts to try, in bands.
    n_segments : int
        How many of the query's seconds to use, in order of confidence.
    budget : float
        Divided among the query windows, for `WindowIndex.search`.
    n_candidates : int
        How many of the alignments with the most votes are checked against the stored bits.
    sensitivity : float
        How much the budget grows for a degraded query: see `compute_budget_factor`.
    """

    shifts: tuple[int, ...]
    n_segments: int
    budget: float
    n_candidates: int
    sensitivity: float


FIRST_PASS = SearchPass((0,), 1, 150, 2, 1.0)
FULL_PASS = SearchPass((0,), 20, 3000, 16, 1.2)
SMALL_SHIFT_PASS = SearchPass((-3, -2, -1, 1, 2, 3), 2, 3000, 8, 0.4)
LARGE_SHIFT_PASS = SearchPass((*range(-10, -3), *range(4, 9)), 1, 4500, 5, 0)  # 0.75 to 1.26
IDENTIFICATION_PASSES = FIRST_PASS, FULL_PASS, SMALL_SHIFT_PASS, LARGE_SHIFT_PASS
REFERENCE_CONFIDENCE, MIN_CONFIDENCE, MAX_BUDGET_FACTOR = 0.3, 0.02, 4


def compute_budget_factor(search_pass: SearchPass, confidence: float) -> float:
    """Return the factor on a pass's budget, hits and candidates, given the mean squared soft bit.

    The lower that is, the farther a window is from its own inverted list, and the lower its track
    ranks among the hits.
    """
    ratio = REFERENCE_CONFIDENCE / (confidence + MIN_CONFIDENCE)
    return min(MAX_BUDGET_FACTOR, ratio**search_pass.sensitivity)


class ScanSchedule(NamedTuple):
    """The frames between two searches of a recording, and each pass with its period in hops."""

    hop_frames: int
    passes: tuple[tuple[SearchPass, int], ...]


_SCAN_PASSES = (FULL_PASS, 1), (SMALL_SHIFT_PASS, 1), (LARGE_SHIFT_PASS, 2)
RECORDED_SCHEDULE = ScanSchedule(3 * FRAMES_PER_SECOND, _SCAN_PASSES)
LIVE_SCHEDULE = ScanSchedule(FRAMES_PER_SECOND, _SCAN_PASSES)
# Stored fingerprints are clean, and each pair is searched from both sides, so few queries suffice.
DUPLICATE_SCHEDULE = ScanSchedule(
    4 * FRAMES_PER_SECOND,
    (
        (FIRST_PASS._replace(n_segments=2, budget=300), 1),
        (SMALL_SHIFT_PASS._replace(n_segments=1, budget=600), 2),
        (LARGE_SHIFT_PASS._replace(budget=1000), 3),
    ),
)
