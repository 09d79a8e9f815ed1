"""A clip's scattering coefficients, with their frame times and settings."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from omnipulse.chunking import slice_with_zeros
from omnipulse.scattering.transform import Scattering
from omnipulse.settings import Settings
from omnipulse.similarity.encoder import HOP_FRAMES, SAMPLE_RATE_HZ
from omnipulse.similarity.excerpts import (
    MAX_CLICK_S,
    SUBSAMPLING_STRIDE,
    Excerpt,
    find_extent,
)
from omnipulse.similarity.high_band import FRAME_SAMPLES, average_high_band

# Variation this far below the peak sample is rounding error on a DC signal.
MIN_RELATIVE_RANGE = 1e-5
# Scattering reflects the ends, which would hide the attack of a trimmed hit, so silence is added.
PADDING_FRAMES = 8
SILENCE_THRESHOLD, ONSET_THRESHOLD = 1e-3, 0.1  # relative to the peak amplitude


@dataclass(frozen=True, eq=False)
class Coefficients:
    """Scattering frames of a whole clip, or of excerpts of a long one.

    Attributes
    ----------
    values : ndarray of float32, shape (n_paths, n_frames)
    times_s : ndarray of float64, shape (n_frames,)
        Each frame's time in the clip. They may extend slightly past both ends.
    settings : Settings
    high_band : ndarray of float32, shape (N_HIGH_BANDS, n_frames)
        The scalogram above 8 kHz. It has no frames unless the cloud is ``learned``.
    weights : ndarray of float32, shape (n_frames,)
        The weight of each frame's excerpt: see `Excerpt`.
    """

    values: np.ndarray
    times_s: np.ndarray
    settings: Settings
    high_band: np.ndarray
    weights: np.ndarray

    def __post_init__(self) -> None:
        for array in (self.values, self.times_s, self.high_band, self.weights):
            array.flags.writeable = False

    @property
    def scattering(self) -> Scattering:
        """The transform that made the values."""
        return get_scattering(self.settings)

    @property
    def frequencies_hz(self) -> np.ndarray:
        """Each row's carrier and modulation frequency (0 at order 1), shape (n_paths, 2)."""
        return self.scattering.frequencies_hz(self.settings.sample_rate)

    @property
    def scalogram(self) -> np.ndarray:
        """The first-order rows, from the highest frequency down."""
        return self.values[: self.scattering.n_bands]


@lru_cache(maxsize=8)
def get_scattering(settings: Settings) -> Scattering:
    """Build the transform that `settings` describe."""
    s = settings
    return Scattering(
        s.J, s.Q, s.T, order=s.order, engine=s.engine, undersample=s.cloud == "learned"
    )


def compute_coefficients(excerpts: list[Excerpt], settings: Settings) -> Coefficients:
    """Scatter each excerpt, and concatenate the frames."""
    scattering, rate = get_scattering(settings), settings.sample_rate
    excerpts = [_zero_if_constant(excerpt) for excerpt in excerpts]
    is_whole_clip = len(excerpts) == 1 and excerpts[0].weight == 1
    if is_whole_clip and settings.cloud == "learned":
        return _scatter_whole_clip(excerpts[0], settings)
    if is_whole_clip and settings.cloud == "frames":
        excerpts = [_pad_with_median(excerpts[0], PADDING_FRAMES * settings.T)]
    values = [_scatter_excerpt(excerpt, scattering) for excerpt in excerpts]
    frame_counts = [frames.shape[1] for frames in values]
    times_s = [
        excerpt.start / rate + scattering.times_s(n_frames, rate)
        for excerpt, n_frames in zip(excerpts, frame_counts, strict=True)
    ]
    return Coefficients(
        np.hstack(values),
        np.concatenate(times_s),
        settings,
        np.hstack([average_high_band(excerpt.high_band) for excerpt in excerpts]),
        np.repeat(np.array([excerpt.weight for excerpt in excerpts], np.float32), frame_counts),
    )


def _scatter_whole_clip(excerpt: Excerpt, settings: Settings) -> Coefficients:
    scattering, excerpt = get_scattering(settings), _align_to_onset(excerpt)
    values = scattering.scatter_padded(excerpt.samples)
    times_s = np.arange(excerpt.start, excerpt.stop, scattering.T) / settings.sample_rate
    high_band = average_high_band(excerpt.high_band)
    return Coefficients(values, times_s, settings, high_band, np.ones(len(times_s), np.float32))


def _scatter_excerpt(excerpt: Excerpt, scattering: Scattering) -> np.ndarray:
    """Scatter an excerpt with its context, and return the excerpt's own frames."""
    frames = scattering(np.concatenate([excerpt.before, excerpt.samples, excerpt.after]))
    first_frame = len(excerpt.before) // scattering.T
    return frames[:, first_frame : first_frame + math.ceil(len(excerpt.samples) / scattering.T)]


def _zero_if_constant(excerpt: Excerpt) -> Excerpt:
    low, high = excerpt.samples.min(), excerpt.samples.max()
    variation = max(high - low, np.sqrt(excerpt.high_band.max(initial=0)))
    if variation > MIN_RELATIVE_RANGE * max(high, -low):
        return excerpt
    return Excerpt(excerpt.start, 0 * excerpt.samples, 0 * excerpt.high_band, excerpt.weight)


def _pad_with_median(excerpt: Excerpt, n_samples: int) -> Excerpt:
    padding = np.full(n_samples, np.median(excerpt.samples[::SUBSAMPLING_STRIDE]))
    return Excerpt(excerpt.start - n_samples, np.concatenate([padding, excerpt.samples, padding]))


def _align_to_onset(excerpt: Excerpt) -> Excerpt:
    """Replace the silence at both ends by padding, such that the onset is at a point's centre.

    The frame grid then moves with the sound, so leading silence does not change the cloud.
    """
    offset, stop = find_extent(excerpt.samples != 0)
    samples = excerpt.samples[offset:stop]
    if len(samples) > MAX_CLICK_S * SAMPLE_RATE_HZ:
        subsampled = samples[::SUBSAMPLING_STRIDE].copy()
        subsampled.partition(len(subsampled) // 2)
        samples = samples - subsampled[len(subsampled) // 2]  # The median is the DC offset.
    magnitudes = np.abs(samples)
    high_band_magnitudes = np.sqrt(excerpt.high_band.sum(axis=1))
    peak = magnitudes.max()
    onset = offset + int(np.argmax(magnitudes >= ONSET_THRESHOLD * peak))

    threshold = SILENCE_THRESHOLD * max(peak, high_band_magnitudes.max())
    is_audible = (high_band_magnitudes > threshold).repeat(FRAME_SAMPLES)
    is_audible[offset:stop] |= magnitudes > threshold
    first, last = find_extent(is_audible)
    padding, hop = PADDING_FRAMES * FRAME_SAMPLES, HOP_FRAMES * FRAME_SAMPLES
    start = onset + (first - padding - onset) // hop * hop
    n_samples = -((start - last - padding) // FRAME_SAMPLES) * FRAME_SAMPLES
    # Interpolate, so that frame k of the high band is centred on sample start + k * T too.
    frame, fraction = divmod(start / FRAME_SAMPLES - 0.5, 1)
    frames = slice_with_zeros(excerpt.high_band, int(frame), n_samples // FRAME_SAMPLES + 1)
    high_band = (1 - fraction) * frames[:-1] + fraction * frames[1:]
    return Excerpt(
        excerpt.start + start, slice_with_zeros(samples, start - offset, n_samples), high_band
    )
