"""Resample a stream of mono blocks.

The filter is libswresample's default one. Stored fingerprints depend on its transition band, so
it cannot be replaced by another library's.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import groupby

import numpy as np
lazy import av

from omnipulse.audio.samples import Chunk, MonoChunk, downmix_chunks

FILTER_ZERO_CROSSINGS = 32
FILTER_CUTOFF = 0.97  # relative to the output's Nyquist frequency
KAISER_BETA = 9.0
MAX_PHASE_COUNT = 1024  # With more phases, libswresample interpolates the coefficients.
PHASES_PER_MATRIX = 16


def convert_to_mono(chunks: Iterable[Chunk], rate: int) -> Iterator[np.ndarray]:
    """Downmix and resample to `rate`. The rate and channel count may differ between chunks."""
    return resample(downmix_chunks(chunks), rate)


def resample(chunks: Iterable[MonoChunk], rate: int) -> Iterator[np.ndarray]:
    """Yield blocks at `rate`. The input rate may differ between chunks."""
    for input_rate, group in groupby(chunks, lambda chunk: chunk[1]):
        blocks = (block for block, _ in group)
        if input_rate == rate:
            yield from blocks
        elif rate // math.gcd(input_rate, rate) <= MAX_PHASE_COUNT:
            yield from _build_polyphase_filter(input_rate, rate).resample_blocks(blocks)
        else:
            yield from resample_with_ffmpeg(blocks, input_rate, rate)


class PolyphaseFilter:
    """A Kaiser-windowed sinc filter for a rational rate ratio, applied as matrix products.

    One period of the input gives one period of the output. Each group of adjacent output phases
    is the product of a strided view of the input with a small banded matrix. BLAS computes that
    faster than libswresample, and one instance serves every file with the same rate.
    """

    def __init__(self, input_rate: int, rate: int) -> None:
        step = input_rate / rate
        bandwidth = min(1.0, FILTER_CUTOFF / step)
        self.radius = math.ceil(FILTER_ZERO_CROSSINGS / bandwidth / 2)
        self.width = 2 * self.radius + math.ceil(PHASES_PER_MATRIX * step)
        divisor = math.gcd(input_rate, rate)
        # BLAS accepts a view only if its row stride, the input period, is at least its width.
        repeats = math.ceil(self.width * divisor / input_rate)
        self.input_period = repeats * input_rate // divisor
        self.output_period = repeats * rate // divisor

        def evaluate_kernel(lags: np.ndarray) -> np.ndarray:
            window = np.i0(KAISER_BETA * np.sqrt(np.maximum(0, 1 - (lags / self.radius) ** 2)))
            is_in_support = (-self.radius < lags) & (lags <= self.radius)
            return np.sinc(bandwidth * lags) * window * is_in_support

        lags = np.arange(self.width) - self.radius
        gain = evaluate_kernel(lags).sum()
        self.matrices: list[tuple[slice, int, np.ndarray]] = []  # output phases, input offset
        for start in range(0, self.output_period, PHASES_PER_MATRIX):
            phases = slice(start, start + PHASES_PER_MATRIX)
            positions = np.arange(self.output_period)[phases] * input_rate / rate
            offset = int(positions[0])
            matrix = evaluate_kernel(lags[:, None] + offset - positions) / gain
            self.matrices.append((phases, offset, matrix.astype(np.float32)))

    def resample_blocks(self, blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Resample one signal, which is extended by reflection at both ends."""
        buffer = np.empty(0, np.float32)
        left_padding = self.radius  # still to be added to `buffer`
        for block in blocks:
            buffer = np.concatenate([buffer, block], dtype=np.float32)
            if left_padding and len(buffer) > left_padding:
                buffer = np.concatenate([buffer[left_padding:0:-1], buffer])
                left_padding = 0
            if (period_count := (len(buffer) - self.width) // self.input_period) > 0:
                yield self._filter_periods(buffer, period_count)
                buffer = buffer[period_count * self.input_period :]
        remaining_count = len(buffer) + left_padding - self.radius
        period_count = math.ceil(remaining_count / self.input_period)
        buffer = np.pad(buffer, (left_padding, self.input_period + self.width), "reflect")
        output_count = math.ceil(remaining_count * self.output_period / self.input_period)
        yield self._filter_periods(buffer, period_count)[:output_count]

    def _filter_periods(self, buffer: np.ndarray, period_count: int) -> np.ndarray:
        # sliding_window_view would take a fifth of the time for a short file.
        shape = len(buffer) - self.width + 1, self.width
        windows = np.ndarray(shape, np.float32, buffer, strides=buffer.strides * 2)
        output = np.empty((period_count, self.output_period), np.float32)
        for phases, offset, matrix in self.matrices:
            rows = windows[offset :: self.input_period][:period_count]
            np.matmul(rows, matrix, out=output[:, phases])
        return output.ravel()


_build_polyphase_filter = lru_cache(maxsize=32)(PolyphaseFilter)


def resample_with_ffmpeg(
    blocks: Iterable[np.ndarray], input_rate: int, rate: int
) -> Iterator[np.ndarray]:
    """Resample by any ratio, such as 22,254 to 16,000 Hz, with the same filter and padding."""
    resampler = av.AudioResampler("flt", "mono", rate, threads=1)

    def push_block(block: np.ndarray | None) -> list[np.ndarray]:
        frame = None
        if block is not None:
            frame = av.AudioFrame.from_ndarray(block[None], "flt", "mono")
            frame.sample_rate = input_rate
        return [output.to_ndarray()[0] for output in resampler.resample(frame)]

    input_count = output_count = 0
    for block in blocks:
        input_count += len(block)
        for output in push_block(block):
            output_count += len(output)
            yield output
    # Flushing drops a signal that is shorter than the filter, so the padding is explicit.
    padding = 2 * FILTER_ZERO_CROSSINGS * (input_rate // rate + 2)
    tail = np.pad(block, (0, padding), "reflect")[len(block) :]
    if (remaining_count := math.ceil(input_count * rate / input_rate) - output_count) > 0:
        yield np.concatenate(push_block(tail) + push_block(None))[:remaining_count]
