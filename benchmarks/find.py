"""Measure how well `find` retrieves labelled clips that are planted in ambience.

    python -m benchmarks.find CLIPS AMBIENCE [--classes 8] [--trials 20] [--snr 5 20]

CLIPS.tsv lists the files of the directory CLIPS, with the columns file, label and group (the fold).
A trial plants one fold of some random classes in a random file of the directory AMBIENCE, and
searches for each class with three examples from other folds. With R planted clips in the class,
R-precision is the fraction of them that contain the midpoint of one of the R nearest hits.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from tabulate import tabulate

import omnipulse as op
from benchmarks.measurement import read_tsv
from datasets.degradations import SAMPLE_RATE_HZ
from datasets.planted_events import PlantedEvent, plant_events
from omnipulse.similarity.frame_stream import encode_columns, iter_clip_columns
from omnipulse.similarity.segments import STORED_FRAMES_PER_SEGMENT

N_EXAMPLES = 3
FRAMES_PER_SEGMENT = {"find --in": 1, "find --db": STORED_FRAMES_PER_SEGMENT}

type BoundaryErrors = list[tuple[float, float]]


def measure_boundary_errors(
    matches: Sequence[op.SegmentMatch], events: Sequence[PlantedEvent]
) -> BoundaryErrors:
    """Return the start and end error, in seconds, of the first match on each retrieved event."""
    errors = []
    for event in events:
        for match in matches:
            if event.start_s <= (match.start + match.end) / 2 <= event.end_s:
                errors.append((abs(match.start - event.start_s), abs(match.end - event.end_s)))
                break
    return errors


def run_trial(
    arguments: argparse.Namespace, rng: Generator
) -> Iterator[tuple[str, float, BoundaryErrors]]:
    """Yield the method, R-precision and boundary errors of each search in one recording."""
    rows = read_tsv(Path(f"{arguments.clips}.tsv"))
    labels = rng.choice(sorted({row["label"] for row in rows}), arguments.classes, replace=False)
    fold = rng.choice(sorted({row["group"] for row in rows}))
    planted, example_paths = {}, defaultdict(list)
    for row in rows:
        if row["group"] != fold:
            example_paths[row["label"]].append(arguments.clips / row["file"])
        elif row["label"] in labels:
            planted[arguments.clips / row["file"]] = row["label"]
    # Ambience of a searched class, such as rain, would make correct hits count as errors.
    words = {word.removesuffix("s") for label in labels for word in label.split("_")}
    ambience_paths = [
        path
        for path in sorted(arguments.ambience.iterdir())
        if not any(word in path.stem for word in words)
    ]
    samples, events = plant_events(planted, rng.choice(ambience_paths), arguments.snr, rng)

    blocks = list(encode_columns(iter_clip_columns(samples, sample_rate=SAMPLE_RATE_HZ)))
    recordings = {
        method: op.Segments.from_frames("recording", blocks, frames_per_segment)
        for method, frames_per_segment in FRAMES_PER_SEGMENT.items()
    }
    for label in labels:
        examples = rng.choice(example_paths[label], N_EXAMPLES, False)
        expected = [event for event in events if event.label == label]
        for method, recording in recordings.items():
            matches = op.find_similar_segments(examples, recording, top=len(expected))
            errors = measure_boundary_errors(matches, expected)
            yield method, len(errors) / len(expected), errors


def main() -> None:
    """Print one row for searching audio, and one for searching stored segments."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clips", type=Path)
    parser.add_argument("ambience", type=Path)
    parser.add_argument("--classes", type=int, default=8)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--snr", type=float, nargs=2, default=(5, 20), metavar="DB")
    arguments = parser.parse_args()
    precisions, all_errors = defaultdict(list), defaultdict(list)
    for seed in range(arguments.trials):
        for method, precision, errors in run_trial(arguments, np.random.default_rng(seed)):
            precisions[method].append(100 * precision)
            all_errors[method] += errors
    table = []
    for method, values in precisions.items():
        trial_means = np.reshape(values, (arguments.trials, -1)).mean(axis=1)
        standard_error = trial_means.std(ddof=1) / np.sqrt(arguments.trials)
        median_errors_s = np.median(all_errors[method], axis=0)
        table.append([method, trial_means.mean(), standard_error, *median_errors_s])
    headers = "", "R-precision, %", "standard error", "start error, s", "end error, s"
    print(tabulate(table, headers, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
