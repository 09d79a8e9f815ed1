"""Plots along a time axis: scalograms, and timelines of plays."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize

from omnipulse.audio.discovery import StrPath
from omnipulse.errors import check_records
from omnipulse.plots.style import (
    GREY,
    format_label,
    format_path_labels,
    get_height_inches,
    prepare_axes,
    set_tick_labels,
    use_fallback_fonts,
)
from omnipulse.similarity.coefficients import Coefficients
from omnipulse.similarity.fingerprints import Fingerprint, load_or_compute_fingerprint
from omnipulse.similarity.high_band import LOWEST_BIN_HZ, get_high_band_frequencies_hz

DYNAMIC_RANGE_DB = 60


def scalogram(sound: Fingerprint | StrPath, ax: Axes | None = None) -> Axes:
    """Draw a clip's first-order coefficients in seconds and hertz, with a dynamic range of 60 dB.

    The fingerprint of a long clip holds only excerpts, which are separated by vertical lines.
    """
    ax, fingerprint = prepare_axes(ax), load_or_compute_fingerprint(sound, None)
    coefficients, times_s = fingerprint.coefficients, fingerprint.coefficients.times_s
    values, bands_hz = _stack_bands(coefficients)
    min_magnitude = 10 ** (-DYNAMIC_RANGE_DB / 20)
    decibels = 20 * np.log10(np.maximum(values / (values.max() or 1), min_magnitude))
    hop_s = coefficients.settings.T / coefficients.settings.sample_rate
    edges_s = times_s[0] + (np.arange(len(times_s) + 1) - 0.5) * hop_s
    octaves = np.pad(np.log2(bands_hz), 1, "reflect", reflect_type="odd")
    edges_hz = 2 ** ((octaves[1:] + octaves[:-1]) / 2)
    ax.pcolormesh(
        edges_s, edges_hz, decibels, cmap="magma", vmin=-DYNAMIC_RANGE_DB, vmax=0, rasterized=True
    )
    ax.set(yscale="log", xlabel="time (s)", ylabel="frequency (Hz)", xlim=(0, fingerprint.duration))
    ax.set_facecolor("black")  # trimmed silence
    ax.locator_params(axis="x", nbins=4, steps=[1, 2, 5])
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3), numticks=20))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_locator(ticker.NullLocator())
    excerpt_starts = np.flatnonzero(np.diff(times_s) > 1.5 * hop_s) + 1
    if len(excerpt_starts):
        ax.vlines(edges_s[excerpt_starts], edges_hz[0], edges_hz[-1], color="white", linewidth=0.6)
        tick_frames = np.append(0, excerpt_starts)[:: math.ceil(len(excerpt_starts) / 4)]
        ax.set_xticks(edges_s[tick_frames], [f"{seconds:.0f}" for seconds in times_s[tick_frames]])
        ax.set(xlabel="time (s), in excerpts", xlim=edges_s[[0, -1]])
    return ax


def _stack_bands(coefficients: Coefficients) -> tuple[np.ndarray, np.ndarray]:
    """Return the scalogram and any non-zero rows of the high band, with ascending frequencies."""
    rows = coefficients.scalogram
    bands_hz = coefficients.frequencies_hz[: len(rows), 0]
    high_bands_hz = get_high_band_frequencies_hz()
    # A band below the lowest DFT bin is only partly covered, and would be drawn as a dark line.
    is_shown = coefficients.high_band.any(axis=1) & (high_bands_hz > LOWEST_BIN_HZ)
    if is_shown.any():
        rows = np.vstack([coefficients.high_band[is_shown], rows])
        bands_hz = np.concatenate([high_bands_hz[is_shown], bands_hz])
    return rows[::-1], bands_hz[::-1]


@use_fallback_fonts()
def timeline(plays: Iterable[Any], ax: Axes | None = None) -> Axes:
    """Draw one row for each track of each recording, with one bar per play, coloured by score.

    Parameters
    ----------
    plays : iterable
        The results of a scan: objects with ``query``, ``track``, ``query_start``, ``query_end``,
        ``score``, ``title`` and ``artist``.
    """
    ax, plays = prepare_axes(ax, 10, 4), check_records("plays", plays, "query_start")
    if not plays:
        ax.text(0.5, 0.5, "no track was found", ha="center", color=GREY, transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    queries = list(dict.fromkeys(play.query for play in plays))
    plays.sort(key=lambda play: (queries.index(play.query), play.query_start))
    row_labels: dict[tuple[str, str | None], str] = {}
    for play, name in zip(plays, format_path_labels([play.track for play in plays]), strict=True):
        row_labels.setdefault((play.query, None), "")  # The heading row of a recording.
        tags = " - ".join(filter(None, (play.artist, play.title)))
        row_labels.setdefault((play.query, play.track), format_label(tags) if play.title else name)
    row_indices = {key: index for index, key in enumerate(row_labels)}

    times_s = np.array([(play.query_start, play.query_end) for play in plays])
    unit, unit_s = choose_time_unit(times_s.max())
    starts, ends = times_s.T / unit_s
    colormap = ListedColormap(colormaps["Blues"](np.linspace(0.3, 1, 256)))
    rows = [row_indices[play.query, play.track] for play in plays]
    colours = colormap([float(play.score) for play in plays])
    # The edge keeps a play of a few seconds visible in a recording of several hours.
    ax.barh(rows, ends - starts, 0.7, starts, color=colours, edgecolor=colours)
    for query, heading in zip(queries, format_path_labels(queries), strict=True):
        ax.text(0.005, row_indices[query, None], heading, transform=ax.get_yaxis_transform(),
                va="center", weight="bold", size=9)  # fmt: skip
    set_tick_labels(ax.yaxis, list(row_labels.values()), get_height_inches(ax))
    ax.set(xlabel=f"time in the recording ({unit})", axisbelow=True)
    ax.set(xlim=(0, 1.01 * max(ends.max(), 1 / unit_s)), ylim=(len(row_labels) - 0.4, -0.7))
    ax.grid(color="0.93")
    colorbar_axes = ax.inset_axes((1.02, 0, 0.015, min(1, 2.5 / get_height_inches(ax))))
    ax.figure.colorbar(ScalarMappable(Normalize(0, 1), colormap), cax=colorbar_axes, label="score")
    return ax


def choose_time_unit(duration_s: float) -> tuple[str, int]:
    """Return the name of an axis unit for `duration_s`, and its length in seconds."""
    if duration_s < 180:
        return "s", 1
    return ("min", 60) if duration_s < 10_000 else ("h", 3600)
