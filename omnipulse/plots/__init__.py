"""Plots of sounds, point clouds and distances.

Most functions draw on a Matplotlib `Axes`, a new one by default, and return it. Those that end in
``_figure`` build the multi-panel figures of ``--plot``, and `saving` writes a figure to a file.
"""

from omnipulse.plots.clouds import shadows, slices
from omnipulse.plots.distances import matrix, ranking
from omnipulse.plots.experiments import experiment_figure
from omnipulse.plots.figures import (
    comparison_figure,
    matrix_figure,
    ranking_figure,
    timeline_figure,
)
from omnipulse.plots.groups import confusion_figure, group_figure
from omnipulse.plots.segment_matches import segment_matches_figure
from omnipulse.plots.style import saving
from omnipulse.plots.time_series import scalogram, timeline

__all__ = [
    "comparison_figure",
    "confusion_figure",
    "experiment_figure",
    "group_figure",
    "matrix",
    "matrix_figure",
    "ranking",
    "ranking_figure",
    "saving",
    "scalogram",
    "segment_matches_figure",
    "shadows",
    "slices",
    "timeline",
    "timeline_figure",
]
