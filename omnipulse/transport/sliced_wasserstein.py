"""The sliced Wasserstein distance, exactly and as a distance between vectors."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.spatial.distance import cdist

from omnipulse.errors import InputError, check_choice, check_integer
from omnipulse.transport.point_cloud import PointCloud, convert_to_cloud

CHUNK_ELEMENTS = 1 << 16  # projected values sorted at once, to stay in the CPU cache


@dataclass(frozen=True)
class SlicedWasserstein:
    """The mean Wasserstein distance between two clouds' 1-D projections on random directions.

    ``SW_p(a, b) = (mean over directions u of W_p(a @ u, b @ u) ** p) ** (1 / p)`` (Rabin, Peyré,
    Delon and Bernot, "Wasserstein Barycenter and its Application to Texture Mixing", 2011).
    It is a lower bound on the Wasserstein distance, and does not converge to it.

    Parameters
    ----------
    dim : int
        Coordinates of a point.
    n_projections, seed : int
        Count and seed of the directions. Distances are comparable when both match.
    p : {1, 2}
    orthogonal : bool
        Make each block of `dim` directions orthonormal. This lowers the variance of the estimate
        (Rowland et al., "Orthogonal Estimation of Wasserstein Distances", 2019).

    Examples
    --------
    >>> SlicedWasserstein(dim=1).distance([0, 1], [0.5])
    0.5
    """

    dim: int
    n_projections: int = 100
    _: KW_ONLY
    seed: int = 42
    p: int = 1
    orthogonal: bool = False

    def __post_init__(self) -> None:
        check_integer("dim", self.dim, 1, 1_000_000)
        check_integer("n_projections", self.n_projections, 1, 10**9 // self.dim)
        check_integer("seed", self.seed, 0, 2**32 - 1)
        check_choice("p", self.p, (1, 2))

    @property
    def directions(self) -> np.ndarray:
        """Unit vectors, uniform on the sphere, shape (n_projections, dim)."""
        return _sample_directions(self.dim, self.n_projections, self.seed, self.orthogonal)

    def distance(self, a: PointCloud | ArrayLike, b: PointCloud | ArrayLike) -> float:
        """Measure the exact distance between two clouds, of any sizes and weights."""
        return float(np.mean(self.slice_distances(a, b) ** self.p) ** (1 / self.p))

    def slice_distances(self, a: PointCloud | ArrayLike, b: PointCloud | ArrayLike) -> np.ndarray:
        """Measure the Wasserstein distance along each direction, shape (n_projections,)."""
        a, b = self._validate_cloud(a), self._validate_cloud(b)
        costs = [
            _compute_transport_costs(a, b, chunk, self.p)
            for chunk in self._iter_direction_chunks(len(a) + len(b))
        ]
        return np.concatenate(costs) ** (1 / self.p)

    def embed(self, cloud: PointCloud | ArrayLike, *, quantiles: int = 12) -> np.ndarray:
        """Embed a cloud in a vector, so that ``mean(|x - y| ** p) ** (1 / p)`` estimates SW.

        Each projection is split into `quantiles` bins of equal mass, and each bin gives its mean.
        The estimate is a lower bound that tightens as `quantiles` grows.

        Returns
        -------
        ndarray of float32, shape (n_projections * quantiles,)
        """
        check_integer("quantiles", quantiles, 1, 100_000)
        cloud = self._validate_cloud(cloud)
        means = [
            _compute_quantile_means(cloud, chunk, quantiles)
            for chunk in self._iter_direction_chunks(len(cloud))
        ]
        return np.concatenate(means, dtype=np.float32)

    def _validate_cloud(self, cloud: PointCloud | ArrayLike) -> PointCloud:
        cloud = convert_to_cloud(cloud)
        if cloud.dim != self.dim:
            raise InputError(f"expected points with {self.dim} coordinates, got {cloud.dim}")
        return cloud

    def _iter_direction_chunks(self, n_points: int) -> Iterator[np.ndarray]:
        step = max(1, CHUNK_ELEMENTS // n_points)
        return (self.directions[k : k + step] for k in range(0, self.n_projections, step))


def compute_embedding_distances(a: np.ndarray, b: np.ndarray, *, p: int) -> np.ndarray:
    """Measure ``mean(|x - y| ** p) ** (1 / p)`` for all rows, shape (len(a), len(b))."""
    a, b = a.astype(np.float64, copy=False), b.astype(np.float64, copy=False)
    if p == 1:
        return cdist(a, b, "cityblock") / a.shape[1]
    squared_norms = np.vecdot(a, a)[:, None] + np.vecdot(b, b)
    squared_distances = squared_norms - 2 * (a @ b.T)
    # The expansion is fast, but suffers cancellation for near-duplicates: subtract those directly.
    is_close = squared_distances <= 1e-6 * squared_norms
    for row in np.flatnonzero(is_close.any(axis=1)):
        close = is_close[row]
        squared_distances[row, close] = np.square(b[close] - a[row]).sum(axis=1)
    return np.sqrt(squared_distances / a.shape[1])


def project_and_sort(points: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Project (..., n_points, dim) and sort, to shape (..., n_directions, n_points)."""
    projected = directions @ np.swapaxes(points, -1, -2)
    projected.sort()
    return projected


@lru_cache(maxsize=16)
def _sample_directions(dim: int, n_projections: int, seed: int, orthogonal: bool) -> np.ndarray:
    # Stored embeddings depend on these, and only RandomState's stream is frozen across releases.
    directions = np.random.RandomState(seed).standard_normal((n_projections, dim))
    if orthogonal:
        for block in np.split(directions, range(dim, n_projections, dim)):
            q, r = np.linalg.qr(block.T)
            block[:] = (q * r.diagonal()).T  # Gram-Schmidt: LAPACK's choice of signs cancels.
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    directions.flags.writeable = False
    return directions


def _compute_quantile_function(
    cloud: PointCloud, directions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each projection's sorted values and the cumulative mass at each value."""
    if cloud.weights is None:
        values = project_and_sort(cloud.points, directions)
        return values, np.broadcast_to(np.arange(1, len(cloud) + 1) / len(cloud), values.shape)
    values, masses = _sort_projections(cloud, directions)
    levels = masses.cumsum(axis=1)
    return values, levels / levels[:, -1:]


def _sort_projections(cloud: PointCloud, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted projections and their weights, each of shape (n_directions, n_points)."""
    values = directions @ cloud.points.T
    if cloud.weights is None:
        values.sort()
        return values, np.full(values.shape, 1 / len(cloud))
    # Each point's index travels in the lowest mantissa bits of its value, because `sort` is three
    # times as fast as `argsort`. That rounds a value by at most n_points * 2**-51 of its size.
    bits, index_mask = values.view(np.int64), (1 << (len(cloud) - 1).bit_length()) - 1
    bits &= ~index_mask
    bits |= np.arange(len(cloud))
    values.sort()
    masses = cloud.weights.take(bits & index_mask)
    bits &= ~index_mask
    return values, masses


def _compute_transport_costs(
    a: PointCloud, b: PointCloud, directions: np.ndarray, p: int
) -> np.ndarray:
    """Integrate ``|difference of the quantile functions| ** p`` along each direction."""
    uniform = a.weights is None and b.weights is None
    if uniform and len(a) == len(b):
        differences = project_and_sort(a.points, directions)
        differences -= project_and_sort(b.points, directions)
        return (
            np.abs(differences, out=differences).sum(axis=1)
            if p == 1
            else np.vecdot(differences, differences)
        ) / len(a)
    (x, x_levels), (y, y_levels) = (
        _compute_quantile_function(a, directions),
        _compute_quantile_function(b, directions),
    )
    if uniform:
        x_levels, y_levels = x_levels[:1], y_levels[:1]  # the same for every direction
    levels = np.concatenate([x_levels, y_levels], axis=1)
    order = levels.argsort(kind="stable")
    widths = np.diff(np.take_along_axis(levels, order, 1), prepend=0)
    # On each merged interval, a quantile function takes the value of its first unfinished step.
    from_a = order < len(a)
    i = from_a.cumsum(axis=1) - from_a
    j = np.arange(levels.shape[1]) - i
    x = np.take_along_axis(x, np.minimum(i, len(a) - 1), 1)
    y = np.take_along_axis(y, np.minimum(j, len(b) - 1), 1)
    return np.sum(widths * np.abs(x - y) ** p, axis=1)


def _compute_quantile_means(cloud: PointCloud, directions: np.ndarray, n_bins: int) -> np.ndarray:
    """Average each quantile function over `n_bins` equal intervals."""
    values, masses = _sort_projections(cloud, directions)
    # Row r's levels run from r to r + 1, so that one interpolation serves all rows.
    levels = np.cumulative_sum(masses.ravel(), include_initial=True)
    integrals = np.cumulative_sum((masses * values).ravel(), include_initial=True)
    integrals = np.interp(np.arange(len(values) * n_bins + 1) / n_bins, levels, integrals)
    return n_bins * (integrals[1:] - integrals[:-1])
