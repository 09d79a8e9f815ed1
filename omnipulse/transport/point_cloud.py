"""A weighted set of points."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from omnipulse.errors import InputError


@dataclass(frozen=True, eq=False, init=False)
class PointCloud:
    """Finite points with weights that sum to one.

    Parameters
    ----------
    points : array_like, shape (n_points, dim)
        Shape (n_points,) means one-dimensional points.
    weights : array_like, shape (n_points,), optional
        Non-negative and not all zero, on any scale. None means uniform weights.

    Examples
    --------
    >>> PointCloud([[0, 0], [4, 2]], weights=[3, 1]).mean
    array([1. , 0.5])
    """

    points: np.ndarray
    weights: np.ndarray | None

    def __init__(self, points: ArrayLike, weights: ArrayLike | None = None) -> None:
        points = _copy_finite_array("points", points)
        if points.ndim not in (1, 2) or points.size == 0:
            raise InputError(f"expected points of shape (n_points, dim), got {points.shape}")
        if weights is not None:
            weights = _copy_finite_array("weights", weights)
            if weights.shape != (len(points),):
                raise InputError(f"expected {len(points)} weights, got shape {weights.shape}")
            if weights.min() < 0 or weights.max() == 0:
                raise InputError("expected weights that are non-negative and not all zero")
            weights = weights / weights.max()  # so that the sum cannot overflow
            weights /= weights.sum()
            weights.flags.writeable = False
        object.__setattr__(self, "points", points.reshape(len(points), -1))
        object.__setattr__(self, "weights", weights)

    def __len__(self) -> int:
        return len(self.points)

    @property
    def dim(self) -> int:
        """The number of coordinates of a point."""
        return self.points.shape[1]

    @property
    def mean(self) -> np.ndarray:
        """The weighted mean point, shape (dim,)."""
        return np.average(self.points, axis=0, weights=self.weights)


def convert_to_cloud(cloud: PointCloud | ArrayLike) -> PointCloud:
    """Wrap an array of points in a `PointCloud`, or return a `PointCloud` unchanged."""
    return cloud if isinstance(cloud, PointCloud) else PointCloud(cloud)


def _copy_finite_array(name: str, values: ArrayLike) -> np.ndarray:
    """Make a read-only float64 copy."""
    try:
        array = np.asarray(values).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError(f"expected {name} to be an array of real numbers: {error}") from error
    if not np.isfinite(array).all():
        raise InputError(f"expected finite {name}, got NaN or infinity")
    array.flags.writeable = False
    return array
