"""Convert samples of any type to float32, and any number of channels to mono."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

SAMPLE_RATES_HZ = range(1_000, 768_001)
# Above any real signal, even integers stored as floats, and far below float32 overflow.
MAX_SAMPLE_MAGNITUDE = 2.0**34

COVARIANCE_STRIDE = 23  # The channel covariance is estimated from every 23rd sample.
COVARIANCE_TIME_CONSTANT_S = 3.0
# A downmix cancels if its power, relative to that of uncorrelated channels, is below these ratios.
# Anti-phase stereo at 0 dB SNR has 0.5, and 998 in 1,000 real stereo sounds have more than 0.6.
MIN_CHUNK_POWER_RATIO = 0.02
MIN_SUSTAINED_POWER_RATIO = 0.6

# Freeing one large block raises glibc's dynamic mmap and trim thresholds (see mallopt(3)). Without
# that, every chunk is allocated from new pages, and the page faults cost as much as reading a WAV.
np.empty(1 << 24, np.uint8)

type Chunk = tuple[np.ndarray, int]  # float32 of shape (n_channels, n_samples), and the rate
type MonoChunk = tuple[np.ndarray, int]  # float32 of shape (n_samples,), and the rate


def convert_to_float(samples: np.ndarray) -> np.ndarray:
    """Scale integers to the range -1 to 1, and replace NaN, infinite and huge values by zero."""
    if samples.dtype.kind == "f":
        if not float(np.vdot(samples, samples)) <= MAX_SAMPLE_MAGNITUDE**2:
            samples = np.where(np.abs(samples) <= np.float32(MAX_SAMPLE_MAGNITUDE), samples, 0)
        return samples.astype(np.float32, copy=False)
    scaled = samples.astype(np.float32)
    scaled *= 2.0 ** (1 - 8 * samples.itemsize)
    return scaled - 1 if samples.dtype.kind == "u" else scaled


def downmix_chunks(chunks: Iterable[Chunk]) -> Iterator[MonoChunk]:
    """Average the channels, inverting the polarity of any that would cancel the others."""
    signs: np.ndarray = np.empty(0, np.float32)
    for samples, rate in chunks:
        n_channels, n_samples = samples.shape
        if n_channels == 1:
            yield np.ascontiguousarray(samples[0]), rate
            continue
        if len(signs) != n_channels:
            signs = np.ones(n_channels, np.float32)
            running_covariance = np.zeros((n_channels, n_channels))
        subsample = samples[:, ::COVARIANCE_STRIDE].copy()
        subsample -= subsample.mean(axis=1, keepdims=True)
        covariance = subsample @ subsample.T
        running_covariance *= math.exp(-n_samples / rate / COVARIANCE_TIME_CONSTANT_S)
        running_covariance += covariance
        if covariance.sum() > signs @ covariance @ signs:  # The channels are in phase again.
            signs = np.abs(signs)
        if _is_cancelling(signs, covariance, MIN_SUSTAINED_POWER_RATIO) and (
            _is_cancelling(signs, running_covariance, MIN_SUSTAINED_POWER_RATIO)
            or _is_cancelling(signs, covariance, MIN_CHUNK_POWER_RATIO)
        ):
            loudest_channel = covariance.diagonal().argmax()
            signs = np.where(covariance[loudest_channel] < 0, -1, 1).astype(np.float32)
        yield signs / n_channels @ samples, rate


def _is_cancelling(signs: np.ndarray, covariance: np.ndarray, min_power_ratio: float) -> bool:
    return bool(signs @ covariance @ signs < min_power_ratio * covariance.trace())
