"""Measure `group`: agreement with the labels, and the cost of a large catalogue.

    python -m benchmarks.group DIRECTORY [--cache FILE.npz] [--seed 0] [--classes 8 10] [--sets 30]
    python -m benchmarks.group DIRECTORY --catalogue-size 100000

The first groups every clip of random subsets of the classes. The second runs the command on a
temporary catalogue, whose embeddings are random mixtures of pairs of DIRECTORY's.
"""

import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score

import omnipulse as op
from benchmarks.labelled_sets import LabelledSet, create_parser, load_labelled_set
from benchmarks.measurement import measure_omnipulse, read_json_lines
from omnipulse.catalogue.store import FileInfo, Store

MAX_MIXTURE_WEIGHT = 0.3


def report_agreement(
    dataset: LabelledSet, class_counts: np.ndarray, rng: np.random.Generator
) -> None:
    """Print the adjusted Rand index over one random subset of classes per `class_counts`."""
    scores, group_counts = [], []
    for class_count in class_counts:
        classes = rng.choice(np.unique(dataset.labels), class_count, replace=False)
        rows = np.flatnonzero(np.isin(dataset.labels, classes))
        groups = [sound.group for sound in op.group_sounds(dataset.select_embeddings(rows))]
        scores.append(adjusted_rand_score(dataset.labels[rows], groups))
        group_counts.append(max(groups))
    print(
        f"adjusted Rand index {np.mean(scores):.3f} ({min(scores):.2f} to {max(scores):.2f}) over "
        f"{len(scores)} sets; {np.mean(group_counts):.1f} groups "
        f"for {class_counts.mean():.1f} classes"
    )


def write_catalogue(db: Path, dataset: LabelledSet, size: int, rng: np.random.Generator) -> None:
    """Write a catalogue of `size` copies of one track, each with its own embedding."""
    with op.Catalogue(db) as catalogue:
        catalogue.add(str(dataset.paths[0]))
    stored_embeddings = dataset.embeddings * dataset.embeddings.shape[1] ** 0.5
    with closing(Store(str(db))) as store, store.open_transaction():
        features = store.load_features(store.list_tracks()[0])
        for index in range(size - 1):
            weight, path = rng.uniform(0, MAX_MIXTURE_WEIGHT), f"/mixtures/{index}.wav"
            embedding = np.float32([1 - weight, weight]) @ rng.choice(stored_embeddings, 2)
            file = FileInfo(path, path, "/mixtures", 0, 0)
            store.write_track(
                file, (None,) * 3, rng.bytes(16), replace(features, embedding=embedding)
            )


def report_catalogue_cost(dataset: LabelledSet, size: int, rng: np.random.Generator) -> None:
    """Print the time and memory of `group --db` on `size` tracks."""
    with tempfile.TemporaryDirectory() as directory:
        db, results_path = Path(directory, "large.db"), Path(directory, "groups.jsonl")
        write_catalogue(db, dataset, size, rng)
        usage = measure_omnipulse("group", "--db", db, "--json", output_path=results_path)
        groups = [sound["group"] for sound in read_json_lines(results_path)]
    print(f"{len(groups):,} tracks in {max(groups)} groups: {usage}")


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--classes", type=int, nargs=2, default=(8, 10), metavar=("MIN", "MAX"))
    parser.add_argument("--sets", type=int, default=30)
    parser.add_argument("--catalogue-size", type=int)
    args = parser.parse_args()
    dataset, rng = load_labelled_set(args.directory, args.cache), np.random.default_rng(args.seed)
    if args.catalogue_size:
        report_catalogue_cost(dataset, args.catalogue_size, rng)
    else:
        report_agreement(dataset, rng.integers(*args.classes, args.sets, endpoint=True), rng)


if __name__ == "__main__":
    main()
