"""The timeline of a segment search."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from omnipulse.errors import check_records
from omnipulse.plots.style import (
    GREY,
    format_path_labels,
    prepare_axes,
    prepare_figure,
    set_tick_labels,
)
from omnipulse.plots.time_series import choose_time_unit
from omnipulse.similarity.segment_search import SegmentMatch

MAX_NUMBERED_MATCHES = 30


def segment_matches_figure(matches: Sequence[SegmentMatch], figure: Figure | None = None) -> Figure:
    """Draw one row per recording and one bar per match, coloured by distance and ranked."""
    matches = check_records("matches", matches, "start")
    rows = {track: row for row, track in enumerate(dict.fromkeys(m.track for m in matches))}
    rows_inches = min(30, 0.9 + 0.45 * len(rows))
    figure = prepare_figure(figure, 11, rows_inches + 0.7)
    ax = prepare_axes(figure.add_subplot())
    if not matches:
        ax.text(0.5, 0.5, "no hits", ha="center", color=GREY, transform=ax.transAxes)
        ax.set_axis_off()
        return figure

    unit, unit_s = choose_time_unit(max(match.end for match in matches))
    starts, ends = np.array([(match.start, match.end) for match in matches]).T / unit_s
    distances = np.array([match.distance for match in matches])
    colormap = ListedColormap(colormaps["Blues"](np.linspace(1, 0.3, 256)))
    scale = ScalarMappable(Normalize(0.9 * distances.min(), distances.max() + 0.01), colormap)
    match_rows, colours = [rows[match.track] for match in matches], scale.to_rgba(distances)
    # The edge keeps a short event visible in a recording of several hours.
    ax.barh(match_rows, ends - starts, 0.45, starts, color=colours, edgecolor=colours)
    for index, row in enumerate(match_rows[:MAX_NUMBERED_MATCHES]):
        centre = (starts[index] + ends[index]) / 2
        ax.text(centre, row - 0.26, str(index + 1), ha="center", va="bottom", size=8)
    set_tick_labels(ax.yaxis, format_path_labels(list(rows)), rows_inches)
    ax.set(xlabel=f"time in the recording ({unit})", axisbelow=True)
    ax.set(xlim=(0, 1.03 * ends.max()), ylim=(len(rows) - 0.5, -0.7))
    ax.grid(color="0.93")
    colorbar_axes = ax.inset_axes((1.02, 0, 0.015, min(1, 2.5 / rows_inches)))
    figure.colorbar(scale, cax=colorbar_axes, label="distance").ax.invert_yaxis()
    return figure
