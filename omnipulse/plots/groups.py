"""Plots of groups and labels: the 2-D map and the confusion matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from omnipulse.errors import InputError, check_records
from omnipulse.plots.style import (
    BLACK,
    format_label,
    format_path_labels,
    prepare_figure,
    set_tick_labels,
)
lazy from omnipulse.similarity.classification import SoundClassifier
lazy from omnipulse.similarity.clustering import GroupedSound

MAX_LEGEND_ENTRIES = 30
MAX_VECTOR_POINTS = 5_000  # More points are rasterised, which bounds the size of an SVG or PDF.
MAX_ANNOTATED_CLASSES = 50
MAP_MARKERS = "os^D"


def group_figure(sounds: Sequence[GroupedSound], figure: Figure | None = None) -> Figure:
    """Draw the map of `group_sounds`, with each group's number at its medoid."""
    sounds = check_records("sounds", sounds, "is_medoid")
    medoids = sorted((sound for sound in sounds if sound.is_medoid), key=lambda each: each.group)
    if not medoids:
        raise InputError("expected the result of group_sounds, got no medoids")
    figure = prepare_figure(figure, 10.5, 7)
    ax = figure.add_subplot(aspect="equal", adjustable="datalim")
    groups, x, y = np.array([(sound.group, sound.x, sound.y) for sound in sounds]).T
    names, colours = format_path_labels([each.track for each in medoids]), colormaps["tab10"]
    point_area = np.clip(12_000 / len(sounds), 1.5, 60)
    for index, (medoid, name) in enumerate(zip(medoids, names, strict=True)):
        members, colour = groups == medoid.group, colours(index % colours.N)
        ax.scatter(
            x[members],
            y[members],
            point_area,
            color=colour,
            marker=MAP_MARKERS[index // colours.N % len(MAP_MARKERS)],
            linewidth=0,
            alpha=0.8,
            rasterized=len(sounds) > MAX_VECTOR_POINTS,
            label=f"{medoid.group}: {name} ({members.sum():,})",
        )
        box = {"boxstyle": "circle,pad=0.2", "facecolor": "white", "edgecolor": colour}
        ax.text(medoid.x, medoid.y, str(medoid.group), ha="center", va="center", size=8, bbox=box)
    figure.legend(
        handles=ax.collections[:MAX_LEGEND_ENTRIES],
        loc="outside right upper",
        title="group: medoid (size)",
        markerscale=(50 / point_area) ** 0.5,
        fontsize=9,
        frameon=False,
    )
    ax.set_title(f"{len(sounds):,} sounds in {len(medoids)} group{'s' * (len(medoids) > 1)}")
    ax.set_axis_off()
    return figure


def confusion_figure(classifier: SoundClassifier, figure: Figure | None = None) -> Figure:
    """Draw the cross-validated confusion matrix of a fitted classifier."""
    counts = classifier.confusion_matrix_
    labels = [format_label(str(label)) for label in classifier.classes_]
    side_inches = float(np.clip(0.3 * len(labels), 3.5, 11))
    figure = prepare_figure(figure, side_inches + 2.8, side_inches + 1.8)
    ax = figure.add_subplot()
    fractions = counts / counts.sum(axis=1, keepdims=True)
    image = ax.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, shrink=0.6, label="fraction of the true label's examples")
    if len(labels) <= MAX_ANNOTATED_CLASSES:
        font_size = min(11, 30 * side_inches / len(labels))
        for row, column in np.argwhere(counts):
            colour = "white" if fractions[row, column] > 0.5 else BLACK
            text = str(counts[row, column])
            ax.text(column, row, text, ha="center", va="center", color=colour, size=font_size)
    for axis in (ax.xaxis, ax.yaxis):
        set_tick_labels(axis, labels, side_inches)
    ax.tick_params(axis="x", labelrotation=90)
    title = f"Cross-validated accuracy: {classifier.accuracy_:.1%}"
    ax.set(xlabel="predicted label", ylabel="true label", title=title)
    return figure
