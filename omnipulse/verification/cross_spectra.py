"""Measure the powers and the cross-power of two aligned streams, in time-frequency cells.

Both streams are read once, block by block, at the higher of their sample rates.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from omnipulse.recognition.waveform_alignment import compute_phase_ramp
from omnipulse.verification.stream_reader import StreamReader, StreamSpectrum

FRAME_DURATION_S = 0.043  # Rounded to a power of two in samples. Frames overlap by half.
FRAMES_PER_CELL = 4
CELLS_PER_BLOCK = 8
MEL_BREAK_HZ, BAND_WIDTH_NEPERS = 700, 0.1  # Bands are 74 Hz wide at 0 Hz, and 1.7 kHz at 16 kHz.
IMAGE_MARGIN = 1.12  # Upsampling leaves images up to this multiple of the Nyquist frequency.
MAX_EDGE_RATIO = 0.475  # Of the sample rate. It keeps the last band from being very narrow.
MIN_TAIL_POWER_RATIO = 0.01  # A tail this loud, relative to the loudest block, is audible.


@dataclass(frozen=True, eq=False)
class CrossSpectra:
    """Two streams on one grid of cells.

    Attributes
    ----------
    cross : ndarray of complex64
        B times the conjugate of A, for each row of `power`, or only for row 0 if the channel
        counts differ.
    times_s : ndarray, shape (n_cells,)
        The start of each cell, from the earlier start of the two streams.
    """

    a: StreamSpectrum
    b: StreamSpectrum
    cross: np.ndarray
    band_edges_hz: np.ndarray
    times_s: np.ndarray

    def swap_streams(self) -> CrossSpectra:
        """Exchange A and B."""
        return replace(self, a=self.b, b=self.a, cross=self.cross.conj())

    def select_cells(self, cells: slice | np.ndarray) -> CrossSpectra:
        """Restrict to `cells` along time."""
        a, b = (replace(stream, power=stream.power[:, cells]) for stream in (self.a, self.b))
        return CrossSpectra(a, b, self.cross[:, cells], self.band_edges_hz, self.times_s[cells])


def _compute_band_edges_hz(rate: int, lower_rate: int) -> np.ndarray:
    """Return mel-spaced edges, one of which is just above the Nyquist frequency of `lower_rate`."""
    edges_hz = MEL_BREAK_HZ * np.expm1(np.arange(0, 8, BAND_WIDTH_NEPERS))
    edges_hz = edges_hz[edges_hz < MAX_EDGE_RATIO * rate]
    if (limit_hz := IMAGE_MARGIN * lower_rate / 2) < MAX_EDGE_RATIO * rate:
        edges_hz[np.abs(edges_hz - limit_hz).argmin()] = limit_hz
    return np.append(edges_hz, rate / 2)


def compute_cross_spectra(a: StreamReader, b: StreamReader, offset_s: float) -> CrossSpectra:
    """Measure two streams, where `offset_s` is A's time at B's start.

    Reading stops early once one stream has ended and the other is found to continue audibly.
    """
    rate = max(a.native_rate, b.native_rate)
    frame_length = 1 << round(math.log2(FRAME_DURATION_S * rate))
    frame_hop, n_bins = frame_length // 2, frame_length // 2 + 1
    block_hop = frame_hop * FRAMES_PER_CELL * CELLS_PER_BLOCK
    offset = round(offset_s * rate)
    phase_ramp = compute_phase_ramp(np.array(offset - offset_s * rate), n_bins)
    window = np.hanning(frame_length + 1)[:-1].astype(np.float32)
    window *= np.sqrt(2 / (FRAMES_PER_CELL * frame_length * (window @ window)))
    edges_hz = _compute_band_edges_hz(rate, min(a.native_rate, b.native_rate))
    first_bins = np.round(edges_hz[:-1] * frame_length / rate).astype(int)

    def transform_block(block: np.ndarray) -> np.ndarray:
        frames = sliding_window_view(block, frame_length, axis=1)[:, ::frame_hop]
        spectra = fft.rfft(frames * window).reshape(len(block), -1, FRAMES_PER_CELL, n_bins)
        spectra[..., :2] = 0  # A constant offset is inaudible, and codecs remove it.
        if len(block) == 1:
            return spectra
        return np.vstack([spectra.sum(0, keepdims=True) * (1 / len(block)), spectra])

    def sum_cells(products: np.ndarray) -> np.ndarray:
        return np.add.reduceat(products.sum(axis=2), first_bins, axis=-1)

    a_delay, b_delay = frame_hop + max(0, -offset), frame_hop + max(0, offset)
    a_blocks = a.iter_blocks(rate, a_delay, block_hop + frame_hop, block_hop)
    b_blocks = b.iter_blocks(rate, b_delay, block_hop + frame_hop, block_hop)
    n_rows = None if a.channel_count == b.channel_count else 1
    blocks, max_levels = [], np.zeros(2)
    for a_block, b_block in zip(a_blocks, b_blocks, strict=True):
        if a.is_exhausted and b.is_exhausted:
            break
        a_spectra, b_spectra = transform_block(a_block), transform_block(b_block)
        if offset != offset_s * rate:
            b_spectra *= phase_ramp
        powers = [sum_cells(np.square(np.abs(spectra))) for spectra in (a_spectra, b_spectra)]
        blocks.append((*powers, sum_cells(b_spectra[:n_rows] * a_spectra[:n_rows].conj())))
        levels = np.array([power.sum() for power in powers])
        max_levels = np.maximum(max_levels, levels)
        if (a.is_exhausted or b.is_exhausted) and any(levels > MIN_TAIL_POWER_RATIO * max_levels):
            break
    a_power, b_power, cross = (np.concatenate(parts, axis=1) for parts in zip(*blocks, strict=True))
    times_s = np.arange(cross.shape[1]) * frame_hop * FRAMES_PER_CELL / rate
    return CrossSpectra(
        a.describe_stream(a_power), b.describe_stream(b_power), cross, edges_hz, times_s
    )
