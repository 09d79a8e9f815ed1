"""Describe how a copy differs from its master in each cell, as the input of the edit detector.

A difference is measured against the sound around it, which would mask it.
"""

from bisect import bisect

import numpy as np
from scipy import ndimage

from omnipulse.verification.cross_spectra import IMAGE_MARGIN, CrossSpectra
from omnipulse.verification.quality import (
    ACTIVE_POWER_RATIO,
    TRANSITION_BANDS,
    Degradation,
    compute_rounding_noise,
    select_active_cells,
)
from omnipulse.verification.stream_reader import StreamSpectrum

UPWARD_MASKING_DB, DOWNWARD_MASKING_DB = 6, 12  # Attenuation per band.
TEMPORAL_MASKING = (0.06, 1, 0.06)
CHANNEL_MASKING = 0.25
LOCAL_FLOOR, LOCAL_FLOOR_CELLS = 10**-4.5, 21  # Relative to the loudest cell within a second.
GLOBAL_FLOOR = 10**-5.5  # Relative to the loudest cell of all.
HEARING_LOW_HZ, HEARING_HIGH_HZ, MAX_FLOOR_GAIN = 100, 12_000, 100
ROUNDING_NOISE_MARGIN = 3
PRESERVED_HZ, PRESERVED_POWER_RATIO, PRESERVED_NOISE_MARGIN = (100, 7_500), 1e-5, 10
MIN_LONG_TERM_CELLS = 20
MAX_GAIN_RANGE_DB, PRECISE_BIT_RATE = 2, 44_000  # Below this rate per channel, the range grows.
RATIO_RANGE = (1e-4, 1e3)
CONTEXT_CELLS = 45  # About 4 s.
RESIDUAL, MID_RESIDUAL = 0, 4  # The features that are log10 of a noise-to-mask ratio.
CODECS = ("mp3", "aac", "opus", "vorbis")
REFERENCE_BIT_RATE, MAX_BIT_RATE_OCTAVES = 64_000, 2  # Per channel.


def compute_levels(spectra: CrossSpectra, degradation: Degradation) -> np.ndarray:
    """Return the power of A and of B in the bands that both have, of shape (2, n_cells).

    An inaudible power is 0.
    """
    passbands = slice(_count_passbands(spectra, degradation))
    rows = _select_rows(spectra, degradation.is_downmix)[:2]
    levels = np.stack([power[..., passbands].sum(axis=-1).mean(axis=0) for power in rows])
    return np.where(levels > GLOBAL_FLOOR * levels.max(), levels, 0)


def is_equalised(spectra: CrossSpectra, degradation: Degradation) -> bool:
    """Test whether B's long-term gain varies over the bands whose level a codec preserves.

    The edit detector can miss this, because each cell changes by less than its coding noise.
    """
    spectra, edges_hz = select_active_cells(spectra), spectra.band_edges_hz
    master, copy = (p.mean(axis=(0, 1)) for p in _select_rows(spectra, degradation.is_downmix)[:2])
    noise = sum(compute_rounding_noise(stream, edges_hz) for stream in (spectra.a, spectra.b))
    floor = PRESERVED_POWER_RATIO * master.sum() + PRESERVED_NOISE_MARGIN * noise
    gains_db = ndimage.uniform_filter1d(10 * np.log10((copy + floor) / (master + floor)), 3)
    is_preserved = (edges_hz[:-1] > PRESERVED_HZ[0]) & (edges_hz[1:] < PRESERVED_HZ[1])
    gains_db = gains_db[np.flatnonzero(is_preserved[: _count_passbands(spectra, degradation) - 1])]
    if not len(gains_db) or len(spectra.times_s) < MIN_LONG_TERM_CELLS:
        return False
    lossy_streams = [stream for stream in (spectra.a, spectra.b) if not stream.is_lossless]
    factors = [PRECISE_BIT_RATE * len(s.channel_power) / s.bit_rate for s in lossy_streams]
    return bool(np.ptp(gains_db) > MAX_GAIN_RANGE_DB * max([1, *factors]))


def compute_features(
    spectra: CrossSpectra, degradation: Degradation, peak_level: float
) -> np.ndarray:
    """Compare the copy B with the gain-matched master A, disregarding `degradation`.

    Returns float32 of shape (n_features, n_cells, n_bands): each measure at several scales of time
    and frequency, and the formats of the streams.
    """
    measures, powers = _compute_measures(spectra, degradation, peak_level)
    bands = np.arange(measures.shape[-1], dtype=np.float32)
    passband_count = _count_passbands(spectra, degradation)

    def average_bands(values: np.ndarray, radius: int) -> np.ndarray:
        kernel = (np.abs(bands - bands[:, None]) <= radius).astype(np.float32)
        kernel[passband_count:] *= 0.01
        return values @ (kernel / kernel.sum(axis=0))

    activity = np.clip(powers.sum(axis=-1, keepdims=True) / ACTIVE_POWER_RATIO, 1e-3, 1)

    def average_cells(values: np.ndarray, size: int, weights: np.ndarray = activity) -> np.ndarray:
        total, weight = (
            ndimage.uniform_filter1d(each, size, axis=-2, mode="constant")
            for each in (weights * values, weights)
        )
        return total / weight

    context = average_cells(measures, CONTEXT_CELLS)
    # Codecs are most precise in the loudest cells and bands, which a plain average hardly counts.
    amplitudes = np.sqrt(powers) + 1e-4
    loud_context = average_cells(measures, CONTEXT_CELLS, amplitudes)
    band_weights = amplitudes.mean(axis=0)
    features = [
        *measures,
        *average_bands(average_cells(measures, 3), 1),
        *average_bands(measures, 3),
        *average_bands(measures, len(bands)),
        *context,
        *average_bands(context, len(bands)),
        *loud_context,
        *(loud_context @ band_weights[:, None] / band_weights.sum()),
        *average_cells(np.abs(measures - context), CONTEXT_CELLS),
        *np.roll(measures[:3], 1, axis=1),
        *np.roll(measures[:3], -1, axis=1),
        bands / 16 - 1,
        np.clip(bands - passband_count, -4, 4) / 4,
        degradation.is_downmix,
        degradation.stop_band is not None,
        *_describe_format(spectra.a),
        *_describe_format(spectra.b),
    ]
    return np.stack(np.broadcast_arrays(*features), dtype=np.float32)


def _compute_measures(
    spectra: CrossSpectra, degradation: Degradation, peak_level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return measures of shape (n_measures, n_cells, n_bands), and the power that both have."""
    master, copy, cross = _select_rows(spectra, degradation.is_downmix)
    edges_hz = spectra.band_edges_hz
    centres_hz = (edges_hz[1:] + edges_hz[:-1]) / 2
    is_passband = np.arange(len(centres_hz)) < _count_passbands(spectra, degradation)
    common, louder = np.minimum(master, copy), np.maximum(master, copy)
    mask = _compute_mask(common, centres_hz, peak_level)
    total = (mask + louder).mean(axis=0)
    rounding_noise = ROUNDING_NOISE_MARGIN * compute_rounding_noise(spectra.b, edges_hz)

    def compress_ratio(ratio: np.ndarray) -> np.ndarray:
        return np.log10(ratio.clip(*RATIO_RANGE))

    def measure_noise(power: np.ndarray, masker: np.ndarray) -> np.ndarray:
        return compress_ratio(((power - rounding_noise.astype(np.float32)) / masker).max(axis=0))

    def measure_change(power: np.ndarray) -> np.ndarray:
        return np.arcsinh(30 * is_passband.astype(np.float32) * power.mean(axis=0) / total)

    # A constant phase shift in a band, such as inverted polarity, is inaudible.
    rotation = np.exp(-1j * np.angle(cross.sum(axis=(0, 1))))
    in_phase, unrotated = (cross * rotation).real, cross.real * np.sign(cross.real.sum())
    mid_power = spectra.a.power[:1] + spectra.b.power[:1]
    mid_difference = mid_power - 2 * (spectra.cross[:1] * rotation).real
    # Near the cutoff, aliasing moves power between adjacent bands.
    reference = np.where(is_passband, master, ndimage.convolve1d(master, np.ones(3), axis=-1))
    amplitude_change = np.sqrt(copy) - np.sqrt(reference)
    measures = [
        measure_noise(is_passband * (master + copy - 2 * in_phase), mask + louder),
        measure_change(copy - master),
        compress_ratio(10 * np.sqrt(louder.mean(axis=0) / peak_level)),
        measure_noise(is_passband * (master + copy - 2 * unrotated), mask + louder),
        measure_noise(is_passband * mid_difference, total),
        measure_noise(~_find_image_bands(spectra) * np.maximum(amplitude_change, 0) ** 2, mask),
        measure_noise(is_passband * np.minimum(amplitude_change, 0) ** 2, mask),
        measure_change(in_phase - master),
        measure_change(copy - spectra.b.power[:1] - master + spectra.a.power[:1]),
        compress_ratio((louder / mask).mean(axis=0)),
        compress_ratio((copy + mask).mean(axis=0) / (master + mask).mean(axis=0)),
    ]
    return np.stack(measures), common.mean(axis=0) / peak_level


def _describe_format(stream: StreamSpectrum) -> list[float]:
    octaves = np.log2(stream.bit_rate / len(stream.channel_power) / REFERENCE_BIT_RATE)
    return [
        stream.is_lossless,
        *(stream.codec == codec for codec in CODECS),
        0 if stream.is_lossless else np.clip(octaves, -MAX_BIT_RATE_OCTAVES, MAX_BIT_RATE_OCTAVES),
    ]


def _count_passbands(spectra: CrossSpectra, degradation: Degradation) -> int:
    """Count the bands that no low-pass filter of an encoder or a resampler has attenuated."""
    a, b, edges_hz = spectra.a, spectra.b, spectra.band_edges_hz
    count = len(edges_hz) - (1 if a.is_lossless and b.is_lossless else 2)
    if degradation.stop_band is not None:
        count = min(count, degradation.stop_band - TRANSITION_BANDS)
    if a.sample_rate_hz != b.sample_rate_hz:
        nyquist_hz = min(a.sample_rate_hz, b.sample_rate_hz) / 2
        count = min(count, bisect(edges_hz.tolist(), nyquist_hz) - TRANSITION_BANDS)
    return count


def _find_image_bands(spectra: CrossSpectra) -> np.ndarray:
    """Return a mask of the bands around the lower Nyquist frequency, where resamplers disagree."""
    rates_hz, edges_hz = {spectra.a.sample_rate_hz, spectra.b.sample_rate_hz}, spectra.band_edges_hz
    nyquist_hz = min(rates_hz) / 2
    is_near = (edges_hz[1:] > nyquist_hz) & (edges_hz[:-1] < IMAGE_MARGIN * nyquist_hz)
    return is_near & (len(rates_hz) > 1)


def _select_rows(spectra: CrossSpectra, is_downmix: bool) -> tuple[np.ndarray, ...]:
    """Return the comparable rows of A's power, B's power and the cross-power."""
    a, b = spectra.a.channel_power, spectra.b.channel_power
    if is_downmix:
        return spectra.a.power[:1], b.mean(axis=0, keepdims=True), spectra.cross[:1]
    if len(a) == len(b):
        return a, b, spectra.cross[-len(a) :]
    # Only the downmixes correlate, so whatever else either stream has counts as a difference.
    return a.mean(axis=0, keepdims=True), b.mean(axis=0, keepdims=True), spectra.cross


def _compute_mask(common: np.ndarray, centres_hz: np.ndarray, peak_level: float) -> np.ndarray:
    """Spread the power that both streams have over bands, channels and time, and add a floor."""
    distances = np.arange(len(centres_hz)) - np.arange(len(centres_hz))[:, None]
    attenuation_db = np.maximum(UPWARD_MASKING_DB * distances, -DOWNWARD_MASKING_DB * distances)
    mask = common @ (10 ** (-attenuation_db / 10)).astype(np.float32)
    mask += CHANNEL_MASKING * mask.mean(axis=0)
    mask = ndimage.convolve1d(mask, TEMPORAL_MASKING, axis=1, mode="constant")
    levels = common.sum(axis=-1).max(axis=0)
    floor = LOCAL_FLOOR * ndimage.maximum_filter1d(levels, LOCAL_FLOOR_CELLS)
    floor += GLOBAL_FLOOR * peak_level
    floor_gain = 1 + (HEARING_LOW_HZ / centres_hz) ** 4 + (centres_hz / HEARING_HIGH_HZ) ** 8
    mask += np.outer(floor, np.minimum(floor_gain, MAX_FLOOR_GAIN))
    return mask
