"""Score identification results against the ground truth of datasets.identification.

    python -m benchmarks.identification_metrics TRUTH_TSV RESULTS_JSONL

One JSON object a line: {"query": PATH, "matches": [{"track": PATH, "offset": SECONDS}, ...]},
best match first, or an empty list for no match. Paths are compared by file name. A query without a
line counts as no match.
"""

import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from benchmarks.measurement import read_json_lines, read_tsv

OFFSET_TOLERANCE_S = 0.25


@dataclass(frozen=True)
class IdentificationMetrics:
    """All values are percentages."""

    hit_rates: dict[tuple[str, int], float]  # Correct track first, by condition and duration.
    wrong_track_rate: float  # Catalogue queries matched to another track.
    false_positive_rate: float  # Absent queries matched to an unrelated track.
    correct_offset_rate: float  # Hits whose offset is within OFFSET_TOLERANCE_S.

    def compute_mean_hit_rate(self, duration_s: int | None = None) -> float:
        """Average over the conditions at `duration_s`, or over all cells."""
        rates = self.hit_rates.items()
        return statistics.fmean(rate for cell, rate in rates if duration_s in (None, cell[1]))

    def __str__(self) -> str:
        durations_s = sorted({duration_s for _, duration_s in self.hit_rates})
        lines = ["condition  " + "".join(f"{each:>6} s" for each in durations_s)]
        for condition in dict.fromkeys(condition for condition, _ in self.hit_rates):
            cells = (f"{self.hit_rates[condition, each]:8.0f}" for each in durations_s)
            lines.append(f"{condition:<11}" + "".join(cells))
        means = (f"{self.compute_mean_hit_rate(each):8.1f}" for each in durations_s)
        lines.append("mean       " + "".join(means))
        lines.append(
            f"hits {self.compute_mean_hit_rate():.1f}%, wrong track {self.wrong_track_rate:.1f}%, "
            f"false positives {self.false_positive_rate:.1f}%, "
            f"correct offset {self.correct_offset_rate:.1f}%"
        )
        return "\n".join(lines)


def compute_percentage(flags: list[bool]) -> float:
    """Return the percentage of true values, or 0 for an empty list."""
    return 100 * sum(flags) / max(len(flags), 1)


def score_matches(truth_path: Path, results_path: Path) -> IdentificationMetrics:
    """Compare each query's best match in `results_path` with `truth_path`."""
    best_matches = {
        Path(result["query"]).name: result["matches"][0]
        for result in read_json_lines(results_path)
        if result.get("matches")
    }
    hits: dict[tuple[str, int], list[bool]] = defaultdict(list)
    wrong_tracks, false_positives, correct_offsets = [], [], []
    for row in read_tsv(truth_path):
        match = best_matches.get(row["query"])
        track = None if match is None else Path(match["track"]).name
        if not row["track"]:
            false_positives.append(track not in (None, row.get("related")))
            continue
        hits[row["condition"], int(row["seconds"])].append(track == row["track"])
        wrong_tracks.append(track not in (None, row["track"]))
        if track == row["track"]:
            error_s = abs(match["offset"] - float(row["offset"]))
            correct_offsets.append(error_s <= OFFSET_TOLERANCE_S)
    return IdentificationMetrics(
        {cell: compute_percentage(flags) for cell, flags in hits.items()},
        *map(compute_percentage, (wrong_tracks, false_positives, correct_offsets)),
    )


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    print(score_matches(Path(sys.argv[1]), Path(sys.argv[2])))
