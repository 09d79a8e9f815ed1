"""Decide which of two gain-matched streams is the master, from their content and their format."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from omnipulse.verification.cross_spectra import IMAGE_MARGIN, CrossSpectra
from omnipulse.verification.stream_reader import StreamSpectrum

MIN_GAIN_COHERENCE, MAX_GAIN_CELLS = 0.5, 1_000
ACTIVE_POWER_RATIO = 1e-3  # A cell is active within 30 dB of the loudest.
MIN_CUTOFF_HZ = 3_000
# Above these frequencies, a lossy file's content may be noise that its decoder has filled in.
TRUSTED_HZ, DEFAULT_TRUSTED_HZ = {"mp3": 19_000, "vorbis": 19_000}, 11_000
TRANSITION_BANDS = 2
MIN_STOPBAND_ATTENUATION = 100  # 20 dB across the transition bands.
MAX_PASSBAND_LOSS = 3  # 5 dB
MAX_NARROW_HZ, MAX_NARROW_RATIO = 11_000, 0.8  # The ratio is to the Nyquist frequency.
MIN_CONTENT_RATIO = 10  # Content is this far above the other stream, and above rounding noise.
MIN_CODED_CONTENT_RATIO = 1e-7  # Of the total power.
# A side ratio is the fraction of the power that a downmix loses.
MAX_MONO_SIDE_RATIO, MIN_STEREO_SIDE_RATIO, MIN_CANCELLED_SIDE_RATIO = 1e-5, 1e-3, 0.85
MAX_CODED_SIDE_RATIO, MIN_SUBSTITUTED_HZ = 3e-3, 3_500
MIN_STEREO_FRACTION = 0.8  # Of the active cells.
STANDARD_RATES_HZ = (44_100, 48_000)
MIN_STEP_RATIO = 1.5
MIN_BIT_RATE_RATIO = 1.1


class Degradation(NamedTuple):
    """What B lacks in relation to A.

    Attributes
    ----------
    stop_band : int or None
        The first band that a low-pass filter has removed.
    description : str
        The most important deficiency, or "" if there is none.
    rank : int
        Higher for a more important deficiency, and 0 for none.
    """

    is_downmix: bool
    stop_band: int | None
    description: str
    rank: int


def match_gain(spectra: CrossSpectra) -> CrossSpectra | None:
    """Scale B to the level of A. Return None if no cell is coherent."""
    active = select_active_cells(spectra)
    sample = active.select_cells(slice(None, None, 1 + len(active.times_s) // MAX_GAIN_CELLS))
    a, b = (stream.power[: len(sample.cross)].astype(float) for stream in (sample.a, sample.b))
    magnitudes = np.abs(sample.cross).astype(float)
    if not (is_coherent := (magnitudes**2 > MIN_GAIN_COHERENCE * a * b) & (a * b > 0)).any():
        return None
    ratios, weights = a[is_coherent] / b[is_coherent], np.sqrt(magnitudes[is_coherent])
    gain = float(np.sqrt(np.quantile(ratios, 0.5, weights=weights, method="inverted_cdf")))
    return replace(spectra, b=spectra.b.apply_gain(gain), cross=gain * spectra.cross)


def select_active_cells(spectra: CrossSpectra) -> CrossSpectra:
    """Select the cells along time in which both streams are loud."""
    levels = np.minimum(*(s.channel_power.mean(0).sum(-1) for s in (spectra.a, spectra.b)))
    return spectra.select_cells(np.flatnonzero(levels >= ACTIVE_POWER_RATIO * levels.max()))


def compute_rounding_noise(stream: StreamSpectrum, band_edges_hz: np.ndarray) -> np.ndarray:
    """Return the power in each band of the stream's quantisation, with triangular dither."""
    return stream.quantisation_step**2 / 4 * np.diff(band_edges_hz) / (stream.sample_rate_hz / 2)


def describe_degradation(spectra: CrossSpectra) -> Degradation:
    """Describe what B lacks in relation to A."""
    spectra = select_active_cells(spectra)
    a, b = spectra.a, spectra.b
    is_downmix = _is_downmix(spectra)
    stop_band = _find_stop_band(spectra)
    cutoff_hz = min(spectra.band_edges_hz[stop_band or 0], b.sample_rate_hz / 2)
    deficiencies = {  # in order of increasing importance
        "": True,
        "another sample rate": _compute_rate_mismatch(a) < _compute_rate_mismatch(b),
        "lower bit rate": not (a.is_lossless or b.is_lossless)
        and a.bit_rate > MIN_BIT_RATE_RATIO * b.bit_rate,
        "lower resolution": a.is_lossless
        and a.sample_rate_hz >= min(b.sample_rate_hz, *STANDARD_RATES_HZ)
        and b.quantisation_step > MIN_STEP_RATIO * a.quantisation_step,
        "lossy": a.is_lossless and not b.is_lossless,
        f"limited to {cutoff_hz / 1000:.0f} kHz": stop_band is not None,
        "mono": is_downmix,
    }
    rank = int(np.flatnonzero(list(deficiencies.values()))[-1])
    return Degradation(is_downmix, stop_band, list(deficiencies)[rank], rank)


def _compute_rate_mismatch(stream: StreamSpectrum) -> float:
    """Return the factor by which the sample rate is outside `STANDARD_RATES_HZ`, or 1."""
    low_hz, high_hz = STANDARD_RATES_HZ
    return max(1, low_hz / stream.sample_rate_hz, stream.sample_rate_hz / high_hz)


def _is_downmix(spectra: CrossSpectra) -> bool:
    """Test whether B is mono in effect, and A has a stereo image."""
    a, b = spectra.a, spectra.b
    a_total, b_total = (stream.channel_power.mean(0, dtype=float) for stream in (a, b))
    a_side, b_side = a_total - a.power[0], b_total - b.power[0]
    if b_side.sum() > MAX_MONO_SIDE_RATIO * b_total.sum():
        return False
    # An encoder can give two equal channels different noise, above all in the treble.
    is_low = spectra.band_edges_hz[1:] < MIN_SUBSTITUTED_HZ
    low_side, low_total = a_side[:, is_low].sum(), a_total[:, is_low].sum()
    if not a.is_lossless and low_side <= MAX_CODED_SIDE_RATIO * low_total:
        return False
    # An intermittent sound that cancels in the downmix was added to a mono recording.
    is_cancelled = a_side > MIN_CANCELLED_SIDE_RATIO * a_total + ACTIVE_POWER_RATIO * a_total.max()
    is_wide = a_side.sum(axis=-1) > MIN_STEREO_SIDE_RATIO * a_total.sum(axis=-1)
    return bool(is_wide.mean() > MIN_STEREO_FRACTION or (is_wide.any() and not is_cancelled.any()))


def _find_stop_band(spectra: CrossSpectra) -> int | None:
    """Find the lowest band at which B's spectrum falls steeply and for good, while A's continues.

    Without the steep fall, the difference is a sound that was added to A, and not a filter.
    """
    edges_hz, nyquist_hz = spectra.band_edges_hz, spectra.b.sample_rate_hz / 2
    a, b = (s.channel_power.mean((0, 1)) for s in (spectra.a, spectra.b))
    is_removed = a > MIN_CONTENT_RATIO * (b + compute_rounding_noise(spectra.a, edges_hz))
    is_candidate = is_removed & (edges_hz[:-1] > MIN_CUTOFF_HZ)
    if spectra.a.sample_rate_hz > spectra.b.sample_rate_hz:  # A may have images of upsampling.
        is_candidate &= (edges_hz[1:] < nyquist_hz) | (edges_hz[:-1] >= IMAGE_MARGIN * nyquist_hz)
    if spectra.b.is_lossless and not spectra.a.is_lossless:
        is_content = is_removed & (a > MIN_CODED_CONTENT_RATIO * a.sum())
        is_candidate &= is_content & (
            edges_hz[:-1] < TRUSTED_HZ.get(spectra.a.codec, DEFAULT_TRUSTED_HZ)
        )
        # An encoder spreads noise just past the cutoff of its input, whereas content continues.
        is_content &= MIN_STOPBAND_ATTENUATION * a > np.roll(a, TRANSITION_BANDS)
        is_candidate &= np.roll(is_content, -TRANSITION_BANDS) | (edges_hz[:-1] > MAX_NARROW_HZ)
    a_density, b_density = a / np.diff(edges_hz), b / np.diff(edges_hz)
    for band in np.flatnonzero(is_candidate):
        passband = band - TRANSITION_BANDS
        if (
            MIN_STOPBAND_ATTENUATION * b_density[band:].max() < b_density[passband]
            and MIN_STOPBAND_ATTENUATION * a_density[band] > a_density[passband]
        ):
            stop_band = int(band - is_removed[band - 1])
            # If A was narrow-band before a sound was added, B also lacks power below the cutoff.
            is_narrow = edges_hz[stop_band] < min(MAX_NARROW_HZ, MAX_NARROW_RATIO * nyquist_hz)
            is_lacking = (a > MAX_PASSBAND_LOSS * b)[stop_band - TRANSITION_BANDS]
            return None if is_narrow and is_lacking else stop_band
    return None
