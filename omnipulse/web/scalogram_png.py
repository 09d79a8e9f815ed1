"""Render scalograms as PNG images, with one row per band and the highest band on top."""

import io
from collections.abc import Iterable

import numpy as np
lazy from matplotlib.image import imsave

from omnipulse.recognition.binary_fingerprint import FRAME_S, N_BANDS, RATE, stream_scalogram

MAX_DURATION_S = 120
MAX_OVERVIEW_COLUMNS = 16_384  # the widest texture on most GPUs
DYNAMIC_RANGE_DB = 36
REFERENCE_PERCENTILE = 99.5
MIN_REFERENCE = 1e-7  # so that silence is black


def render_scalogram(blocks: Iterable[np.ndarray], start_s: float, duration_s: float) -> bytes:
    """Render a segment of mono audio at RATE. Time outside the audio is transparent."""
    columns = np.full((max(1, round(duration_s / FRAME_S)), N_BANDS), np.nan, np.float32)
    covered = columns[max(0, round(-start_s / FRAME_S)) :]
    start, end = round(max(0, start_s) * RATE), round((start_s + duration_s) * RATE)
    if len(samples := _slice_samples(blocks, start, end)):
        magnitudes = np.concatenate(list(stream_scalogram([samples])))[: len(covered)]
        covered[: len(magnitudes)] = magnitudes
    return encode_png(columns)


class Overview:
    """A scalogram of any length, max-pooled to at most MAX_OVERVIEW_COLUMNS as it arrives."""

    def __init__(self, n_bands: int) -> None:
        self.n_columns = 0  # before pooling
        self._pooled = np.zeros((MAX_OVERVIEW_COLUMNS, n_bands), np.float32)
        self._pool_size = 1

    def append_columns(self, columns: np.ndarray) -> None:
        """Append magnitudes of shape (n_columns, n_bands)."""
        positions = np.arange(self.n_columns, self.n_columns + len(columns))
        self.n_columns += len(columns)
        while self.n_columns > MAX_OVERVIEW_COLUMNS * self._pool_size:
            halved = np.maximum(self._pooled[::2], self._pooled[1::2])
            self._pooled = np.concatenate([halved, np.zeros_like(halved)])
            self._pool_size *= 2
        indices, starts = np.unique(positions // self._pool_size, return_index=True)
        maxima = np.maximum.reduceat(columns, starts)
        self._pooled[indices] = np.maximum(self._pooled[indices], maxima)

    def render_png(self, start: int, stop: int) -> bytes:
        """Render the columns from `start` to `stop`, counted before pooling."""
        return encode_png(self._pooled[start // self._pool_size : -(-stop // self._pool_size)])


def encode_png(columns: np.ndarray) -> bytes:
    """Encode magnitudes of shape (n_columns, n_bands) on a decibel scale. NaN is transparent."""
    values = columns[~np.isnan(columns)]
    reference = np.percentile(values, REFERENCE_PERCENTILE) if values.size else 0
    levels_db = 20 * np.log10(columns.clip(1e-12) / max(reference, MIN_REFERENCE))
    file = io.BytesIO()
    imsave(file, levels_db.T, vmin=-DYNAMIC_RANGE_DB, vmax=0, cmap="magma", format="png")
    return file.getvalue()


def _slice_samples(blocks: Iterable[np.ndarray], start: int, end: int) -> np.ndarray:
    """Concatenate the samples from `start` to `end`, and read no further."""
    slices, offset = [np.empty(0, np.float32)], 0
    for block in blocks:
        if offset >= end:
            break
        if offset + len(block) > start:
            slices.append(block[max(0, start - offset) : end - offset])
        offset += len(block)
    return np.concatenate(slices)
