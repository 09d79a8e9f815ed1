"""Measure `label`: accuracy, calibration, and rejection of unknown classes.

    python -m benchmarks.label DIRECTORY [--cache FILE.npz] [--seed 0]

Each fold (the TSV's `group`) is labelled from examples in the other folds: all of them, five of
each class, and all of a random half of the classes, whose other half is then unknown.
"""

from collections.abc import Callable

import numpy as np
from sklearn.metrics import roc_auc_score

import omnipulse as op
from benchmarks.labelled_sets import LabelledSet, create_parser, load_labelled_set

N_SHOTS = 5
N_RANDOM_DRAWS = 3  # Per fold.
N_CALIBRATION_BINS = 10
OUTCOME_DTYPE = [("confidence", float), ("correct", bool), ("known", bool), ("labelled", bool)]


def label_folds(
    dataset: LabelledSet, select_examples: Callable[[np.ndarray], np.ndarray], n_draws: int
) -> np.ndarray:
    """Label each fold `n_draws` times. `select_examples` chooses among the other folds' rows."""
    outcomes = []
    for fold in np.repeat(np.unique(dataset.folds), n_draws):
        train = np.sort(select_examples(np.flatnonzero(dataset.folds != fold)))
        test = np.flatnonzero(dataset.folds == fold)
        classifier = op.SoundClassifier().fit(dataset.embeddings[train], dataset.labels[train])
        sounds = op.label_sounds(dataset.select_embeddings(test), classifier)
        outcomes += [
            (sound.confidence, sound.best_label == label, label in classifier.classes_, sound.label)
            for sound, label in zip(sounds, dataset.labels[test], strict=True)
        ]
    return np.array(outcomes, OUTCOME_DTYPE)


def report_outcomes(name: str, outcomes: np.ndarray) -> None:
    """Print the figures for the known classes, and for the unknown ones if there are any."""
    known, unknown = outcomes[outcomes["known"]], outcomes[~outcomes["known"]]
    bins = (known["confidence"] * N_CALIBRATION_BINS).astype(int)
    errors = np.bincount(bins, known["confidence"] - known["correct"])
    print(
        f"{name}: accuracy {known['correct'].mean():.1%}, "
        f"expected calibration error {np.abs(errors).sum() / len(known):.3f}, "
        f"labelled {known['labelled'].mean():.1%} "
        f"with precision {known['correct'][known['labelled']].mean():.1%}",
        flush=True,
    )
    if len(unknown):
        auroc = roc_auc_score(outcomes["known"], outcomes["confidence"])
        print(
            f"  unknown classes: AUROC {auroc:.3f}, unlabelled {np.mean(~unknown['labelled']):.1%}"
        )


def main() -> None:
    args = create_parser(__doc__).parse_args()
    dataset, rng = load_labelled_set(args.directory, args.cache), np.random.default_rng(args.seed)
    classes = np.unique(dataset.labels)

    def sample_shots(rows: np.ndarray) -> np.ndarray:
        shuffled = rng.permutation(rows)
        return np.concatenate([shuffled[dataset.labels[shuffled] == c][:N_SHOTS] for c in classes])

    def sample_classes(rows: np.ndarray) -> np.ndarray:
        return rows[np.isin(dataset.labels[rows], rng.permutation(classes)[::2])]

    report_outcomes("all examples", label_folds(dataset, lambda rows: rows, 1))
    report_outcomes(f"{N_SHOTS} per class", label_folds(dataset, sample_shots, N_RANDOM_DRAWS))
    report_outcomes("half the classes", label_folds(dataset, sample_classes, N_RANDOM_DRAWS))


if __name__ == "__main__":
    main()
