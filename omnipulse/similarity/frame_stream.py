"""Encode a recording of any length as a stream of frames, with its background discounted.

Frame ``k`` is centred on ``k * FRAME_S`` seconds. Its ``level`` is its compressed loudness above
the background. Its ``point`` is the encoder's whitened point times its weight, so a sum of frames
has the direction of their point cloud's centroid.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from omnipulse.audio.loading import Clip, iter_clip_chunks
from omnipulse.audio.resampling import resample
from omnipulse.audio.samples import MonoChunk, downmix_chunks
from omnipulse.chunking import iter_overlapping_chunks, slice_with_zeros
from omnipulse.errors import AudioError
from omnipulse.similarity import high_band
from omnipulse.similarity.clouds import encode_frames
from omnipulse.similarity.encoder import (
    HOP_FRAMES,
    LOUDNESS_EXPONENT,
    POINT_DIM,
    SAMPLE_RATE_HZ,
    SCATTERING,
    get_feature_extractor,
)
from omnipulse.similarity.fingerprints import Fingerprint
from omnipulse.similarity.whitening import whiten_points
from omnipulse.smoothing import get_smoothing_matrix, smooth_frames

FRAME_DIM = POINT_DIM + high_band.N_OCTAVES
FRAME_DTYPE = np.dtype([("point", np.float32, FRAME_DIM), ("level", np.float32)])
FRAME_SAMPLES = HOP_FRAMES * SCATTERING.T
FRAME_S = FRAME_SAMPLES / SAMPLE_RATE_HZ

# A column is one 8 ms time step of the high band and the scalogram, highest frequency first.
COLUMN_S = SCATTERING.T / SAMPLE_RATE_HZ
CHUNK_COLUMNS = 2048
BACKGROUND_CONTEXT_COLUMNS = 2048  # The background is estimated over 49 s around each chunk.
ENCODER_CONTEXT_COLUMNS = 128
BACKGROUND_QUANTILE = 0.3
MIN_BACKGROUND_FRAMES = 160  # With the quantile, a clip under 7 s has no background.
OVERSUBTRACTION = 2.25  # times the background power
MIN_GAIN = 0.15  # A stationary sound keeps some weight, so that it can be found too.
SMOOTHING_SIGMA_COLUMNS, SMOOTHING_SIGMA_BANDS = 3.0, 1.0
GATE_RATIOS = (0.3, 0.65)  # foreground over total level, where the gate is closed and open
GATE_FLOOR = 0.05
TINY = 1e-30  # prevents division by zero in digital silence

type ProgressCallback = Callable[[float], object] | None


def iter_clip_columns(
    clip: Clip, *, sample_rate: float | None = None, on_progress: ProgressCallback = None
) -> Iterator[np.ndarray]:
    """Yield blocks of shape (n_columns, n_bands), with one frame of padding at each end.

    `on_progress` receives the number of seconds decoded so far.
    """
    analyzer = high_band.HighBandAnalyzer()
    powers_per_column = SCATTERING.T // high_band.FRAME_SAMPLES
    pending = [np.zeros((HOP_FRAMES * powers_per_column, high_band.N_HIGH_BANDS), np.float32)]

    def iter_analyzed_chunks() -> Iterator[MonoChunk]:
        duration_s = 0.0
        for samples, rate in downmix_chunks(iter_clip_chunks(clip, sample_rate=sample_rate)):
            duration_s += len(samples) / rate
            if on_progress:
                on_progress(duration_s)
            pending.append(analyzer.process_block(samples, rate))
            yield samples, rate

    blocks = _pad_blocks(resample(iter_analyzed_chunks(), SAMPLE_RATE_HZ))
    for scalogram in SCATTERING.stream(blocks):
        powers, n_powers = np.concatenate(pending), scalogram.shape[1] * powers_per_column
        pending[:] = [powers[n_powers:]]
        high_rows = high_band.average_high_band(slice_with_zeros(powers, 0, n_powers))
        yield np.hstack([high_rows.T, scalogram.T])


def get_fingerprint_columns(fingerprint: Fingerprint) -> np.ndarray:
    """Return what `iter_clip_columns` would yield for the fingerprint's clip, as one block."""
    coefficients, settings = fingerprint.coefficients, fingerprint.settings
    actual = settings.sample_rate, settings.J, settings.Q, settings.T
    expected = SAMPLE_RATE_HZ, SCATTERING.J, SCATTERING.Q, SCATTERING.T
    if actual != expected:
        message = f"expected sample_rate, J, Q and T to be {expected}, got {actual}"
        raise AudioError(f"{fingerprint.track}: made with different settings: {message}")
    if not np.allclose(np.diff(coefficients.times_s), COLUMN_S):
        message = "the fingerprint of a long recording stores only excerpts; give its audio instead"
        raise AudioError(f"{fingerprint.track}: {message}")
    high_rows = slice_with_zeros(coefficients.high_band.T, 0, len(coefficients.times_s))
    columns = np.hstack([high_rows, coefficients.scalogram.T])
    start = -HOP_FRAMES - round(coefficients.times_s[0] / COLUMN_S)
    n_columns = math.ceil(fingerprint.duration / COLUMN_S) + 2 * HOP_FRAMES
    return slice_with_zeros(columns, start, n_columns)


def encode_columns(
    blocks: Iterable[np.ndarray], *, is_excerpt: bool = False
) -> Iterator[np.ndarray]:
    """Encode consecutive blocks of columns, which have one frame of padding at each end.

    A short clip is taken to have no background, unless `is_excerpt` says that it is part of a
    longer recording.
    """
    for chunk, new in iter_overlapping_chunks(blocks, CHUNK_COLUMNS, BACKGROUND_CONTEXT_COLUMNS):
        offset = max(0, new.start - ENCODER_CONTEXT_COLUMNS)
        columns = chunk[offset : new.stop + ENCODER_CONTEXT_COLUMNS]
        levels = measure_levels(chunk, is_excerpt=is_excerpt)[:, offset // HOP_FRAMES :]
        frames = _encode_foreground(columns, *levels[:, : math.ceil(len(columns) / HOP_FRAMES)])
        start, stop = max(new.start, HOP_FRAMES), min(new.stop, len(chunk) - HOP_FRAMES)
        yield frames[(start - offset) // HOP_FRAMES : math.ceil((stop - offset) / HOP_FRAMES)]


def _encode_foreground(
    columns: np.ndarray, total: np.ndarray, foreground: np.ndarray
) -> np.ndarray:
    """Encode columns through a noise gate, given the two rows of `measure_levels`.

    The encoder sees a second of context, so the gate makes an event resemble an isolated clip.
    """
    ratios = foreground / total.clip(min=TINY)
    gains = np.interp(ratios, GATE_RATIOS, (GATE_FLOOR, 1))
    gains = sliding_window_view(np.pad(gains, 1), 3).max(axis=1)  # keeps attacks and decays
    column_gains = np.interp(np.arange(len(columns)) / HOP_FRAMES, np.arange(len(gains)), gains)
    rows = columns.T * column_gains.astype(np.float32)
    high_rows, scalogram = np.split(rows, [high_band.N_HIGH_BANDS])
    points, weights = encode_frames(scalogram, high_rows)
    frames = np.empty(len(points), FRAME_DTYPE)
    frames["point"] = whiten_points(points) * (weights * ratios / gains**LOUDNESS_EXPONENT)[:, None]
    frames["level"] = foreground
    return frames


def estimate_background(levels: np.ndarray, *, is_excerpt: bool = False) -> np.ndarray:
    """Return a low quantile over the frames. A short whole clip counts as followed by silence."""
    n_frames = len(levels) if is_excerpt else max(len(levels), MIN_BACKGROUND_FRAMES)
    return np.quantile(slice_with_zeros(levels, 0, n_frames), BACKGROUND_QUANTILE, axis=0)


def measure_levels(columns: np.ndarray, *, is_excerpt: bool = False) -> np.ndarray:
    """Return each frame's level before and after spectral subtraction, shape (2, n_frames).

    Subtraction changes only the weights. Encoding the subtracted spectrum is less accurate, even
    at 0 dB SNR, because subtraction also removes the quiet bands of an event.
    """
    spectra = smooth_frames(columns[::2], SMOOTHING_SIGMA_COLUMNS / 2)[:: HOP_FRAMES // 2]
    spectra = spectra @ get_smoothing_matrix(columns.shape[1], SMOOTHING_SIGMA_BANDS).T
    powers = np.square(spectra, dtype=np.float64)
    noise_ratios = estimate_background(powers, is_excerpt=is_excerpt) / powers.clip(min=TINY)
    gains = np.maximum(1 - OVERSUBTRACTION * noise_ratios, MIN_GAIN)
    return ([powers, gains**2 * powers] @ _get_power_weights()) ** (LOUDNESS_EXPONENT / 2)


@cache
def _get_power_weights() -> np.ndarray:
    """Return each band's weight in the encoder's loudness. The high band has the top band's."""
    extractor = get_feature_extractor()
    weights = extractor.band_weights * extractor.preemphasis**2
    return np.pad(weights, (high_band.N_HIGH_BANDS, 0), "edge")


def _pad_blocks(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Hold the first and last sample for one frame. Reflection would hide an initial attack."""
    last_block = None
    for block in filter(len, blocks):
        if last_block is None:
            yield np.full(FRAME_SAMPLES, block[0])
        yield (last_block := block)
    if last_block is not None:
        yield np.full(FRAME_SAMPLES, last_block[-1])
