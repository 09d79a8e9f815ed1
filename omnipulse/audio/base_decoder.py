"""The interface and the bookkeeping that the decoders of all containers share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property

import xxhash
lazy import ftfy

from omnipulse.audio.input_file import InputFile
from omnipulse.audio.metadata import parse_id3_tags
from omnipulse.audio.samples import SAMPLE_RATES_HZ, Chunk
from omnipulse.errors import AudioError, warn

CHUNK_SAMPLES = 1 << 16
LIVE_CHUNK_SAMPLES = 1 << 11  # Smaller chunks reduce the latency of a live stream.

_observer: ContextVar[Callable[[float], object] | None] = ContextVar("observer", default=None)


@contextmanager
def observe_decoding(callback: Callable[[float], object]) -> Iterator[None]:
    """Pass `callback` a decoder's `duration_s` after each chunk. It can raise to stop decoding."""
    with _observer.set(callback):
        yield


class AudioDecoder(ABC):
    """One pass over one audio stream of a file. Created by `open_audio`.

    Attributes
    ----------
    codec : str
        FFmpeg's name for the codec, such as ``flac`` or ``pcm_s16le``.
    is_lossless : bool
        Whether the codec reproduces its input exactly.
    has_video : bool
        Whether the file has a video stream, other than cover art.
    stream_index, stream_count : int
        The index of this stream among the file's audio streams, and their number.
    duration_s : float
        The duration decoded so far.
    packet_byte_count : int
        The size of the audio packets read so far.
    is_damaged : bool
        Whether audio was found to be missing or corrupt so far. A warning gives the first cause.
    """

    codec: str
    is_lossless: bool
    has_video: bool
    stream_index: int
    stream_count: int

    def __init__(self, file: InputFile) -> None:
        self.name = file.name
        self.duration_s = 0.0
        self.packet_byte_count = 0
        self._file = file
        self._chunk_samples = LIVE_CHUNK_SAMPLES if file.is_live else CHUNK_SAMPLES
        self._packet_hash = xxhash.xxh3_128()
        self.is_damaged = False

    @cached_property
    def tags(self) -> dict[str, str]:
        """The file's tags, by lower-case key."""
        prefix_tags = parse_id3_tags(prefix) if (prefix := self._file.id3_prefix) else {}
        return {
            # PyAV escapes the bytes of a legacy encoding as surrogates.
            key.lower(): ftfy.guess_bytes(value.encode(errors="surrogateescape"))[0]
            for key, value in (*prefix_tags.items(), *self._read_metadata().items())
        }

    def iter_chunks(self) -> Iterator[Chunk]:
        """Decode every channel at the native rate. Silence fills dropouts and a start delay."""
        for samples, rate in self._decode_chunks():
            if rate not in SAMPLE_RATES_HZ:
                raise AudioError(f"{self.name}: a sample rate of {rate} Hz is outside 1 to 768 kHz")
            self.duration_s += samples.shape[1] / rate
            if observer := _observer.get():
                observer(self.duration_s)
            yield samples, rate
        self._file.raise_deferred_error()
        if not self.duration_s:
            hint = "; some formats can be read from a file but not from a pipe" * self._file.is_live
            raise AudioError(f"{self.name}: no audio samples could be decoded{hint}")
        if not self._file.is_live:
            self._check_completeness()
            self._file.raise_deferred_error()

    def compute_audio_hash(self) -> bytes:
        """Hash the audio packets and their format, but no tags. Demuxes to the end of the file.

        Catalogues store this value, so its definition must not change.
        """
        for _ in self.iter_packet_durations():
            pass
        self._file.raise_deferred_error()
        rate, channel_count = self._get_format()
        audio_hash = self._packet_hash.copy()
        audio_hash.update(f"{self.codec} {rate} {channel_count}".encode())
        return audio_hash.digest()

    def close(self) -> None:  # noqa: B027
        """Release the resources of the decoder, but not the file."""

    @abstractmethod
    def iter_packet_durations(self) -> Iterator[float]:
        """Yield the duration in seconds of each remaining packet, without decoding."""

    @abstractmethod
    def _decode_chunks(self) -> Iterator[Chunk]: ...

    @abstractmethod
    def _get_format(self) -> tuple[int, int]:
        """Return the sample rate and the channel count."""

    @abstractmethod
    def _read_metadata(self) -> Mapping[str, str]: ...

    @abstractmethod
    def _check_completeness(self) -> None:
        """Warn if the decoded duration disagrees with the header of a seekable file."""

    def _select_stream_index(self, requested: int | None, default: int) -> int:
        if requested is not None and requested >= self.stream_count:
            raise AudioError(
                f"{self.name}: there is no audio stream {requested}; "
                f"the file has {self.stream_count}, counted from 0"
            )
        return default if requested is None else requested

    def _report_damage(self, cause: str) -> None:
        if not self.is_damaged:
            warn(f"{self.name}: {cause}")
        self.is_damaged = True

    def _report_truncation(self) -> None:
        self._report_damage(
            f"the file is incomplete; using the {self.duration_s:.1f} s that it holds"
        )
