"""The multi-panel figures that ``--plot`` writes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, FigureBase

from omnipulse.errors import check_records
from omnipulse.plots.clouds import shadows, slices
from omnipulse.plots.distances import MAX_BARS, matrix, ranking
from omnipulse.plots.style import (
    BLACK,
    BLUE,
    ORANGE,
    format_path_labels,
    prepare_figure,
    use_fallback_fonts,
)
from omnipulse.plots.time_series import scalogram, timeline
from omnipulse.similarity.clouds import build_metric
from omnipulse.similarity.fingerprints import Fingerprint
from omnipulse.similarity.ranking import DistanceMatrix, Neighbour


@use_fallback_fonts()
def comparison_figure(a: Fingerprint, b: Fingerprint, figure: Figure | None = None) -> Figure:
    """Draw two scalograms, the projection with the largest distance, and all the distances."""
    a.settings.require_same(b.settings)
    metric, n_quantiles = build_metric(a.cloud.dim, a.settings), a.settings.quantiles
    if n_quantiles is None:
        distances = metric.slice_distances(a.cloud, b.cloud)
    else:  # Use the embeddings, so that the mean equals the result of `compare`.
        differences = np.abs(a.embedding - b.embedding).reshape(-1, n_quantiles)
        distances = np.mean(differences**metric.p, axis=1) ** (1 / metric.p)
    figure, max_index = prepare_figure(figure, 10, 6.6), int(distances.argmax())
    scalogram_axes, (cloud_ax, distance_ax) = figure.subplots(2, 2, height_ratios=(1, 1.25))
    names = format_path_labels([a.track, b.track])
    for sound, ax, name, colour in zip((a, b), scalogram_axes, names, (BLUE, ORANGE), strict=True):
        scalogram(sound, ax).set_title(name, color=colour, weight="bold")
    _add_decibel_colorbar(figure, list(scalogram_axes))
    shadows(a.cloud, b.cloud, metric.directions[max_index], cloud_ax)
    cloud_ax.get_legend().remove()
    cloud_ax.set_title(f"The point clouds, and their projections on slice {max_index + 1}", size=11)
    slices(distances, distance_ax, p=metric.p).set_title("Sliced Wasserstein distance", size=11)
    distance_ax.scatter(max_index + 1, distances[max_index], 60, facecolor="none", edgecolor=BLACK)
    return figure


@use_fallback_fonts()
def ranking_figure(
    query: Fingerprint,
    matches: Sequence[Neighbour],
    nearest: Sequence[Fingerprint] = (),
    figure: Figure | None = None,
    *,
    metric: str = "sw",
) -> Figure:
    """Draw the scalograms of `query` and `nearest`, above a bar chart of `matches`."""
    bars_inches = 0.5 + 0.2 * min(len(matches), MAX_BARS)
    figure = prepare_figure(figure, 11 if nearest else 8, 3.1 + bars_inches)
    height_ratios = (2.8, bars_inches + 0.3)
    upper, lower = figure.subfigures(2, 1, height_ratios=height_ratios, squeeze=False)[:, 0]
    sounds = [query, *nearest]
    axes = list(upper.subplots(1, len(sounds), sharey=True, squeeze=False)[0])
    names = format_path_labels([sound.track for sound in sounds])
    for sound, ax, name in zip(sounds, axes, names, strict=True):
        heading, colour = ("query", ORANGE) if ax is axes[0] else ("sounds like", BLUE)
        font_size = min(10, 240 / len(name))
        scalogram(sound, ax).set_title(f"{heading}\n{name}", color=colour, size=font_size)
        ax.label_outer()
    _add_decibel_colorbar(upper, axes)
    bars_ax = ranking(matches, lower.add_subplot())
    bars_ax.set_xlabel(f"{metric} {bars_ax.get_xlabel()}")
    return figure


def matrix_figure(
    distances: DistanceMatrix, figure: Figure | None = None, *, metric: str = "sw"
) -> Figure:
    """Draw a clustered distance matrix, sized by its number of clips."""
    n_clips = len(distances.tracks)
    side_inches = min(11, 5 + 0.1 * n_clips) + 0.3
    figure = prepare_figure(figure, side_inches, side_inches)
    matrix(distances, figure.add_subplot())
    figure.suptitle(f"{metric} distances between {n_clips:,} clip{'s' * (n_clips != 1)}, clustered")
    return figure


def timeline_figure(plays: Iterable[Any], figure: Figure | None = None) -> Figure:
    """Draw a `timeline`, sized by its number of rows."""
    plays = check_records("plays", plays, "query_start")
    n_rows = len({(play.query, track) for play in plays for track in (play.track, None)})
    figure = prepare_figure(figure, 11, min(40, 1.5 + 0.18 * n_rows))
    timeline(plays, figure.add_subplot())
    return figure


def _add_decibel_colorbar(figure: FigureBase, scalogram_axes: list[Axes]) -> None:
    mesh = scalogram_axes[0].collections[0]
    figure.colorbar(mesh, ax=scalogram_axes, label="dB from the peak", pad=0.015)
