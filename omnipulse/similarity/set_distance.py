"""The distance between two sets of sounds: a kernel MMD over sliced Wasserstein distances."""

import os
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching
from sklearn.metrics import euclidean_distances

from omnipulse.errors import InputError, check_integer
from omnipulse.parallel import Batch
from omnipulse.settings import Settings
from omnipulse.similarity.embeddings import (
    EmbeddingSource,
    embed_sounds,
    expand_source,
    infer_shared_settings,
)
from omnipulse.thread_limit import limit_threads

MIN_SET_SIZE = 3  # The jackknife removes one sound, and the estimator needs a pair.
MAX_SAMPLE_SIZE = 5_000  # Sounds per set. Time and memory are quadratic in it.
MAX_BANDWIDTH_SAMPLE_SIZE = 2_000
N_PERMUTATIONS = 999
DISTANCE_DECIMALS = 6  # The kernel is float32.
MAX_COPY_DISTANCE_RATIO = 1e-3  # of the bandwidth; allows for rounding error
TIE_TOLERANCE = 1e-5  # The rounding error of a mean of float32 kernel values.


@dataclass(frozen=True)
class SetDistance:
    """The result of `compare_sets`.

    Attributes
    ----------
    distance : float
        The unbiased estimate of the squared maximum mean discrepancy, at most 2. For two samples
        of one source its expectation is 0, so it can be negative.
    standard_error : float
        Its jackknife standard error.
    p_value : float
        The probability of a distance this large if both sets come from one source; 0.001 at least.
    bandwidth : float
        The width of the Gaussian kernel, as a sliced Wasserstein distance.
    a_count, b_count : int
        The number of sounds used from each set.
    """

    distance: float
    standard_error: float
    p_value: float
    bandwidth: float
    a_count: int
    b_count: int


def compare_sets(
    a: EmbeddingSource,
    b: EmbeddingSource,
    *,
    settings: Settings | None = None,
    sample_rate: float | None = None,
    seed: int = 0,
    **options: Unpack[Batch],
) -> SetDistance:
    """Measure how far the distribution of the sounds in `b` is from that of the reference `a`.

    As in the Kernel Audio Distance (Chung et al., 2025), the kernel is Gaussian, and its bandwidth
    is the median distance in the reference. Results are comparable when they share `a`.

    Parameters
    ----------
    a, b : paths, directories, fingerprints, arrays, Embeddings or a Catalogue
        Three sounds or more each. A set of more than 5,000 is sampled at random.
    seed : int
        Seed of that sample and of the permutations.
    settings, sample_rate, **options
        As for `embed_sounds`.

    Examples
    --------
    >>> noises = np.random.default_rng(0).normal(size=(8, 8_000))
    >>> tones = np.sin(np.outer(np.linspace(0.1, 0.2, 8), np.arange(8_000)))
    >>> compare_sets(list(tones), list(noises), sample_rate=8_000).p_value < 0.01
    True
    """
    check_integer("seed", seed, 0)
    sources = expand_source(a), expand_source(b)
    settings = settings or infer_shared_settings(*sources)
    samples = []
    for parameter, argument, sounds in zip("ab", (a, b), sources, strict=True):
        embedded = embed_sounds(sounds, settings=settings, sample_rate=sample_rate, **options)
        if len(embedded.tracks) < MIN_SET_SIZE:
            name = argument if isinstance(argument, str | os.PathLike) else f"set {parameter}"
            raise InputError(
                f"{name}: a set needs at least {MIN_SET_SIZE} usable sounds, "
                f"got {len(embedded.tracks)}"
            )
        samples.append(embedded.embeddings)
    return compute_set_distance(*samples, rng=np.random.default_rng(seed))


@limit_threads()
def compute_set_distance(a: np.ndarray, b: np.ndarray, *, rng: np.random.Generator) -> SetDistance:
    """Compare two arrays of embeddings, each of shape (n_sounds, dim)."""
    a, b = (_sample_rows(rows, MAX_SAMPLE_SIZE, rng) for rows in (a, b))
    pooled = np.concatenate([a, b])
    squared_distances = euclidean_distances(pooled, squared=True)
    pooled_bandwidth = estimate_bandwidth(pooled, rng) or 1.0  # 0 if all sounds are identical.
    bandwidth = estimate_bandwidth(a, rng) or pooled_bandwidth
    is_copy = squared_distances[: len(a), len(a) :] < (MAX_COPY_DISTANCE_RATIO * bandwidth) ** 2
    distance, standard_error = estimate_mmd(compute_kernel(squared_distances, bandwidth), is_copy)
    # A permutation test is exact only if its kernel does not depend on the division into sets.
    p_value = compute_p_value(compute_kernel(squared_distances, pooled_bandwidth), len(a), rng)
    return SetDistance(distance, standard_error, p_value, bandwidth, len(a), len(b))


def estimate_bandwidth(embeddings: np.ndarray, rng: np.random.Generator) -> float:
    """Return the median distance between distinct rows, or 0 if all rows are equal."""
    rows = _sample_rows(embeddings, MAX_BANDWIDTH_SAMPLE_SIZE, rng)
    distinct = np.array(list({row.tobytes(): row for row in rows}.values()))
    distances = euclidean_distances(distinct)[np.triu_indices(len(distinct), 1)]
    return float(np.median(distances)) if distances.size else 0.0


def compute_kernel(squared_distances: np.ndarray, bandwidth: float) -> np.ndarray:
    """Return the Gaussian kernel matrix with a zero diagonal, which makes its means unbiased."""
    kernel = squared_distances / (-2 * bandwidth**2)
    np.exp(kernel, out=kernel)
    np.fill_diagonal(kernel, 0)
    return kernel


def estimate_mmd(kernel: np.ndarray, is_copy: np.ndarray) -> tuple[float, float]:
    """Return the squared MMD of the first n_a rows and the other n_b, and its jackknife error.

    `is_copy`, of shape (n_a, n_b), marks the sounds that are in both sets. As within a set, the
    pair of such a sound with itself is omitted, by zeroing it in `kernel`.
    """
    n_a, n_b = is_copy.shape
    partners = maximum_bipartite_matching(csr_array(is_copy), perm_type="column")
    is_a_shared, is_b_shared = partners >= 0, np.isin(np.arange(n_b), partners)
    rows, columns = np.flatnonzero(is_a_shared), n_a + partners[is_a_shared]
    kernel[rows, columns] = kernel[columns, rows] = 0
    n_shared = len(rows)
    a_to_a, b_to_a = np.split(kernel[:, :n_a].sum(axis=1, dtype=float), [n_a])
    a_to_b, b_to_b = np.split(kernel[:, n_a:].sum(axis=1, dtype=float), [n_a])
    aa, bb, ab = a_to_a.sum(), b_to_b.sum(), a_to_b.sum()
    without_one_a = _convert_sums_to_mmd(
        aa - 2 * a_to_a, bb, ab - a_to_b, n_a - 1, n_b, n_shared - is_a_shared
    )
    without_one_b = _convert_sums_to_mmd(
        aa, bb - 2 * b_to_b, ab - b_to_a, n_a, n_b - 1, n_shared - is_b_shared
    )
    variance = (n_a - 1) * without_one_a.var() + (n_b - 1) * without_one_b.var()
    distance = float(_convert_sums_to_mmd(aa, bb, ab, n_a, n_b, n_shared))
    return round(distance, DISTANCE_DECIMALS) + 0.0, float(np.sqrt(variance))


def compute_p_value(kernel: np.ndarray, n_a: int, rng: np.random.Generator) -> float:
    """Return the fraction of random divisions whose MMD is at least the observed one."""
    # Column 0 is the observed division, which must count as one of the permutations.
    in_a = np.zeros((len(kernel), 1 + N_PERMUTATIONS), kernel.dtype)
    in_a[:n_a] = 1
    in_a[:, 1:] = rng.permuted(in_a[:, 1:], axis=0)
    row_sums = kernel.sum(axis=1, dtype=float)
    aa = np.sum(in_a * (kernel @ in_a), axis=0, dtype=float)
    ab = row_sums @ in_a - aa
    statistics = _convert_sums_to_mmd(aa, row_sums.sum() - aa - 2 * ab, ab, n_a, len(kernel) - n_a)
    return float(np.mean(statistics >= statistics[0] - TIE_TOLERANCE / min(n_a, len(kernel) - n_a)))


def _convert_sums_to_mmd(
    aa: np.ndarray,
    bb: np.ndarray,
    ab: np.ndarray,
    n_a: int,
    n_b: int,
    n_shared: np.ndarray | int = 0,
) -> np.ndarray:
    """Apply equation 3 of Gretton et al. (2012) to the sums of the kernel's three blocks."""
    return aa / (n_a * (n_a - 1)) + bb / (n_b * (n_b - 1)) - 2 * ab / (n_a * n_b - n_shared)


def _sample_rows(rows: np.ndarray, max_count: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= max_count else rng.choice(rows, max_count, replace=False)
