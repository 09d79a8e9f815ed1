"""Parse the headers of the containers that store PCM samples: WAV, W64, AIFF, CAF and AU."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from omnipulse.audio.input_file import InputFile

type ByteOrder = Literal["little", "big"]

TAG_SIGNATURES = (b"ID3", b"TAG", b"APETAGEX")
# A four-character code, or the start of the GUID of W64's marker or summary chunk.
CHUNK_ID = re.compile(rb"\w[\w ]{3}|\(c\) |Vb\xf7\xab|\xbc\x94_\x92")
MAX_METADATA_BYTES = 1 << 25
MIN_UNDECLARED_BYTES = 4096  # Fewer bytes after the declared data are padding.
# Programs that write to a pipe declare a data size of 0, or one of about 2 or 4 GiB.
PLACEHOLDER_SIZES = (range(0x7F000000, 0x80000001), range(0xFFFF0000, 1 << 32))
MAX_DATA_BYTES = 1 << 62  # A larger 64-bit size is a placeholder too.
# Sync words of DTS and of IEC 61937 (AC-3), which surround CDs store as 16-bit PCM.
BITSTREAM_SYNC_WORDS = (b"\xff\x1f\x00\xe8", b"\xfe\x7f\x01\x80", b"\x72\xf8\x1f\x4e")

# The NumPy kind or the G.711 law of a sample, and the numbers of bits that it can have.
SAMPLE_BITS = frozendict(u=(8,), i=(8, 16, 24, 32, 64), f=(32, 64), alaw=(8,), mulaw=(8,))
WAV_SAMPLE_KINDS = frozendict({1: "i", 3: "f", 6: "alaw", 7: "mulaw"})  # by format tag
WAV_EXTENSIBLE_TAG = 0xFFFE
AIFF_SAMPLE_KINDS = frozendict(
    {b"": "i", b"NONE": "i", b"twos": "i", b"sowt": "i", b"fl32": "f", b"fl64": "f"}
)
AIFF_EXPONENT_BIAS = 16383 + 63  # of an 80-bit float whose significand is read as an integer
CAF_FLOAT_FLAG, CAF_LITTLE_ENDIAN_FLAG = 1, 2
AU_ENCODINGS = frozendict(
    {1: ("mulaw", 8), 6: ("f", 32), 7: ("f", 64), 27: ("alaw", 8)}
    | {2 + index: ("i", bits) for index, bits in enumerate((8, 16, 24, 32))}
)
AU_HEADER = struct.Struct(">4x5I")


class SampleFormat(NamedTuple):
    """The encoding of interleaved samples. `kind` is a key of `SAMPLE_BITS`, or empty."""

    kind: str
    bits: int
    byte_order: ByteOrder
    channel_count: int
    rate: int

    @property
    def frame_size(self) -> int:
        """The size in bytes of one sample of every channel."""
        return self.bits // 8 * self.channel_count

    @property
    def codec(self) -> str:
        """FFmpeg's name for the encoding."""
        if self.kind in ("alaw", "mulaw"):
            return f"pcm_{self.kind}"
        suffix = f"{self.byte_order[0]}e" if self.bits > 8 else ""
        return f"pcm_{'s' if self.kind == 'i' else self.kind}{self.bits}{suffix}"


@dataclass(frozen=True)
class ChunkLayout:
    """How a container frames its chunks. Sizes are in bytes."""

    byte_order: ByteOrder
    first_chunk_offset: int = 12
    id_size: int = 4
    header_size: int = 8
    alignment: int = 2
    is_header_counted: bool = False

    def read_size(self, header: bytes) -> int:
        """Return the size that a chunk header declares for its content."""
        size = int.from_bytes(header[self.id_size : self.header_size], self.byte_order)
        return size - self.header_size * self.is_header_counted

    def read_metadata_size(self, header: bytes) -> int | None:
        """Return `read_size`, or None if `header` cannot start a metadata chunk."""
        size = self.read_size(header)
        is_chunk = len(header) >= self.header_size and CHUNK_ID.match(header)
        return size if is_chunk and 0 <= size < MAX_METADATA_BYTES else None


RIFF_LAYOUT, IFF_LAYOUT = ChunkLayout("little"), ChunkLayout("big")
CAF_LAYOUT = ChunkLayout("big", first_chunk_offset=8, header_size=12, alignment=1)
W64_LAYOUT = ChunkLayout("little", 40, 16, 24, alignment=8, is_header_counted=True)


@dataclass(frozen=True)
class PcmHeader:
    """A file's sample format, and the position of its data. `data_size` is None if undeclared."""

    format_name: str  # FFmpeg's
    layout: ChunkLayout
    sample_format: SampleFormat
    data_offset: int
    data_size: int | None


class _Header(NamedTuple):
    sample_format: SampleFormat
    data_offset: int
    data_size: int


def _peek_chunks(
    file: InputFile, layout: ChunkLayout, data_id: bytes
) -> tuple[dict[bytes, bytes], int, int]:
    """Return the chunks before the data chunk, and the offset and size of that chunk's content."""
    chunks: dict[bytes, bytes] = {}
    offset = layout.first_chunk_offset
    while not (header := file.peek(offset + layout.header_size)[offset:]).startswith(data_id):
        size, offset = layout.read_metadata_size(header), offset + layout.header_size
        if size is None or offset + size > MAX_METADATA_BYTES:
            return {}, 0, 0
        chunks[header[:4]] = file.peek(offset + size)[offset:]
        offset += size + -size % layout.alignment
    return chunks, offset + layout.header_size, layout.read_size(header)


def _peek_wav(file: InputFile, layout: ChunkLayout) -> _Header | None:
    chunks, offset, size = _peek_chunks(file, layout, b"data")
    # The other sizes are nonstandard extensions, which change the meaning of the samples.
    if len(format_chunk := chunks.get(b"fmt ", b"")) not in (16, 18, 40):
        return None
    fields = (">" if layout.byte_order == "big" else "<") + "HHIIHH"
    tag, channel_count, rate, _, frame_size, bits = struct.unpack_from(fields, format_chunk)
    if tag == WAV_EXTENSIBLE_TAG:
        tag = int.from_bytes(format_chunk[24:26], layout.byte_order)
    if b"ds64" in chunks:
        size = int.from_bytes(chunks[b"ds64"][8:16], layout.byte_order)
    kind = "u" if (tag, bits) == (1, 8) else WAV_SAMPLE_KINDS.get(tag, "")
    sample_format = SampleFormat(kind, bits, layout.byte_order, channel_count, rate)
    return _Header(sample_format, offset, size) if frame_size == sample_format.frame_size else None


def _peek_aiff(file: InputFile, layout: ChunkLayout) -> _Header | None:
    chunks, offset, size = _peek_chunks(file, layout, b"SSND")
    if len(common := chunks.get(b"COMM", b"")) < 18:
        return None
    channel_count, _, bits, exponent, significand = struct.unpack_from(">HIHHQ", common)
    rate = round(significand * 2.0 ** min(0, exponent - AIFF_EXPONENT_BIAS))
    compression = common[18:22] if file.peek(12).endswith(b"AIFC") else b""
    byte_order: ByteOrder = "little" if compression == b"sowt" else "big"
    kind = AIFF_SAMPLE_KINDS.get(compression, "")
    skipped_size = 8 + int.from_bytes(file.peek(offset + 4)[offset:])
    sample_format = SampleFormat(kind, bits, byte_order, channel_count, rate)
    return _Header(sample_format, offset + skipped_size, size - skipped_size)


def _peek_caf(file: InputFile, layout: ChunkLayout) -> _Header | None:
    chunks, offset, size = _peek_chunks(file, layout, b"data")
    if len(description := chunks.get(b"desc", b"")) != 32:
        return None
    rate, codec, flags, frame_size, _, channel_count, bits = struct.unpack(">d4s5I", description)
    kinds = {b"lpcm": "f" if flags & CAF_FLOAT_FLAG else "i", b"alaw": "alaw", b"ulaw": "mulaw"}
    byte_order: ByteOrder = "little" if flags & CAF_LITTLE_ENDIAN_FLAG else "big"
    rate = int(rate) if 0 < rate < 1 << 32 else 0
    sample_format = SampleFormat(kinds.get(codec, ""), bits, byte_order, channel_count, rate)
    header = _Header(sample_format, offset + 4, size - 4)  # An edit count precedes the samples.
    return header if frame_size == sample_format.frame_size else None


def _peek_au(file: InputFile, layout: ChunkLayout) -> _Header | None:
    if len(data := file.peek(AU_HEADER.size)) < AU_HEADER.size:
        return None
    offset, size, encoding, rate, channel_count = AU_HEADER.unpack(data)
    kind, bits = AU_ENCODINGS.get(encoding, ("", 0))
    sample_format = SampleFormat(kind, bits, layout.byte_order, channel_count, rate)
    return _Header(sample_format, max(offset, AU_HEADER.size), size)


class Container(NamedTuple):
    """A container that can store PCM."""

    signature: bytes  # a regular expression
    format_name: str  # FFmpeg's
    layout: ChunkLayout
    peek_header: Callable[[InputFile, ChunkLayout], _Header | None]


PCM_CONTAINERS = (
    Container(rb"(?:RIFF|RF64|BW64)....WAVE", "wav", RIFF_LAYOUT, _peek_wav),
    Container(rb"RIFX....WAVE", "wav", IFF_LAYOUT, _peek_wav),
    Container(rb"riff.{20}wave", "w64", W64_LAYOUT, _peek_wav),
    Container(rb"FORM....AIF[FC]", "aiff", IFF_LAYOUT, _peek_aiff),
    Container(rb"caff\x00\x01", "caf", CAF_LAYOUT, _peek_caf),
    Container(rb"\.snd", "au", IFF_LAYOUT, _peek_au),
)
# Group i + 1 matches the signature of container i.
PCM_SIGNATURE = re.compile(
    b"|".join(b"(%b)" % each.signature for each in PCM_CONTAINERS), re.DOTALL
)
PCM_SIGNATURE_BYTES = 28


def peek_pcm_header(file: InputFile) -> PcmHeader | None:
    """Parse the header at the current offset. Return None unless the samples are PCM."""
    if not (match := PCM_SIGNATURE.match(file.peek(PCM_SIGNATURE_BYTES))):
        return None
    _, format_name, layout, peek_header = PCM_CONTAINERS[(match.lastindex or 0) - 1]
    if not (header := peek_header(file, layout)):
        return None
    sample_format, offset, size = header
    is_pcm = sample_format.bits in SAMPLE_BITS.get(sample_format.kind, ())
    is_valid = sample_format.rate and 0 < sample_format.channel_count < 1 << 16
    if not (is_pcm and is_valid) or offset > MAX_METADATA_BYTES:
        return None
    if format_name == "wav" and sample_format.bits == 16:
        first_bytes = file.peek(offset + MIN_UNDECLARED_BYTES)[offset:]
        if any(word in first_bytes for word in BITSTREAM_SYNC_WORDS):
            return None
    is_declared = 0 < size < MAX_DATA_BYTES and all(size not in each for each in PLACEHOLDER_SIZES)
    return PcmHeader(format_name, layout, sample_format, offset, size if is_declared else None)


def has_undeclared_audio(file: InputFile, layout: ChunkLayout) -> bool:
    """Test whether the bytes after a data chunk are more samples, rather than metadata or EOF."""
    data = file.peek(MIN_UNDECLARED_BYTES)
    if len(data) < MIN_UNDECLARED_BYTES or PCM_SIGNATURE.match(data):
        return False
    return not any(
        data.startswith(TAG_SIGNATURES, offset)
        or layout.read_metadata_size(data[offset : offset + layout.header_size]) is not None
        for offset in range(max(2, layout.alignment))  # A chunk may or may not have its padding.
    )
