"""Print the precision at 5 of each cloud and metric, and optionally of YAMNet.

    python -m benchmarks.similarity DIRECTORY... [--yamnet yamnet_spectra_in.tflite]

DIRECTORY.tsv has the columns file, label and group. Precision at 5 is the fraction of a sound's
five nearest neighbours outside its own group (its fold, speaker or library) that share its label.
datasets/one_shots.py builds such directories. --yamnet needs the `training` extra.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.metrics import pairwise_distances
from tabulate import tabulate

import omnipulse as op
from benchmarks.measurement import read_tsv
from omnipulse.similarity.encoder import SAMPLE_RATE_HZ
lazy from tools.encoder_training.teacher import Yamnet

NEIGHBOUR_COUNT = 5


def compute_precision(distances: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    """Return the percentage of nearest neighbours from other groups that have the right label."""
    distances = np.where(groups[:, None] == groups, np.inf, distances)
    nearest = distances.argsort(axis=1, kind="stable")[:, :NEIGHBOUR_COUNT]
    return 100 * float(np.mean(labels[nearest] == labels[:, None]))


def compute_moments(cloud: op.PointCloud) -> np.ndarray:
    """Return the mean and standard deviation of each coordinate: the usual summary of frames."""
    variances = np.average((cloud.points - cloud.mean) ** 2, axis=0, weights=cloud.weights)
    return np.concatenate([cloud.mean, np.sqrt(variances)])


def iter_distance_matrices(
    paths: list[Path], yamnet: Yamnet | None
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name of each method, and its distances between all `paths`."""
    for cloud, baselines in {"learned": ["mean-l2"], "frames": ["mean-l2", "l2", "mfcc"]}.items():
        settings = op.Settings(cloud=cloud)
        fingerprints = [op.fingerprint(path, settings=settings) for path in paths]
        yield f"{cloud}, sw", op.matrix(fingerprints, jobs=1).distances
        moments = [compute_moments(fingerprint.cloud) for fingerprint in fingerprints]
        yield f"{cloud}, mean and deviation", pairwise_distances(moments)
        for metric in baselines:
            yield f"{cloud}, {metric}", op.matrix(fingerprints, metric=metric, jobs=1).distances
    if yamnet:
        embeddings = [yamnet.embed_clip(op.load(path, rate=SAMPLE_RATE_HZ)) for path in paths]
        yield "YAMNet, cosine", pairwise_distances(embeddings, metric="cosine")


def score_directory(directory: Path, yamnet: Yamnet | None) -> dict[str, float]:
    """Return the precision of every method on one labelled directory."""
    rows = read_tsv(Path(f"{directory}.tsv"))
    labels, groups = (np.array([row[key] for row in rows]) for key in ("label", "group"))
    matrices = iter_distance_matrices([directory / row["file"] for row in rows], yamnet)
    return {name: compute_precision(distances, labels, groups) for name, distances in matrices}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIRECTORY")
    parser.add_argument("--yamnet", type=Path, metavar="MODEL")
    args = parser.parse_args()
    yamnet = Yamnet(args.yamnet) if args.yamnet else None
    columns = [score_directory(directory, yamnet) for directory in args.directories]
    table = [[name, *(column[name] for column in columns)] for name in columns[0]]
    headers = ["precision at 5, %", *(directory.name for directory in args.directories)]
    print(tabulate(table, headers, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
