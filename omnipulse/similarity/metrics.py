"""The metrics: for each, a clip's descriptor and the distance between descriptors."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from omnipulse.settings import Settings
from omnipulse.similarity.baselines import flatten_coefficients
from omnipulse.similarity.clouds import build_metric
from omnipulse.similarity.fingerprints import Fingerprint
from omnipulse.thread_limit import limit_threads
from omnipulse.transport.point_cloud import PointCloud
from omnipulse.transport.sliced_wasserstein import compute_embedding_distances

type Descriptor = np.ndarray | PointCloud

TILE_ELEMENTS = 1 << 21  # descriptor entries along one side of a tile of the distance matrix


class Metric(NamedTuple):
    """A function from a fingerprint to its descriptor, and the pairwise distance function."""

    compute_descriptor: Callable[[Fingerprint], Descriptor]
    compute_distances: Callable[[Sequence[Any], Sequence[Any], Settings], np.ndarray]


def _compute_sliced_distances(
    rows: Sequence[Any], columns: Sequence[Any], settings: Settings
) -> np.ndarray:
    if settings.quantiles:
        return compute_embedding_distances(np.array(rows), np.array(columns), p=settings.p)
    metric = build_metric(rows[0].dim, settings)
    return np.array([[metric.distance(a, b) for b in columns] for a in rows])


def _compute_euclidean_distances(
    rows: Sequence[np.ndarray], columns: Sequence[np.ndarray], _: Settings
) -> np.ndarray:
    """Zero-pad the vectors to one length, which appends silence to an ``l2`` descriptor."""
    vectors = [*rows, *columns]
    padded = np.zeros((len(vectors), max(map(len, vectors))))
    for row, vector in zip(padded, vectors, strict=True):
        row[: len(vector)] = vector
    a, b = np.split(padded, [len(rows)])
    return compute_embedding_distances(a, b, p=2) * padded.shape[1] ** 0.5


METRIC_TABLE = frozendict(
    {
        "sw": Metric(
            lambda clip: clip.embedding if clip.settings.quantiles else clip.cloud,
            _compute_sliced_distances,
        ),
        "l2": Metric(
            lambda clip: flatten_coefficients(clip.coefficients), _compute_euclidean_distances
        ),
        "mean-l2": Metric(lambda clip: clip.cloud.mean, _compute_euclidean_distances),
        "mfcc": Metric(lambda clip: clip.mfcc, _compute_euclidean_distances),
    }
)


@limit_threads()  # BLAS rounds differently on several threads, and a copy must be at distance zero.
def compute_descriptor(fingerprint: Fingerprint, metric: str) -> Descriptor:
    """Compute the part of a fingerprint that `metric` compares."""
    return METRIC_TABLE[metric].compute_descriptor(fingerprint)


def compute_distances(
    rows: Sequence[Descriptor], columns: Sequence[Descriptor], metric: str, settings: Settings
) -> np.ndarray:
    """Compute pairwise distances, as float32 of shape (len(rows), len(columns))."""
    return METRIC_TABLE[metric].compute_distances(rows, columns, settings).astype(np.float32)


def compute_distance_matrix(
    descriptors: Sequence[Descriptor], metric: str, settings: Settings, jobs: int
) -> np.ndarray:
    """Compute the symmetric distance matrix from its upper tiles, on `jobs` threads."""
    n = len(descriptors)
    if n and isinstance(descriptors[0], PointCloud):
        tile_size = 2
    else:
        tile_size = min(512, max(8, TILE_ELEMENTS // max(map(len, descriptors), default=1)))
    distances = np.zeros((n, n), np.float32)

    def fill_tile(corner: tuple[int, int]) -> None:
        rows, columns = (slice(start, start + tile_size) for start in corner)
        tile = compute_distances(descriptors[rows], descriptors[columns], metric, settings)
        if rows == columns:
            tile = np.triu(tile, 1) + np.triu(tile, 1).T
        distances[rows, columns], distances[columns, rows] = tile, tile.T

    corners = [(i, j) for i in range(0, n, tile_size) for j in range(i, n, tile_size)]
    with limit_threads(), ThreadPoolExecutor(jobs) as pool:
        list(pool.map(fill_tile, corners))
    return distances
