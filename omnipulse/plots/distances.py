"""Plots of rankings and distance matrices."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import ArrayLike
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from omnipulse.errors import InputError, check_records
from omnipulse.plots.style import (
    BLACK,
    BLUE,
    format_path_labels,
    get_height_inches,
    prepare_axes,
    set_tick_labels,
)
from omnipulse.similarity.ranking import DistanceMatrix, Neighbour

MAX_BARS = 40
MAX_DENDROGRAM_LEAVES = 400  # A larger dendrogram is illegible, and optimal leaf ordering is slow.
MAX_MATRIX_ROWS = 2_000  # This exceeds the figure's resolution.


def ranking(matches: Sequence[Neighbour], ax: Axes | None = None) -> Axes:
    """Draw the distances of the first 40 matches as bars, the nearest on top."""
    matches = check_records("matches", matches, "distance")
    ax, shown = prepare_axes(ax), matches[:MAX_BARS]
    distances = [match.distance for match in shown]
    ax.bar_label(
        ax.barh(range(len(shown)), distances, 0.7, color=BLUE), fmt="%.3f", padding=3, fontsize=8
    )
    labels = format_path_labels([match.track for match in shown])
    set_tick_labels(ax.yaxis, labels, get_height_inches(ax))
    suffix = f" (the first {len(shown)} of {len(matches)})" if len(shown) < len(matches) else ""
    x_limit = 1.15 * (max(distances, default=0) or 1)
    ax.set(xlabel=f"distance{suffix}", xlim=(0, x_limit), ylim=(len(shown) - 0.4, -0.6))
    return ax


def matrix(distances: DistanceMatrix | ArrayLike, ax: Axes | None = None) -> Axes:
    """Draw a distance matrix in average-linkage order, so that clusters appear as blocks.

    More than 2,000 clips are subsampled evenly to that number.
    """
    values = np.asarray(distances)
    if values.ndim != 2 or not len(values) == values.shape[1] > 0 or not np.isfinite(values).all():
        raise InputError(f"expected a square matrix of finite distances, got shape {values.shape}")
    ax, n_clips = prepare_axes(ax, 8, 8), len(values)
    names = distances.tracks if isinstance(distances, DistanceMatrix) else range(n_clips)
    rows = np.linspace(0, n_clips - 1, min(n_clips, MAX_MATRIX_ROWS)).round().astype(int)
    condensed = squareform(values[np.ix_(rows, rows)], checks=False)
    if n_clips > 1:
        has_dendrogram = n_clips <= MAX_DENDROGRAM_LEAVES
        linkage = hierarchy.linkage(condensed, "average", optimal_ordering=has_dendrogram)
        rows = rows[hierarchy.leaves_list(linkage)]
        if has_dendrogram:
            _draw_dendrogram(linkage, ax.inset_axes((0, 1.005, 1, 0.1)))
    # The zero diagonal and a few outliers would otherwise take most of the colour range.
    low, high = np.quantile(condensed, [0.002, 0.98]) if n_clips > 3 else (0, values.max())
    low, high = (low, high) if low < high else (0, values.max() or 1)
    image = ax.imshow(values[np.ix_(rows, rows)], cmap="magma_r", vmin=low, vmax=high)
    colorbar_axes = ax.inset_axes((1.02, 0.25, 0.025, 0.5))
    ax.figure.colorbar(image, cax=colorbar_axes, label="distance", extend="both")
    labels = format_path_labels([str(names[row]) for row in rows])
    for axis in (ax.xaxis, ax.yaxis):
        set_tick_labels(axis, labels, 0.9 * get_height_inches(ax))
    ax.tick_params(axis="x", labelrotation=90)
    ax.spines[:].set_visible(False)
    ax.set_xlabel(f"{len(rows):,} of {n_clips:,} clips" if len(rows) < n_clips else "")
    return ax


def _draw_dendrogram(linkage: np.ndarray, ax: Axes) -> None:
    layout = hierarchy.dendrogram(linkage, no_plot=True)
    branches = np.stack([layout["icoord"], layout["dcoord"]], axis=-1)
    ax.add_collection(LineCollection(list(branches), color=BLACK, linewidth=0.7))
    ax.set(xlim=(0, 10 * (len(linkage) + 1)), ylim=(0, 1.05 * linkage[:, 2].max() or 1))
    ax.set_axis_off()
