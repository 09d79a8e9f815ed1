"""The side channel for sound above 8 kHz, which resampling to 16 kHz removes.

Its bands continue the encoder's filter bank upwards, at 8 per octave from 7.6 to 112 kHz. Arrays
have the highest band first, as a scalogram does. Bands above the Nyquist frequency are zero.
"""

import math
from functools import cache, lru_cache

import numpy as np

from omnipulse.scattering.fast_engine import gather_windows
from omnipulse.scattering.filter_bank import SIGMA0
from omnipulse.scattering.joint import build_windows
from omnipulse.similarity.encoder import HOP_FRAMES, SAMPLE_RATE_HZ, SCATTERING
from omnipulse.smoothing import get_kernel_radius, smooth_frames

N_OCTAVES = 4
N_HIGH_BANDS = N_OCTAVES * SCATTERING.Q
FRAME_SAMPLES = SCATTERING.T  # of the resampled signal
FRAME_RATE_HZ = SAMPLE_RATE_HZ // FRAME_SAMPLES
WINDOWS_PER_FRAME = 4  # Hann windows of 2 ms, without overlap
BIN_SPACING_HZ = 1.5 * WINDOWS_PER_FRAME * FRAME_RATE_HZ  # a window's equivalent noise bandwidth
LOWEST_BIN_HZ = 8_250
POWER_SIGMA_FRAMES = 1 / (2 * math.pi * SIGMA0) / math.sqrt(2)  # the squared low-pass filter's

# Relative to white noise that continues the scalogram's top octave. Most sounds stay below it.
EXCESS_THRESHOLD = 4.0
LEVEL_WINDOW_FRAMES = 5
# Coordinates of a sound that lies wholly in one octave. An encoder point has a norm of 11.3.
EXCESS_COORDINATE, BRIGHTNESS_COORDINATE = 6.0, 2.0
COORDINATE_SIGMA_FRAMES = 2.0


class HighBandAnalyzer:
    """A short-time power spectrum of a stream at its native rate, in `N_HIGH_BANDS` bands."""

    def __init__(self) -> None:
        self._buffer = np.empty(0, np.float32)
        self._rate = 0
        self._phase = 0  # the next frame's start in `_buffer`, in 1 / FRAME_RATE_HZ of a sample

    def process_block(self, samples: np.ndarray, rate: int) -> np.ndarray:
        """Return the frames that `samples` completes, float32 of shape (n_frames, N_HIGH_BANDS)."""
        if rate != self._rate:
            self._buffer, self._rate, self._phase = self._buffer[:0], rate, 0
        atoms, pooling = _build_analysis_matrices(rate)
        buffer = np.concatenate([self._buffer, samples]) if len(self._buffer) else samples
        phases = np.arange(self._phase, len(buffer) * FRAME_RATE_HZ - rate + 1, rate)
        n_consumed, self._phase = divmod(self._phase + len(phases) * rate, FRAME_RATE_HZ)
        self._buffer = buffer[n_consumed:]
        if not len(phases) or not atoms.size:
            return np.zeros((len(phases), N_HIGH_BANDS), np.float32)
        frames = gather_windows(buffer, phases // FRAME_RATE_HZ, WINDOWS_PER_FRAME * len(atoms))
        spectra = frames.reshape(-1, len(atoms)) @ atoms
        spectra = spectra.reshape(len(frames), WINDOWS_PER_FRAME, -1)
        return np.einsum("fwk,fwk->fk", spectra, spectra) @ pooling


def average_high_band(power: np.ndarray) -> np.ndarray:
    """Convert `HighBandAnalyzer` frames to scalogram rows, shape (N_HIGH_BANDS, n_frames)."""
    if not len(power):
        return power.T
    return np.sqrt(smooth_frames(power, POWER_SIGMA_FRAMES).T, order="C")


def fold_high_band(scalogram: np.ndarray, high_band: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Make the high band visible to the encoder, which takes only the scalogram's bands.

    What exceeds `EXCESS_THRESHOLD` is transposed down by `N_OCTAVES` and added to the scalogram,
    as in a frequency-division bat detector. The encoder then describes its shape and weights it by
    its loudness. Extra coordinates record which octaves the energy was in.

    Returns
    -------
    scalogram : ndarray of float32, shape (n_bands, n_frames)
    coordinates : ndarray of float32, shape (ceil(n_frames / HOP_FRAMES), N_OCTAVES)
    """
    thresholds, octave_pooling, taps = _build_folding_matrices()
    # The high band can lead the scalogram by a frame, so an attack needs the nearby maximum.
    top_octave_sum = scalogram[: SCATTERING.Q].sum(axis=0)[:, None]
    top_octave_sum = build_windows(top_octave_sum, LEVEL_WINDOW_FRAMES)[..., 0].T.copy().max(axis=0)
    excess = high_band - np.minimum(thresholds * top_octave_sum, high_band)
    folded = scalogram.copy()
    folded[:N_HIGH_BANDS] += excess

    excess *= EXCESS_COORDINATE / BRIGHTNESS_COORDINATE
    excess += high_band
    powers = np.empty((scalogram.shape[1], N_OCTAVES + 1), np.float32)
    powers[:, :-1] = np.square(excess, out=excess).T @ octave_pooling
    powers[:, -1] = sum(np.einsum("bt,bt->t", rows, rows) for rows in (scalogram, high_band))
    powers = taps @ build_windows(powers, len(taps), HOP_FRAMES)
    return folded, np.sqrt(powers[:, :-1] / (powers[:, -1:] + np.finfo(np.float32).tiny))


@cache
def get_high_band_frequencies_hz() -> np.ndarray:
    """Return the centre frequency of each band."""
    top_hz = SCATTERING.frequencies_hz(SAMPLE_RATE_HZ)[0, 0]
    return top_hz * 2 ** (np.arange(N_HIGH_BANDS, 0, -1) / SCATTERING.Q)


@lru_cache(maxsize=8)
def _build_analysis_matrices(rate: int) -> tuple[np.ndarray, np.ndarray]:
    """Return windowed DFT atoms (window length, 2 * n_bins), and the pooling of their squares.

    For windows this short, a matrix product is several times faster than an FFT.
    """
    bands_hz = get_high_band_frequencies_hz()
    bins_hz = np.arange(LOWEST_BIN_HZ, min(rate / 2, 1.1 * bands_hz[0]), BIN_SPACING_HZ)
    length = rate // (WINDOWS_PER_FRAME * FRAME_RATE_HZ)
    window = np.hanning(length + 2)[1:-1, None] * 2 / (length + 1)
    angles = np.outer(np.arange(length), bins_hz) * (2 * np.pi / rate)
    atoms = window * np.hstack([np.cos(angles), np.sin(angles)])
    atoms -= window * atoms.sum(axis=0)  # no response to a DC offset
    # Adjacent Morlets cross at half power, so a band's response is this function of the offset.
    offsets_bands = SCATTERING.Q * np.log2(np.tile(bins_hz, 2)[:, None] / bands_hz)
    pooling = 0.5 ** (4 * offsets_bands**2) * (np.abs(offsets_bands) < 2)
    return atoms.astype(np.float32), (pooling / WINDOWS_PER_FRAME).astype(np.float32)


@cache
def _build_folding_matrices() -> tuple[np.ndarray, ...]:
    """Return each band's threshold over the top octave's sum, octave filters and smoothing taps."""
    top_octave_hz = SCATTERING.frequencies_hz(SAMPLE_RATE_HZ)[: SCATTERING.Q, 0]
    gains = np.sqrt(get_high_band_frequencies_hz())[:, None] / np.sqrt(top_octave_hz).sum()
    positions = np.linspace(0, N_OCTAVES - 1, N_HIGH_BANDS)[:, None]
    triangles = np.maximum(0, 1 - np.abs(positions - np.arange(N_OCTAVES)))
    radius = get_kernel_radius(COORDINATE_SIGMA_FRAMES)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / COORDINATE_SIGMA_FRAMES) ** 2)
    matrices = EXCESS_THRESHOLD * gains, BRIGHTNESS_COORDINATE**2 * triangles, taps / taps.sum()
    return tuple(matrix.astype(np.float32) for matrix in matrices)
