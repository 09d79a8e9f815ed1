"""One pass over a decoded stream: resampling, high-band analysis and excerpt sampling."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from omnipulse.audio.resampling import resample
from omnipulse.audio.samples import Chunk, MonoChunk, downmix_chunks
from omnipulse.chunking import slice_with_zeros
from omnipulse.settings import Settings
from omnipulse.similarity.excerpts import (
    MAX_CLICK_S,
    Excerpt,
    MedoidSampler,
    UniformSampler,
    find_extent,
)
from omnipulse.similarity.high_band import FRAME_SAMPLES, HighBandAnalyzer

MAX_LOOKAHEAD_SAMPLES = 1 << 19  # 12 s at 44.1 kHz
MAX_LOOKAHEAD_S = 30  # less than `MedoidSampler` returns whole


class ExcerptCollector:
    """Collects the excerpts of a stream of chunks at their native rate, in constant memory.

    Attributes
    ----------
    blocks : iterator of ndarray
        The whole stream as mono at the settings' rate. A caller may read it before
        `collect_excerpts`, so that one decode also serves the binary fingerprint.
    duration_s : float
        The length of the stream, once `collect_excerpts` has returned.
    """

    def __init__(self, chunks: Iterable[Chunk], settings: Settings) -> None:
        self.settings = settings
        is_learned = settings.cloud == "learned"
        self._sampler = MedoidSampler() if is_learned else UniformSampler(settings)
        self._analyzer = HighBandAnalyzer() if is_learned else None
        self._pending = Excerpt(0, np.empty(0, np.float32))  # samples not yet in a segment
        self._short_clip: Excerpt | None = None
        self.duration_s = 0.0

        mono_chunks = downmix_chunks(chunks)
        head, is_short = _read_lookahead(mono_chunks) if is_learned else ([], False)
        if is_short:
            self._process_short_clip(np.concatenate([samples for samples, _ in head]), head[0][1])
        else:
            self.blocks = self._process_chunks(chain(head, mono_chunks))

    def collect_excerpts(self) -> list[Excerpt]:
        """Consume the rest of the stream, and return the excerpts in time order."""
        if self._short_clip:
            return [self._short_clip]
        deque(self.blocks, maxlen=0)
        return self._sampler.get_excerpts()

    def _process_short_clip(self, samples: np.ndarray, native_rate: int) -> None:
        rate, (start, stop) = self.settings.sample_rate, _find_nonzero_extent(samples, native_rate)
        self.duration_s = math.ceil(len(samples) * rate / native_rate) / rate
        audible = slice_with_zeros(samples, start, stop - start)
        resampled = np.concatenate(list(resample([(audible, native_rate)], rate)))
        high_band = HighBandAnalyzer().process_block(audible, native_rate)
        high_band = slice_with_zeros(high_band, 0, math.ceil(len(resampled) / FRAME_SAMPLES))
        self._short_clip = Excerpt(round(start * rate / native_rate), resampled, high_band)
        is_whole = (start, stop) == (0, len(samples))
        self.blocks = iter([resampled]) if is_whole else resample([(samples, native_rate)], rate)

    def _process_chunks(self, chunks: Iterable[MonoChunk]) -> Iterator[np.ndarray]:
        min_pending_samples = self._sampler.segment_samples + self._sampler.context_samples
        for block in resample(map(self._analyze_chunk, chunks), self.settings.sample_rate):
            yield block
            samples = np.concatenate([self._pending.samples, block])
            self._pending = replace(self._pending, samples=samples)
            while len(self._pending.samples) >= min_pending_samples:
                self._flush_segment()
        while len(self._pending.samples):
            self._flush_segment()

    def _analyze_chunk(self, chunk: MonoChunk) -> MonoChunk:
        if self._analyzer:
            frames = np.concatenate([self._pending.high_band, self._analyzer.process_block(*chunk)])
            self._pending = replace(self._pending, high_band=frames)
        return chunk

    def _flush_segment(self) -> None:
        pending, n_context = self._pending, self._sampler.context_samples
        n_samples = min(len(pending.samples), self._sampler.segment_samples)
        n_frames = -(-n_samples // FRAME_SAMPLES) if self._analyzer else 0
        # The copies keep a stored segment from holding a whole block in memory.
        head = pending.samples[: n_samples + n_context].copy()
        high_band = slice_with_zeros(pending.high_band, 0, n_frames).copy()
        segment = replace(
            pending, samples=head[:n_samples], high_band=high_band, after=head[n_samples:]
        )
        self._sampler.add_segment(segment)
        self.duration_s = segment.stop / self.settings.sample_rate
        self._pending = Excerpt(
            segment.stop,
            pending.samples[n_samples:],
            pending.high_band[n_frames:],
            before=head[n_samples - n_context : n_samples].copy(),
        )


def _read_lookahead(chunks: Iterator[MonoChunk]) -> tuple[list[MonoChunk], bool]:
    """Read the start of a stream, and return whether that was all of it, at one sample rate."""
    head, n_samples = [], 0
    for samples, rate in chunks:
        head.append((samples, rate))
        n_samples += len(samples)
        if n_samples > min(MAX_LOOKAHEAD_SAMPLES, MAX_LOOKAHEAD_S * rate) or rate != head[0][1]:
            return head, False
    return head, True


def _find_nonzero_extent(samples: np.ndarray, rate: int) -> tuple[int, int]:
    """Return the start and stop of a clip without the zeros around it.

    Those would shift the resampler's phase and the high band's windows, which can reorder two
    similar drum hits. A click keeps a fixed margin of zeros, so that both cover it whole.
    """
    start, stop = (0, len(samples)) if samples[0] and samples[-1] else find_extent(samples != 0)
    margin = round(MAX_CLICK_S * rate)
    return (start, stop) if stop - start > margin else (start - margin, stop + margin)
