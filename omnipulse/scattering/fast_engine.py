"""The fast engine: scattering from only the Fourier bins in each filter's support.

A Morlet is a narrow Gaussian in frequency. The inverse FFT of just its bins is the filtered signal,
subsampled and shifted in frequency, and the modulus ignores that shift. Filters that need the
same number of bins are transformed together.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import groupby

import numpy as np
from scipy import fft

from omnipulse.scattering.filter_bank import SIGMA0, FilterBank, Morlet

SUPPORT_SIGMAS = 3.3  # half-width of a filter's support
PARENT_SUPPORT_SIGMAS = 5.5  # The modulus widens a band, and order 2 depends on its edges.
CHILD_SUPPORT_SIGMAS = 2.8  # At 3.0, most second-order filters need twice the bins.


@dataclass(frozen=True)
class _FilterGroup:
    """Adjacent first-order filters that need equally many bins."""

    rows: slice
    starts: np.ndarray  # each filter's first bin, which may be negative
    weights: np.ndarray  # complex64, shape (n_filters, n_bins)


@dataclass(frozen=True)
class _Branch:
    """One second-order filter, applied to the leading filters of one `_FilterGroup`."""

    group: int
    rows: list[int]
    positive: np.ndarray  # weights of bins 0, 1, 2, ...
    negative: np.ndarray  # weights of bins ..., -2, -1


def _count_bins(morlet: Morlet, n_sigmas: float, bank: FilterBank, n: int) -> int:
    """Count a filter's bins: `n` over a power of two, so that all blocks share one time grid."""
    low, high = morlet.get_support(n_sigmas)
    return n // min(bank.T, 2 ** max(0, math.floor(-math.log2(high - low))))


class BinRange:
    """The bins of an `n`-point FFT that cover `windows`, given as first bins and their length."""

    def __init__(self, n: int, windows: list[tuple[np.ndarray, int]]) -> None:
        self.start = min(0, *(starts.min() for starts, _ in windows))
        stop = max(starts.max() + length for starts, length in windows)
        # Bins outside the output of `rfft` are the conjugates of these.
        self._mirrored_bins = np.arange(-self.start, 0, -1), n - np.arange(n // 2 + 1, stop)

    def compute_spectrum(self, block: np.ndarray) -> np.ndarray:
        """Return the FFT of a real `block`, from bin `start`."""
        # Morlets have zero mean, but the rounding errors of a large DC offset would remain.
        spectrum = fft.rfft(block - block.sum() / len(block))
        below, above = (spectrum[bins].conj() for bins in self._mirrored_bins)
        return np.concatenate([below, spectrum, above])


class Plan:
    """The filters of `bank`, sampled for circular blocks of `n` samples."""

    def __init__(self, bank: FilterBank, n: int) -> None:
        self.n_frames = n // bank.T
        self.n_paths = len(bank.first_order) + len(bank.pairs)
        bins = np.arange(self.n_frames // 2 + 1)
        self.low_pass = np.exp(-0.5 * (bins / self.n_frames / SIGMA0) ** 2).astype(np.float32)
        self.low_pass *= self.n_frames / n

        n_sigmas = PARENT_SUPPORT_SIGMAS if bank.pairs else SUPPORT_SIGMAS
        count_bins = partial(_count_bins, n_sigmas=n_sigmas, bank=bank, n=n)
        self.groups: list[_FilterGroup] = []
        row = 0
        for n_bins, filters in groupby(bank.first_order, count_bins):
            morlets = list(filters)
            supports = n * np.array([morlet.get_support(n_sigmas) for morlet in morlets])
            starts = np.rint(supports.mean(axis=1) - n_bins / 2).astype(int)
            weights = [
                morlet.evaluate_response((start + np.arange(n_bins)) / n)
                for morlet, start in zip(morlets, starts, strict=True)
            ]
            rows = slice(row, row := row + len(morlets))
            self.groups.append(_FilterGroup(rows, starts, np.array(weights, np.complex64)))
        self.bins = BinRange(n, [(group.starts, group.weights.shape[1]) for group in self.groups])

        self.branches: dict[int, list[_Branch]] = defaultdict(list)
        pair_rows = {pair: len(bank.first_order) + k for k, pair in enumerate(bank.pairs)}
        for g, group in enumerate(self.groups):
            parent_size = group.weights.shape[1]
            for n2, morlet in enumerate(bank.second_order):
                paths = [
                    pair_rows[n1, n2]
                    for n1 in range(group.rows.start, group.rows.stop)
                    if (n1, n2) in pair_rows
                ]
                if not paths:
                    continue
                size = min(_count_bins(morlet, CHILD_SUPPORT_SIGMAS, bank, n), parent_size)
                low, high = morlet.get_support(3.0)  # This split minimises the error.
                n_negative = min(max(1, round(size * -low / (high - low))), size // 2)
                n_positive = min(size - n_negative, parent_size // 2)
                response = morlet.evaluate_response(np.arange(-n_negative, n_positive) / n)
                negative, positive = np.split(response.astype(np.complex64), [n_negative])
                self.branches[size].append(_Branch(g, paths, positive, negative))

    def __call__(self, block: np.ndarray) -> np.ndarray:
        """Scatter `n` float32 samples to shape (n_paths, n / T)."""
        spectrum = self.bins.compute_spectrum(block)
        n_low_pass_bins = len(self.low_pass)
        averaged = np.empty((self.n_paths, n_low_pass_bins), np.complex64)

        envelopes = []
        for group in self.groups:
            bands = gather_windows(spectrum, group.starts - self.bins.start, group.weights.shape[1])
            bands *= group.weights
            envelopes.append(_compute_modulus_spectra(bands))
            averaged[group.rows] = envelopes[-1][:, :n_low_pass_bins]

        for size, branches in self.branches.items():
            rows = [row for branch in branches for row in branch.rows]
            bands = np.zeros((len(rows), size), np.complex64)
            offset = 0
            for branch in branches:
                parents = envelopes[branch.group][: len(branch.rows)]
                out = bands[offset : (offset := offset + len(parents))]
                n_positive, n_negative = len(branch.positive), len(branch.negative)
                np.multiply(parents[:, :n_positive], branch.positive, out=out[:, :n_positive])
                mirrored = parents[:, n_negative:0:-1].conj()
                np.multiply(mirrored, branch.negative, out=out[:, -n_negative:])
            averaged[rows] = _compute_modulus_spectra(bands)[:, :n_low_pass_bins]

        averaged *= self.low_pass
        frames = fft.irfft(averaged, self.n_frames, overwrite_x=True)
        return np.maximum(frames, 0, out=frames)  # The low-pass filter rings a little below zero.


def _compute_modulus_spectra(bands: np.ndarray) -> np.ndarray:
    """Map spectra to the spectra of their moduli. The scale is independent of the length."""
    return fft.rfft(np.abs(fft.ifft(bands, overwrite_x=True)))


def gather_windows(values: np.ndarray, starts: np.ndarray, length: int) -> np.ndarray:
    """Copy ``values[start : start + length]`` for each start, from a contiguous 1-D array."""
    # Validation in `sliding_window_view` would take as long as the copy does.
    shape, strides = (len(values) - length + 1, length), 2 * values.strides
    return np.ndarray(shape, values.dtype, values, strides=strides)[starts]


get_plan = lru_cache(maxsize=32)(Plan)
