"""A track's binary fingerprint: one 128-bit sub-fingerprint for every step of 64 ms.

A bit is set where a band is louder than the bands and the frames around it. Arrays have shape
(n_frames, N_BANDS), with the highest band first, so a change of pitch is a shift along the bands.
Catalogues store these bits: a change to their definition needs a new catalogue format.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from omnipulse.chunking import iter_overlapping_chunks
from omnipulse.errors import check_choice
from omnipulse.scattering.transform import Scattering
from omnipulse.smoothing import get_smoothing_matrix, smooth_frames

RATE = 16_000  # for queries; tracks may be analysed at any of RATES
RATES = (8_000, 16_000, 32_000, 64_000)
N_BANDS, BANDS_PER_OCTAVE = 128, 24  # from 3,827 Hz down to 98 Hz
FRAME_S = 0.032
STEP_S = 2 * FRAME_S  # A fingerprint keeps every second frame.

# Standard deviations of Gaussian filters.
LEVEL_SIGMA_FRAMES, DETAIL_SIGMA_FRAMES, TREND_SIGMA_FRAMES = 9.0, 1.0, 6.0
ENVELOPE_SIGMA_BANDS = 2.0
CONTEXT_FRAMES = 48  # the sum of the radii of the three filters in time
CHUNK_FRAMES = 1024
LOG_FLOOR = 0.7  # relative to the local level

SILENT_LEVEL = 1e-8  # below the quantisation noise of 24-bit audio
MIN_RELATIVE_LEVEL = 0.01
MIN_RMS_CONTRAST = 0.004
# White noise is flat across N_ZONES groups of bands, and has no narrow peak.
N_ZONES, MAX_WHITE_ZONE_RATIO, MAX_WHITE_PEAK_RATIO = 8, 1.6, 2
_WHITE_NOISE_GAINS = 2 ** (np.arange(N_BANDS, dtype=np.float32) / BANDS_PER_OCTAVE / 2)
_BYTE_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * np.float32(2) - 1


@lru_cache
def build_scattering(rate: int) -> Scattering:
    """Build the transform for audio at `rate`. The bands are the same, in hertz, at any rate."""
    check_choice("sample_rate", rate, RATES)
    octaves = RATES.index(rate)
    bands = range(BANDS_PER_OCTAVE * octaves, BANDS_PER_OCTAVE * octaves + N_BANDS)
    return Scattering(9 + octaves, BANDS_PER_OCTAVE, 128 << octaves, order=1, bands=bands)


def stream_scalogram(
    blocks: Iterable[np.ndarray], rate: int = RATE, *, n_frames: int = 0
) -> Iterator[np.ndarray]:
    """Yield first-order frames, FRAME_S apart. A small `n_frames` lowers the latency."""
    parity = 0
    for frames in build_scattering(rate).stream(blocks, n_frames=2 * n_frames):
        yield frames.T[parity::2]
        parity = (parity + frames.shape[1]) % 2


def compress_log(frames: np.ndarray, floor: float = LOG_FLOOR) -> np.ndarray:
    """Take logarithms relative to the local level, which removes gain."""
    level = smooth_frames(frames.mean(axis=1, keepdims=True), LEVEL_SIGMA_FRAMES)
    return np.log(frames / (level + SILENT_LEVEL) + floor)


def smooth_frequency(frames: np.ndarray, sigma_bands: float) -> np.ndarray:
    """Apply a Gaussian filter along the bands."""
    return frames @ get_smoothing_matrix(N_BANDS, sigma_bands).T


def highpass_frequency(logs: np.ndarray) -> np.ndarray:
    """Subtract the spectral envelope, which removes equalisation."""
    return logs - smooth_frequency(logs, ENVELOPE_SIGMA_BANDS)


def bandpass_time(peaks: np.ndarray) -> np.ndarray:
    """Subtract the trend in time, which removes stationary components."""
    peaks = smooth_frames(peaks, DETAIL_SIGMA_FRAMES)
    return peaks - smooth_frames(peaks, TREND_SIGMA_FRAMES)


def detect_informative_frames(frames: np.ndarray, contrast: np.ndarray) -> np.ndarray:
    """Mark the frames that can distinguish recordings, shape (n_frames,).

    Silence, stationary tones and white noise cannot, since any number of recordings contain them.
    """
    level = frames.mean(axis=1, keepdims=True)
    threshold = SILENT_LEVEL + MIN_RELATIVE_LEVEL * smooth_frames(level, LEVEL_SIGMA_FRAMES)
    is_changing = np.vecdot(contrast, contrast) > N_BANDS * MIN_RMS_CONTRAST**2
    spectrum = smooth_frames(frames * _WHITE_NOISE_GAINS, LEVEL_SIGMA_FRAMES)
    zones = spectrum.reshape(len(frames), N_ZONES, -1).mean(axis=2)
    maximum = zones.max(axis=1)
    is_white = maximum < MAX_WHITE_ZONE_RATIO * zones.min(axis=1)
    is_white &= spectrum.max(axis=1) < MAX_WHITE_PEAK_RATIO * maximum
    return (level > threshold)[:, 0] & is_changing & ~is_white


def compute_binary_fingerprint(frames: Iterable[np.ndarray]) -> np.ndarray:
    """Convert a streamed scalogram to packed bits, uint8 of shape (n_steps, 16)."""
    parts = []
    for chunk, new in iter_overlapping_chunks(frames, CHUNK_FRAMES, CONTEXT_FRAMES):
        contrast = bandpass_time(highpass_frequency(compress_log(chunk)))
        bits = np.packbits(contrast[new][::2] > 0, axis=1)
        bits[~detect_informative_frames(chunk, contrast)[new][::2]] = 0
        parts.append(bits)
    return np.concatenate(parts)


def unpack_bits(bits: np.ndarray) -> np.ndarray:
    """Unpack to float32 of 1 and -1. A step with no bit set is masked, and unpacks to zeros."""
    values = _BYTE_SIGNS.take(bits, axis=0).reshape(*bits.shape[:-1], N_BANDS)
    values[~bits.any(axis=-1)] = 0
    return values
