"""The deviation of a point cloud from a standard Gaussian, in three terms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from omnipulse.errors import InputError
from omnipulse.transport.point_cloud import PointCloud, convert_to_cloud
from omnipulse.transport.sliced_wasserstein import SlicedWasserstein


@dataclass(frozen=True)
class Gaussianity:
    """Three measures of deviation from a standard Gaussian, which scores near zero in each.

    Attributes
    ----------
    centre : float
        ``mean(mu ** 2)`` over the axes' means.
    scale : float
        ``mean((1 - sigma) ** 2)`` over the axes' standard deviations. A collapsed axis counts as 1.
    shape : float
        With each axis standardised, the mean squared difference between the cloud's sorted
        projections and the normal quantiles. It detects rings, clusters and correlated axes.
    total : float
        Their weighted sum.
    """

    centre: float
    scale: float
    shape: float
    total: float


def gaussianity(
    cloud: PointCloud | ArrayLike,
    *,
    weights: tuple[float, float, float] = (1, 1, 1),
    n_projections: int = 200,
    seed: int = 42,
) -> Gaussianity:
    """Check a cloud for collapse, by the three terms of the VISReg regulariser.

    Parameters
    ----------
    cloud : PointCloud or array_like, shape (n_points, dim)
    weights : three floats
        The weights of the centre, scale and shape terms in the total.
    n_projections, seed : int
        The projection directions of the shape term: see `SlicedWasserstein`.

    Examples
    --------
    >>> points = np.random.default_rng(0).normal(size=(5_000, 2))
    >>> round(gaussianity(points).total, 2), round(gaussianity(points * [1, 0.01]).scale, 1)
    (0.0, 0.5)
    """
    cloud, factors = convert_to_cloud(cloud), np.asarray(weights)
    is_numeric = factors.shape == (3,) and factors.dtype.kind in "fiu"
    if not is_numeric or not (np.isfinite(factors) & (factors >= 0)).all():
        raise InputError(f"expected three finite, non-negative weights, got {weights}")
    mass = np.full(len(cloud), 1 / len(cloud)) if cloud.weights is None else cloud.weights
    # Measured from one of its own points, a constant axis is exactly zero, not rounding noise.
    offsets = cloud.points - cloud.points[mass.argmax()]
    offsets -= mass @ offsets
    sigma = np.sqrt(mass @ offsets**2)
    standardized = offsets / np.where(sigma > 0, sigma, 1)
    directions = SlicedWasserstein(cloud.dim, n_projections, seed=seed).directions
    shape = np.mean(
        [_compute_quantile_error(standardized @ direction, mass) for direction in directions]
    )
    terms = np.array([np.mean(cloud.mean**2), np.mean((1 - sigma) ** 2), shape])
    return Gaussianity(*np.append(terms, factors @ terms).tolist())


def _compute_quantile_error(projection: np.ndarray, mass: np.ndarray) -> float:
    """Compare each value with the normal quantile at the midpoint of its cumulative mass."""
    order = projection.argsort()
    projection, mass = projection[order], mass[order]
    levels = np.clip(mass.cumsum() - mass / 2, 1e-15, 1 - 1e-15)
    return float(mass @ (projection - ndtri(levels)) ** 2)
