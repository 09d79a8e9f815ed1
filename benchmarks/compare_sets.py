"""Measure `compare DIRECTORY DIRECTORY`: bias, calibration and sensitivity.

    python -m benchmarks.compare_sets DIRECTORY [--cache FILE.npz] [--seed 0]

The first table compares disjoint random samples of DIRECTORY. The second compares a reference
sample of ten classes with another sample of them, which is degraded or lacks some classes.
"""

from collections.abc import Iterator

import numpy as np
from scipy import signal
from tabulate import tabulate

import omnipulse as op
from benchmarks.labelled_sets import LabelledSet, create_parser, load_labelled_set
from datasets.degradations import SAMPLE_RATE_HZ, mix_at_snr

SET_SIZES = ((5, 5), (20, 20), (10, 100), (100, 100))
N_TRIALS = 400
SIGNIFICANCE_LEVEL = 0.05
N_CLASSES = 10
SNRS_DB = (30, 20, 10, 0)
CUTOFFS_HZ = (4_000, 2_000, 1_000, 500)
DROPPED_CLASS_COUNTS = (1, 3, 5)


def measure_null_distribution(
    dataset: LabelledSet, n_a: int, n_b: int, rng: np.random.Generator
) -> dict[str, object]:
    """Summarise N_TRIALS comparisons of two samples of one source."""
    results = []
    for seed in range(N_TRIALS):
        samples = np.split(rng.permutation(len(dataset.labels))[: n_a + n_b], [n_a])
        results.append(op.compare_sets(*map(dataset.select_embeddings, samples), seed=seed))
    distances = [result.distance for result in results]
    return {
        "sizes": f"{n_a} and {n_b}",
        "mean distance": np.mean(distances),
        "its standard deviation": np.std(distances),
        "mean standard error": np.mean([result.standard_error for result in results]),
        "false positive rate": np.mean([each.p_value <= SIGNIFICANCE_LEVEL for each in results]),
    }


def generate_modified_sets(
    dataset: LabelledSet, rows: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[str, op.Embeddings | list[np.ndarray]]]:
    """Yield the name and the sounds of each modification of `rows`."""
    yield "unchanged", dataset.select_embeddings(rows)
    clips = [op.load(str(path), rate=SAMPLE_RATE_HZ) for path in dataset.paths[rows]]
    for snr_db in SNRS_DB:
        noisy = [mix_at_snr(clip, rng.normal(size=len(clip)), snr_db) for clip in clips]
        yield f"white noise at {snr_db} dB SNR", noisy
    for cutoff_hz in CUTOFFS_HZ:
        lowpass = signal.butter(8, cutoff_hz, fs=SAMPLE_RATE_HZ, output="sos")
        yield f"low-pass at {cutoff_hz} Hz", [signal.sosfilt(lowpass, clip) for clip in clips]
    classes = rng.permutation(np.unique(dataset.labels[rows]))
    for count in DROPPED_CLASS_COUNTS:
        remaining = rows[np.isin(dataset.labels[rows], classes[count:])]
        yield f"{count} of {len(classes)} classes dropped", dataset.select_embeddings(remaining)


def main() -> None:
    args = create_parser(__doc__).parse_args()
    dataset, rng = load_labelled_set(args.directory, args.cache), np.random.default_rng(args.seed)
    summaries = [measure_null_distribution(dataset, *sizes, rng) for sizes in SET_SIZES]
    print(tabulate(summaries, "keys", floatfmt=".4f"), end="\n\n", flush=True)

    classes = rng.permutation(np.unique(dataset.labels))[:N_CLASSES]
    rows = rng.permutation(np.flatnonzero(np.isin(dataset.labels, classes)))
    reference, table = dataset.select_embeddings(rows[::2]), []
    for name, sounds in generate_modified_sets(dataset, rows[1::2], rng):
        result = op.compare_sets(reference, sounds, sample_rate=SAMPLE_RATE_HZ)
        table.append((name, result.distance, result.standard_error, result.p_value))
    print(tabulate(table, ("second set", "distance", "standard error", "p-value"), floatfmt=".4f"))


if __name__ == "__main__":
    main()
