"""Colours, label escaping, axes creation and file output, shared by all plots."""

import math
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from matplotlib import font_manager, rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
lazy from matplotlib import pyplot

from omnipulse.atomic_write import write_atomically
from omnipulse.errors import InputError, check_path, check_type

BLUE, ORANGE, GREY, BLACK = "#0072b2", "#d55e00", "#a0a4ab", "#22252a"  # Colour-blind safe.
IMAGE_EXTENSIONS = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
MAX_LABEL_LENGTH = 36
MAX_TICK_LABELS_PER_INCH = 9
POINTS_PER_INCH = 72
# Matplotlib's own font has no Chinese, Japanese or Korean glyphs. These come with Linux
# distributions, macOS and Windows.
FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Source Han Sans", "WenQuanYi Zen Hei", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Hiragino Sans", "PingFang SC", "Apple SD Gothic Neo"),
    *("Microsoft YaHei", "Yu Gothic", "Malgun Gothic"),
)


@contextmanager
def use_fallback_fonts() -> Iterator[None]:
    """Make text that is created in the block take missing glyphs from `FALLBACK_FONTS`."""
    installed = set(font_manager.get_font_names())
    families = [*rcParams["font.family"], *filter(installed.__contains__, FALLBACK_FONTS)]
    with rc_context({"font.family": list(dict.fromkeys(families))}):
        yield


@contextmanager
def saving(path: str | os.PathLike[str]) -> Iterator[Figure]:
    """Yield a figure, and write it to `path` unless the block raises.

    An unknown extension or an unwritable path is rejected on entry, so compute inside the block.
    No window opens, and pyplot's state is unchanged.
    """
    extension = Path(check_path("path", path)).suffix.lower()
    if extension not in IMAGE_EXTENSIONS:
        raise InputError(f"{path}: expected one of the extensions {', '.join(IMAGE_EXTENSIONS)}")
    with write_atomically(path, "image") as temporary_path, use_fallback_fonts():
        figure = Figure(layout=ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.08))
        yield figure
        with warnings.catch_warnings():
            # A missing glyph is drawn as a box, so one warning per character is redundant.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            figure.savefig(temporary_path, format=extension[1:], dpi=110)


def prepare_figure(figure: Figure | None, width_inches: float, height_inches: float) -> Figure:
    """Resize `figure`, creating a pyplot figure if it is None."""
    if figure is None:
        figure = pyplot.figure(layout="constrained")
    check_type("figure", figure, Figure)
    figure.set_size_inches(width_inches, height_inches)
    return figure


def prepare_axes(ax: Axes | None, width_inches: float = 7, height_inches: float = 3.5) -> Axes:
    """Style `ax`, creating it on a new figure of the given size if it is None."""
    if ax is None:
        ax = prepare_figure(None, width_inches, height_inches).add_subplot()
    check_type("ax", ax, Axes)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def format_label(text: str) -> str:
    """Truncate `text` to one short line, escaping control characters and mathtext."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    if len(text) > MAX_LABEL_LENGTH:
        text = f"{text[: MAX_LABEL_LENGTH // 2 - 1]}…{text[-MAX_LABEL_LENGTH // 2 :]}"
    return text.replace("$", r"\$")


def format_path_labels(paths: Sequence[str]) -> list[str]:
    """Label `paths` with the fewest trailing components that distinguish them all."""
    components = [Path(path).parts for path in paths]
    depth = 1
    while len({parts[-depth:] for parts in components}) < len(set(components)):
        depth += 1
    return [format_label(str(Path(*parts[-depth:]))) for parts in components]


@use_fallback_fonts()
def set_tick_labels(axis: Axis, labels: Sequence[str], length_inches: float) -> None:
    """Label the positions 0, 1, 2, ...: all of them if they fit, and otherwise every k-th."""
    max_label_count = max(1, int(length_inches * MAX_TICK_LABELS_PER_INCH))
    stride = max(1, math.ceil(len(labels) / max_label_count))
    font_size = min(10, 0.9 * POINTS_PER_INCH * length_inches * stride / max(1, len(labels)))
    families = rcParams["font.family"]  # Existing ticks keep the font that they were created with.
    axis.set_ticks(range(0, len(labels), stride), labels[::stride], size=font_size, family=families)
    axis.set_tick_params(length=0 if stride == 1 else 2)


def get_height_inches(ax: Axes) -> float:
    """Return the height of `ax` on the page."""
    return ax.bbox.height / ax.figure.dpi
