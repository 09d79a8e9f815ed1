"""Score detected plays against the ground truth of datasets.broadcasts.

    python -m benchmarks.scan_metrics SET PLAYS_JSONL

PLAYS_JSONL has one play a line: {"query": PATH, "track": PATH, "query_start": SECONDS,
"query_end": SECONDS}. Paths are compared by file name.
"""

import statistics
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.measurement import read_json_lines, read_tsv

FRAME_RATE_HZ = 10  # The time resolution of precision and recall.


class Play(NamedTuple):
    recording: str
    track: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class ScanMetrics:
    precision: float  # Percentage of the detected time that is correct.
    recall: float  # Percentage of the true time that is detected.
    unfragmented: float  # Percentage of true plays that overlap exactly one detected play.
    boundary_error_s: float  # Median error of those plays' starts and ends.

    @property
    def f1(self) -> float:
        return 2 * self.precision * self.recall / max(self.precision + self.recall, 1e-9)

    def __str__(self) -> str:
        return (
            f"F1 {self.f1:.1f} (precision {self.precision:.1f}%, recall {self.recall:.1f}%), "
            f"unfragmented plays {self.unfragmented:.1f}%, "
            f"boundary error {self.boundary_error_s:.2f} s"
        )


def parse_play(row: Mapping[str, str]) -> Play:
    """Convert a row of airplay.tsv or a line of `scan --json`."""
    names = Path(row["query"]).name, Path(row["track"]).name
    return Play(*names, float(row["query_start"]), float(row["query_end"]))


def convert_to_frames(plays: Iterable[Play]) -> set[tuple[str, str, int]]:
    """Return the (recording, track, frame index) triples that the plays cover."""
    return {
        (recording, track, frame)
        for recording, track, start_s, end_s in plays
        for frame in range(round(FRAME_RATE_HZ * start_s), round(FRAME_RATE_HZ * end_s))
    }


def score_plays(root: Path, results_path: Path) -> ScanMetrics:
    """Compare the plays in `results_path` with `root`/airplay.tsv."""
    expected = [parse_play(row) for row in read_tsv(root / "airplay.tsv")]
    detected = [parse_play(row) for row in read_json_lines(results_path)]
    errors_s: list[float] = []
    for recording, track, start_s, end_s in expected:
        overlapping = [
            play
            for play in detected
            if play[:2] == (recording, track) and play.start_s < end_s and start_s < play.end_s
        ]
        if len(overlapping) == 1:
            errors_s += [abs(overlapping[0].start_s - start_s), abs(overlapping[0].end_s - end_s)]
    expected_frames, detected_frames = convert_to_frames(expected), convert_to_frames(detected)
    n_correct = len(expected_frames & detected_frames)
    return ScanMetrics(
        precision=100 * n_correct / max(len(detected_frames), 1),
        recall=100 * n_correct / len(expected_frames),
        unfragmented=100 * (len(errors_s) // 2) / len(expected),
        boundary_error_s=statistics.median(errors_s or [float("inf")]),
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(score_plays(Path(sys.argv[1]), Path(sys.argv[2])))
