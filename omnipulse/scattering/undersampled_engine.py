"""The fast engine at order 1, with each modulus sampled below its bandwidth.

As in `fast_engine`, a band is the inverse FFT of the bins in its filter's support. Here the bins
are aliased to a shorter length first, and the low-pass filter is a matrix product in time.
"""

import math
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import groupby

import numpy as np
from scipy import fft

from omnipulse.scattering.fast_engine import SUPPORT_SIGMAS, BinRange, gather_windows
from omnipulse.scattering.filter_bank import SIGMA0, FilterBank, Morlet

MIN_RATE_SIGMAS = 3.9  # The minimum sample rate of a modulus. Its aliasing error is up to 0.7%.
FFT_BATCH_SIZE = 8  # SciPy transforms this many rows at once, as fast as half as many.
TILE_FRAMES = 16  # A block is a whole number of tiles.
LOWPASS_RADIUS_FRAMES = TILE_FRAMES // 2


@dataclass(frozen=True)
class _FilterGroup:
    """Adjacent filters whose moduli have one sample rate."""

    rows: slice
    starts: np.ndarray  # each filter's first bin, which may be negative
    weights: np.ndarray  # complex64, shape (n_filters, n_bins)
    rate: int  # samples per frame


class UndersampledPlan:
    """The first-order filters of `bank`, sampled for circular blocks of `n` samples."""

    def __init__(self, bank: FilterBank, n: int) -> None:
        self.n_bands, self.n_frames = len(bank.first_order), n // bank.T
        self.groups: list[_FilterGroup] = []

        def choose_batch_rate(row: int) -> int:
            return _choose_rate(bank.first_order[row - row % FFT_BATCH_SIZE], bank.T)

        for rate, group in groupby(range(self.n_bands), choose_batch_rate):
            indices, size = list(group), rate * self.n_frames
            rows = slice(indices[0], indices[-1] + 1)
            morlets = bank.first_order[rows]
            supports = n * np.array([morlet.get_support(SUPPORT_SIGMAS) for morlet in morlets])
            n_bins = int(np.clip(np.diff(supports).max(), size, min(2 * size, n)))
            starts = np.rint(supports.mean(axis=1) - n_bins / 2).astype(int)
            weights = [
                morlet.evaluate_response((start + np.arange(n_bins)) / n) / n
                for morlet, start in zip(morlets, starts, strict=True)
            ]
            self.groups.append(_FilterGroup(rows, starts, np.array(weights, np.complex64), rate))
        self.bins = BinRange(n, [(group.starts, group.weights.shape[1]) for group in self.groups])

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """Scatter `n` float32 samples to shape (n_bands, n / T)."""
        spectrum, radius = self.bins.compute_spectrum(block), LOWPASS_RADIUS_FRAMES
        n_tiles = self.n_frames // TILE_FRAMES
        tiles = np.empty((self.n_bands, n_tiles, TILE_FRAMES + 2 * radius), np.float32)
        for group in self.groups:
            size, n_bins = group.rate * self.n_frames, group.weights.shape[1]
            bands = gather_windows(spectrum, group.starts - self.bins.start, n_bins)
            bands *= group.weights
            bands[:, : n_bins - size] += bands[:, size:]
            moduli = np.abs(fft.ifft(bands[:, :size], norm="forward", overwrite_x=True))
            lowpass = _build_lowpass_matrix(group.rate)
            out = tiles[group.rows].reshape(-1, lowpass.shape[1])
            np.matmul(moduli.reshape(len(out), -1), lowpass, out=out)
        frames = tiles[..., radius:-radius].copy()  # Overlap-add the tiles.
        frames[:, 1:, :radius] += tiles[:, :-1, -radius:]
        frames[:, :-1, -radius:] += tiles[:, 1:, :radius]
        return frames.reshape(self.n_bands, -1)


def _choose_rate(morlet: Morlet, T: int) -> int:
    """Return 1, 2, 3, 4, 6, 8, 12, ... samples per frame: fast sizes for an FFT."""
    min_rate = min(T, MIN_RATE_SIGMAS * morlet.sigma * T)
    rate = 2 ** max(0, math.ceil(math.log2(min_rate)))
    return 3 * rate // 4 if 3 * rate // 4 >= min_rate else rate


@cache
def _build_lowpass_matrix(rate: int) -> np.ndarray:
    """Map a tile, at `rate` samples per frame, to its own frames and those within the radius."""
    frames = np.arange(-LOWPASS_RADIUS_FRAMES, TILE_FRAMES + LOWPASS_RADIUS_FRAMES)
    lags = np.arange(TILE_FRAMES * rate)[:, None] / rate - frames
    taps = np.exp(-2 * (np.pi * SIGMA0 * lags) ** 2) * (np.abs(lags) < LOWPASS_RADIUS_FRAMES)
    return (taps * SIGMA0 * math.sqrt(2 * np.pi) / rate).astype(np.float32)


get_plan = lru_cache(maxsize=32)(UndersampledPlan)
