"""Read one audio stream in blocks at a given sample rate, and describe its format."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, groupby

import numpy as np
import soxr

from omnipulse.audio.base_decoder import AudioDecoder
from omnipulse.audio.samples import Chunk

MIN_BIT_DEPTH, MAX_BIT_DEPTH = 8, 24  # A square wave uses fewer bits, but has no rounding noise.


@dataclass(frozen=True, eq=False)
class StreamSpectrum:
    """The power of one stream in each cell, and the format that limits its quality.

    Attributes
    ----------
    power : ndarray, shape (n_rows, n_cells, n_bands)
        Mean squares. Row 0 is the mean of the channels. If there are several, one row each follows.
    quantisation_step : float
        The largest power of two that divides every sample, on the scale of `power`.
    is_complete : bool
        Whether the stream was measured to its end, with no damage and no change of format.
    """

    power: np.ndarray
    sample_rate_hz: int
    codec: str
    is_lossless: bool
    bit_rate: float
    quantisation_step: float
    is_complete: bool

    @property
    def channel_power(self) -> np.ndarray:
        """The rows of `power` that are channels."""
        return self.power[1:] if len(self.power) > 1 else self.power

    def apply_gain(self, gain: float) -> StreamSpectrum:
        """Scale the stream's amplitude by `gain`."""
        step = gain * self.quantisation_step
        return replace(self, power=gain**2 * self.power, quantisation_step=step)


class StreamReader:
    """Read fixed-size blocks from a decoder's `chunks`, with silence before and after the stream.

    Attributes
    ----------
    channel_count, native_rate : int
        Those of the first chunk that is not silent.
    """

    def __init__(self, decoder: AudioDecoder, chunks: Iterator[Chunk]) -> None:
        self.decoder, self._silence_s = decoder, 0.0
        for samples, rate in chunks:
            if samples.any():
                break
            self._silence_s += samples.shape[1] / rate
        self._chunks = chain([(samples, rate)], chunks)
        self.channel_count, self.native_rate = len(samples), rate
        self._has_format_change = self.is_exhausted = False
        self._used_bits = 1 << MAX_BIT_DEPTH - MIN_BIT_DEPTH

    def describe_stream(self, power: np.ndarray) -> StreamSpectrum:
        """Combine `power` with what is known of the stream from the blocks read so far."""
        decoder = self.decoder
        return StreamSpectrum(
            power,
            self.native_rate,
            decoder.codec,
            decoder.is_lossless,
            bit_rate=8 * decoder.packet_byte_count / decoder.duration_s,
            quantisation_step=(self._used_bits & -self._used_bits) * 2.0 ** (1 - MAX_BIT_DEPTH),
            is_complete=self.is_exhausted and not (self._has_format_change or decoder.is_damaged),
        )

    def iter_blocks(self, rate: int, delay: int, length: int, hop: int) -> Iterator[np.ndarray]:
        """Yield overlapping blocks of shape (n_channels, length), without end."""
        pending = np.zeros((self.channel_count, 0), np.float32)
        silence = self._iter_silence(delay + round(self._silence_s * rate), hop)
        for samples in chain(silence, self._iter_resampled(rate)):
            pending = np.hstack([pending, samples])
            while pending.shape[1] >= length:
                yield pending[:, :length]
                pending = pending[:, hop:]
        while True:
            self.is_exhausted = not pending.size
            yield np.pad(pending, ((0, 0), (0, length - pending.shape[1])))
            pending = pending[:, hop:]

    def _iter_silence(self, count: int, hop: int) -> Iterator[np.ndarray]:
        for remaining in range(count, 0, -hop):
            yield np.zeros((self.channel_count, min(remaining, hop)), np.float32)

    def _iter_resampled(self, rate: int) -> Iterator[np.ndarray]:
        for input_rate, chunks in groupby(self._chunks, lambda chunk: chunk[1]):
            self._has_format_change |= input_rate > rate
            blocks = (self._match_channels(samples) for samples, _ in chunks)
            if input_rate == rate:
                yield from blocks
                continue
            resampler = soxr.ResampleStream(input_rate, rate, self.channel_count)
            for block in blocks:
                yield resampler.resample_chunk(np.ascontiguousarray(block.T)).T
            yield resampler.resample_chunk(np.empty((0, self.channel_count), np.float32), True).T

    def _match_channels(self, samples: np.ndarray) -> np.ndarray:
        if not self._used_bits & 1:
            integers = (samples.clip(-1, 1) * 2 ** (MAX_BIT_DEPTH - 1)).astype(np.int32)
            self._used_bits |= int(np.bitwise_or.reduce(integers, axis=None))
        if len(samples) == self.channel_count:
            return samples
        self._has_format_change |= len(samples) > 1
        return np.tile(samples.mean(axis=0), (self.channel_count, 1))
