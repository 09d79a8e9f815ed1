"""The figure of the silence/sine/noise experiment."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from omnipulse.plots.style import BLACK, BLUE, GREY, ORANGE, prepare_axes, prepare_figure
from omnipulse.similarity.experiments import PUBLISHED, Experiment, five_signals

BAR_WIDTH = 0.27


def experiment_figure(result: Experiment, figure: Figure | None = None) -> Figure:
    """Draw the five signals and the three distance tables, each metric scaled to its maximum."""
    figure = prepare_figure(figure, 11, 4.8)
    upper, lower = figure.subfigures(2, 1, height_ratios=(1, 3.2), squeeze=False)[:, 0]
    waveform_axes = upper.subplots(1, 5, sharey=True)
    for ax, (name, signal) in zip(waveform_axes, five_signals().items(), strict=True):
        ax.plot(signal, color=BLACK, linewidth=0.7)
        ax.set_title(name, size=11)
        ax.set_axis_off()

    distance_axes = lower.subplots(1, 3, sharey=True, width_ratios=(4, 3, 3))
    silence_ax, shift_ax, pitch_ax = map(prepare_axes, distance_axes)
    for offset, name, colour, distances in (
        (-BAR_WIDTH, "SW, published", GREY, PUBLISHED),
        (0, "SW", BLUE, result.silence.sw),
        (BAR_WIDTH, "flattened L2", ORANGE, result.silence.l2),
    ):
        heights = _scale_to_maximum(distances)
        silence_ax.bar(np.arange(5) + offset, heights, BAR_WIDTH, color=colour, label=name)
    silence_ax.set_xticks(range(5), list(PUBLISHED))
    silence_ax.set(title="From silence", ylabel="distance, relative to the largest")
    silence_ax.legend(frameon=False, loc="upper left", fontsize=9)
    _draw_curves(result.shift.sw, result.shift.l2, shift_ax)
    shift_ax.set(title="From a burst to a later one", xlabel="time shift (samples)")
    _draw_curves(result.pitch.sw, result.pitch.l2, pitch_ax)
    pitch_ax.set(title="From a tone to a higher one", xlabel="pitch shift (semitones)")
    return figure


def _draw_curves(sw: dict[str, float], l2: dict[str, float], ax: Axes) -> None:
    shifts = [0, *map(int, sw)]
    for distances, style, colour, name in (
        (l2, "s-", ORANGE, "flattened L2"),
        (sw, "o-", BLUE, "SW"),
    ):
        ax.plot(shifts, [0, *_scale_to_maximum(distances)], style, color=colour, ms=4, label=name)
    ax.legend(frameon=False, loc="lower right", fontsize=9)


def _scale_to_maximum(distances: dict[str, float]) -> list[float]:
    return [distance / max(distances.values()) for distance in distances.values()]
