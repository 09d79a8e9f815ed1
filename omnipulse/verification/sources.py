"""Open the files to compare. A short file is decoded once, however many pairs include it."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from threading import local
from typing import override

from omnipulse.audio.decoder import open_audio
from omnipulse.audio.resampling import convert_to_mono
from omnipulse.recognition.binary_fingerprint import RATE
from omnipulse.recognition.waveform_alignment import WaveformBuffer
from omnipulse.verification.stream_reader import StreamReader

MAX_PRELOADED_S = 60
MAX_CACHE_BYTES = 192 << 20


class AudioSource:
    """One audio stream of a file, which is decoded each time that it is read."""

    def __init__(self, path: str, stream: int | None = None) -> None:
        self.path, self.stream = path, stream

    @contextmanager
    def open_reader(self) -> Iterator[StreamReader]:
        """Read every channel at the native rate."""
        with open_audio(self.path, stream=self.stream) as decoder:
            yield StreamReader(decoder, decoder.iter_chunks())

    @contextmanager
    def open_waveform(self) -> Iterator[WaveformBuffer]:
        """Read the mono waveform that alignment uses."""
        with (
            open_audio(self.path, stream=self.stream) as decoder,
            WaveformBuffer(convert_to_mono(decoder.iter_chunks(), RATE)) as waveform,
        ):
            yield waveform


class PreloadedSource(AudioSource):
    """A stream that is decoded into memory."""

    def __init__(self, path: str, stream: int | None = None) -> None:
        super().__init__(path, stream)
        with open_audio(path, stream=stream) as self._decoder:
            self._chunks = list(self._decoder.iter_chunks())
        self._mono_blocks = list(convert_to_mono(self._chunks, RATE))
        self.byte_count = sum(samples.nbytes for samples, _ in self._chunks)

    @override
    @contextmanager
    def open_reader(self) -> Iterator[StreamReader]:
        yield StreamReader(self._decoder, iter(self._chunks))

    @override
    @contextmanager
    def open_waveform(self) -> Iterator[WaveformBuffer]:
        with WaveformBuffer(self._mono_blocks) as waveform:
            yield waveform


class SourceCache(local):
    """The short streams that this thread used most recently. A pickled copy is empty."""

    def __init__(self) -> None:
        self._sources: OrderedDict[tuple[str, int | None], PreloadedSource] = OrderedDict()
        self._byte_count = 0

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return SourceCache, ()

    def load_source(self, path: str, stream: int | None, duration_s: float) -> AudioSource:
        """Return the stream, preloaded if `duration_s` is at most `MAX_PRELOADED_S`."""
        if duration_s > MAX_PRELOADED_S:
            return AudioSource(path, stream)
        while self._byte_count > MAX_CACHE_BYTES:
            self._byte_count -= self._sources.popitem(last=False)[1].byte_count
        if (key := (path, stream)) not in self._sources:
            self._sources[key] = PreloadedSource(path, stream)
            self._byte_count += self._sources[key].byte_count
        self._sources.move_to_end(key)
        return self._sources[key]
