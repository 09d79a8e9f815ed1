"""Plots of point clouds, their 1-D projections and the distance on each projection."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike

from omnipulse.errors import InputError, check_choice
from omnipulse.plots.style import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    format_label,
    prepare_axes,
    use_fallback_fonts,
)
from omnipulse.transport.point_cloud import PointCloud, convert_to_cloud

MAX_MARKERS = 1_000
MAX_TRANSPORT_LINES = 50
PROJECTION_Y = (-0.2, -0.6)  # One per cloud. The clouds themselves span y = 0 to 1.


@use_fallback_fonts()
def shadows(
    a: PointCloud | ArrayLike,
    b: PointCloud | ArrayLike,
    direction: ArrayLike | None = None,
    ax: Axes | None = None,
    *,
    names: tuple[str, str] = ("a", "b"),
) -> Axes:
    """Draw two point clouds, their projections on one direction, and the optimal 1-D transport.

    The x axis is `direction`, and the y axis is the first principal component orthogonal to it.
    Each line between the projections joins equal quantiles, and carries the same mass.

    Parameters
    ----------
    a, b : PointCloud or array_like, shape (n_points, dim)
    direction : array_like, shape (dim,), optional
        For example, a row of `SlicedWasserstein.directions`. By default the first coordinate axis.
    """
    a, b = convert_to_cloud(a), convert_to_cloud(b)
    x_axis = np.eye(1, a.dim) if direction is None else convert_to_cloud(direction).points
    x_axis = x_axis.ravel()
    if not a.dim == b.dim == len(x_axis) or not x_axis.any():
        raise InputError(
            "expected a, b and a non-zero direction of equal dimension, "
            f"got {a.dim}, {b.dim} and {len(x_axis)}"
        )
    ax, x_axis = prepare_axes(ax, 7, 4.5 if a.dim > 1 else 2), x_axis / np.linalg.norm(x_axis)
    n_lines = min(MAX_TRANSPORT_LINES, np.lcm(len(a), len(b)))
    if a.weights is not None or b.weights is not None:
        n_lines = MAX_TRANSPORT_LINES
    levels = (np.arange(n_lines) + 0.5) / n_lines
    markers = [_sample_markers(a), _sample_markers(b)]
    all_points = np.vstack([points for points, _ in markers])
    y_values = np.split(_project_orthogonally(all_points, x_axis), [len(markers[0][0])])
    endpoints = []
    for cloud, (points, areas), y, projection_y, colour, name in zip(
        (a, b), markers, y_values, PROJECTION_Y, (BLUE, ORANGE), names, strict=True
    ):
        x = points @ x_axis
        if a.dim > 1:
            ax.scatter(x, y, areas, colour, alpha=0.7, linewidths=0)
            ax.vlines(x, projection_y, y, colour, alpha=0.25 * min(1, 20 / len(x)), linewidth=0.6)
        # The leading space keeps a name that starts with "_" in the legend.
        ax.axhline(projection_y, color=colour, linewidth=1, label=f" {format_label(name)}")
        ax.scatter(x, np.full(len(x), projection_y), areas, colour, linewidths=0, zorder=3)
        projection = cloud.points @ x_axis
        quantiles = np.quantile(projection, levels, weights=cloud.weights, method="inverted_cdf")
        endpoints.append(np.column_stack([quantiles, np.full(n_lines, projection_y)]))
    lines = list(np.stack(endpoints, axis=1))
    ax.add_collection(LineCollection(lines, color=BLACK, linewidth=0.6, alpha=0.6))
    ax.set(xlabel="position along the slice", ylim=(-0.7, 1.25 if a.dim > 1 else 0.05), yticks=[])
    ax.spines["left"].set_visible(False)
    ax.legend(loc="upper center", ncols=2, frameon=False, fontsize=9, borderaxespad=0)
    return ax


def slices(distances: ArrayLike, ax: Axes | None = None, *, p: int = 1) -> Axes:
    """Draw the distance on each projection, and the cumulative power mean of order `p`.

    Parameters
    ----------
    distances : array_like, shape (n_projections,)
        The result of `SlicedWasserstein.slice_distances`.
    """
    check_choice("p", p, (1, 2))
    distances = convert_to_cloud(distances).points.ravel()
    ax, counts = prepare_axes(ax), np.arange(1, len(distances) + 1)
    means = (np.cumsum(distances**p) / counts) ** (1 / p)
    ax.scatter(counts, distances, 10, GREY, linewidths=0, label="one slice")
    ax.plot(counts, means, color=BLACK, label=f"running average, to {means[-1]:.4g}")
    ax.set(xlabel="slice", ylabel="distance", ylim=(0, 1.2 * distances.max() or 1))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.legend(loc="upper center", ncols=2, frameon=False, fontsize=9, borderaxespad=0)
    return ax


def _sample_markers(cloud: PointCloud) -> tuple[np.ndarray, np.ndarray]:
    """Return the points to draw and their marker areas. A large cloud is sampled by weight."""
    points, weights = cloud.points, cloud.weights
    if len(cloud) > MAX_MARKERS:
        points, weights = np.random.default_rng(0).choice(points, MAX_MARKERS, p=weights), None
    weights = np.ones(len(points)) if weights is None else weights
    return points, np.clip(2_500 * weights / weights.sum(), 0, 45 * weights / weights.max())


def _project_orthogonally(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Project on the first principal component orthogonal to `direction`, scaled to [0, 1]."""
    residuals = points - points.mean(axis=0)
    residuals -= np.outer(residuals @ direction, direction)
    scores = residuals @ np.linalg.svd(residuals, full_matrices=False).Vh[0]
    return (scores - scores.min()) / (np.ptp(scores) or 1)
