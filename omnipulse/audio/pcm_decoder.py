"""Read PCM from WAV, W64, AIFF, CAF and AU files and pipes.

The samples need no decoding, and opening a short file with FFmpeg costs ten times as much as
reading it. FFmpeg also misreads big-endian WAV samples, and trusts a stale data size.
"""

import io
import math
from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np
lazy import soundfile

from omnipulse.audio.base_decoder import AudioDecoder
from omnipulse.audio.input_file import InputFile
from omnipulse.audio.metadata import read_metadata
from omnipulse.audio.pcm_headers import (
    PcmHeader,
    SampleFormat,
    has_undeclared_audio,
    peek_pcm_header,
)
from omnipulse.audio.samples import Chunk, convert_to_float

G711_SUBTYPES = frozendict(alaw="ALAW", mulaw="ULAW")


class PcmDecoder(AudioDecoder):
    """Reads past a stale data size, and through concatenated files."""

    def __init__(self, file: InputFile, header: PcmHeader, stream: int | None) -> None:
        super().__init__(file)
        self._header = header
        self._is_truncated = False
        self._packets = self._iter_packets()
        self.codec = header.sample_format.codec
        self.is_lossless = header.sample_format.kind not in G711_SUBTYPES
        self.has_video = False
        self.stream_count = 1
        self.stream_index = self._select_stream_index(stream, 0)

    def iter_packet_durations(self) -> Iterator[float]:
        for packet in self._packets:
            sample_format = self._header.sample_format
            yield len(packet) / sample_format.frame_size / sample_format.rate

    def _decode_chunks(self) -> Iterator[Chunk]:
        for packet in self._packets:
            if len(packet) >= (sample_format := self._header.sample_format).frame_size:
                yield _unpack_samples(packet, sample_format), sample_format.rate

    def _iter_packets(self) -> Iterator[bytes]:
        """Yield the data of each concatenated file. Only the last packet has a partial frame."""
        header: PcmHeader | None = self._header
        while header:
            self._header = header
            self._file.read_exactly(header.data_offset)
            for packet in self._read_data(header):
                self.packet_byte_count += len(packet)
                self._packet_hash.update(packet)
                yield packet
            while not (header := peek_pcm_header(self._file)) and self._skip_chunk():
                pass

    def _read_data(self, header: PcmHeader) -> Iterator[bytes]:
        frame_size = header.sample_format.frame_size
        packet_size = self._chunk_samples * min(frame_size, 64)  # bounds the memory
        packet_size += -packet_size % frame_size
        remaining_size = header.data_size or math.inf
        while packet := self._file.read_exactly(int(min(packet_size, remaining_size))):
            remaining_size -= len(packet)
            if not remaining_size and has_undeclared_audio(self._file, header.layout):
                remaining_size = math.inf
                packet += self._file.read_exactly(-len(packet) % frame_size)
            yield packet
        self._is_truncated = 0 < remaining_size < math.inf

    def _skip_chunk(self) -> bool:
        """Skip one metadata chunk and its pad byte. Return False if there is none."""
        layout = self._header.layout
        if self._file.peek(1) == b"\0":
            self._file.read(1)
        size = layout.read_metadata_size(self._file.peek(layout.header_size))
        return size is not None and bool(self._file.read_exactly(layout.header_size + size))

    def _get_format(self) -> tuple[int, int]:
        return self._header.sample_format.rate, self._header.sample_format.channel_count

    def _read_metadata(self) -> Mapping[str, str]:
        """Let FFmpeg parse the metadata chunks, and then restore the file offset."""
        file, metadata = self._file, {}
        if not file.is_live:
            offset = file.tell()
            file.seek(0)
            metadata = read_metadata(file, self._header.format_name)
            file.seek(offset)
            file.raise_deferred_error()
        return metadata

    def _check_completeness(self) -> None:
        if self._is_truncated:
            self._report_truncation()


def _unpack_samples(packet: bytes, sample_format: SampleFormat) -> np.ndarray:
    """Convert the whole frames of `packet` to float32 of shape (n_channels, n_samples)."""
    kind, bits, byte_order, channel_count, _ = sample_format
    count = len(packet) // sample_format.frame_size * channel_count
    is_big_endian = byte_order == "big"
    dtype = (">" if is_big_endian else "<") + kind
    samples: np.ndarray
    if kind in G711_SUBTYPES:
        samples = _load_g711_table(kind)[np.frombuffer(packet, np.uint8, count)]
    elif bits == 24:
        # Read overlapping 32-bit words, and clear the low byte, which is the adjacent sample's.
        padded = packet + b"\0" if is_big_endian else b"\0" + packet
        samples = np.ndarray(count, f"{dtype}4", padded, strides=(3,)) & -256
    else:
        samples = np.frombuffer(packet, f"{dtype}{bits // 8}", count)
    return convert_to_float(samples).reshape(-1, channel_count).T


@cache
def _load_g711_table(law: str) -> np.ndarray:
    """Return the int16 sample for each of the 256 codes."""
    codes = io.BytesIO(bytes(range(256)))
    options = {"format": "RAW", "subtype": G711_SUBTYPES[law], "channels": 1, "samplerate": 8000}
    return soundfile.read(codes, dtype="int16", **options)[0]
