"""Measure `CloudIndex` against an exhaustive scan of the same embeddings, on one core.

    python -m benchmarks.cloud_index                     # 100,000 synthetic clouds; needs 4 GB
    python -m benchmarks.cloud_index --factors 48        # a higher intrinsic dimension
    python -m benchmarks.cloud_index --audio DIRECTORY   # the clouds of real clips

Queries are not in the index, and run one at a time. Both times include embedding the query.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

import omnipulse as op

N_NEIGHBOURS = 10


def generate_synthetic_clouds(n_factors: int, *, dim: int = 48) -> Iterator[op.PointCloud]:
    """Yield clouds of 64 points from four Gaussians, whose parameters depend on latent factors.

    The factors are unimodal, so the clouds form no clusters that would ease the search.
    """
    rng = np.random.default_rng(0)
    mean_loadings = rng.normal(size=(4, dim, n_factors)) / n_factors**0.5
    scale_loadings = rng.normal(size=(4, 1, n_factors)) / n_factors**0.5
    while True:
        factors = rng.normal(size=n_factors)
        noise = 0.5 * np.exp(0.3 * scale_loadings @ factors) * rng.normal(size=(16, 4, dim))
        yield op.PointCloud((mean_loadings @ factors + noise).reshape(-1, dim))


def compute_audio_clouds(paths: list[str]) -> Iterator[op.PointCloud]:
    """Yield the default cloud of each clip, in random order."""
    for path in np.random.default_rng(0).permutation(op.find_audio(paths)).tolist():
        with suppress(op.AudioError):
            yield op.fingerprint(path).cloud


def search_exhaustively(
    vectors: np.ndarray, squared_norms: np.ndarray, query: np.ndarray, p: int
) -> np.ndarray:
    """Find the nearest rows in one float32 pass: BLAS for p=2, and FAISS's SIMD loop for p=1."""
    if p == 1:
        return faiss.knn(query[None], vectors, N_NEIGHBOURS, metric=faiss.METRIC_L1)[1][0]
    return np.argpartition(squared_norms - 2 * (vectors @ query), N_NEIGHBOURS)[:N_NEIGHBOURS]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--clouds", type=int, default=100_000)
    parser.add_argument("--queries", type=int, default=100)
    parser.add_argument("--factors", type=int, default=16)
    parser.add_argument("--slices", type=int, default=256)
    parser.add_argument("--quantiles", type=int, default=12)
    parser.add_argument("-p", type=int, choices=(1, 2), default=2)
    parser.add_argument("--audio", nargs="+", metavar="PATH")
    args = parser.parse_args()

    source = (
        compute_audio_clouds(args.audio) if args.audio else generate_synthetic_clouds(args.factors)
    )
    queries = list(islice(source, args.queries))
    index = op.CloudIndex(queries[0].dim, args.slices, p=args.p, quantiles=args.quantiles)

    def embed_cloud(cloud: op.PointCloud) -> np.ndarray:
        return index.metric.embed(cloud, quantiles=args.quantiles)

    vectors, insert_s = np.empty((args.clouds, len(embed_cloud(queries[0]))), np.float32), 0.0
    for key, cloud in enumerate(islice(source, args.clouds)):
        start = time.process_time()
        index.insert(key, cloud)
        insert_s += time.process_time() - start
        vectors[key] = embed_cloud(cloud)
    vectors = vectors[: len(index)]
    squared_norms = np.vecdot(vectors, vectors)
    index.search(queries[0])  # The first search imports SciPy, which must not be timed.

    start = time.process_time()
    expected = [
        search_exhaustively(vectors, squared_norms, embed_cloud(query), args.p) for query in queries
    ]
    search_start = time.process_time()
    results = [index.search(query, N_NEIGHBOURS) for query in queries]
    scan_s, search_s = search_start - start, time.process_time() - search_start

    pairs = zip(expected, results, strict=True)
    recall = np.mean([np.isin(keys, [key for key, _ in result]) for keys, result in pairs])
    print(f"{len(index)} clouds, {vectors.shape[1]} dimensions, p={args.p}")
    print(f"insert           {1000 * insert_s / len(index):7.2f} ms a cloud")
    print(f"exhaustive scan  {1000 * scan_s / len(queries):7.2f} ms a query")
    print(f"CloudIndex       {1000 * search_s / len(queries):7.2f} ms a query")
    print(
        f"{recall:.1%} of the exhaustive top {N_NEIGHBOURS}, at {scan_s / search_s:.1f}x the speed"
    )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
