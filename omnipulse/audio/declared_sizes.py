"""Detect truncation and concatenation from the sizes that a file declares."""

import os
import re

import av

from omnipulse.audio.input_file import InputFile

HEADER_BYTES = 1 << 16
TS_SYNC_BYTE, TS_PACKET_BYTES = 0x47, 188
TS_PACKET_STRIDES = ((188, 0), (192, 0), (204, 16))  # with the size of each packet's trailer
MATROSKA_SEGMENT = re.compile(rb"\x18S\x80g(.{8})", re.DOTALL)
# The GUID of the File Properties Object, its size and a file ID precede the size of the file.
ASF_FILE_SIZE = re.compile(
    re.escape(bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")) + rb".{24}(.{8})", re.DOTALL
)
AVI_UNKNOWN_SIZE = 0xFFFFFFFF
MATROSKA_SIGNATURE = b"\x1aE\xdf\xa3"
APPENDED_SIGNATURES = frozendict(
    {
        "mov,mp4,m4a,3gp,3g2,mj2": re.compile(rb"\0\0\0[\x10-\x40]ftyp"),
        "wv": re.compile(rb"wvpk...\0[\x02-\x10]\x04", re.DOTALL),
    }
)
MAX_TRAILER_BYTES = 1 << 22  # of the index and the tags that follow the last packet


def is_truncated(file: InputFile, format_name: str, last_packet: av.Packet) -> bool:
    """Test a seekable file in FFmpeg's format `format_name`. This moves the file offset."""
    size = file.seek(0, os.SEEK_END)
    match format_name:
        case "caf" | "voc" | "w64":  # Their demuxers flag a short read.
            return last_packet.is_corrupt
        case "aac":
            return last_packet.size < _read_adts_frame_size(bytes(last_packet))
        case "mpegts":
            return not _has_complete_last_packet(file, size)
        case "asf":
            return size < _read_asf_size(_read_header(file))
        case "avi":
            return size - 8 < int.from_bytes(_read_header(file)[4:8], "little") < AVI_UNKNOWN_SIZE
        case "matroska,webm":
            return size < _read_matroska_size(_read_header(file))
    return False


def has_appended_file(file: InputFile, format_name: str, last_packet: av.Packet) -> bool:
    """Test for concatenation, in the formats where FFmpeg ignores the header of a second file."""
    if format_name == "matroska,webm" and (size := _read_matroska_size(_read_header(file))):
        return file.seek(size) > 0 and file.peek(4) == MATROSKA_SIGNATURE
    if signature := APPENDED_SIGNATURES.get(format_name):
        file.seek((last_packet.pos or 0) + last_packet.size)
        return bool(signature.search(file.peek(MAX_TRAILER_BYTES)))
    return False


def _read_header(file: InputFile) -> bytes:
    file.seek(0)
    return file.peek(HEADER_BYTES)


def _read_adts_frame_size(frame: bytes) -> int:
    return int.from_bytes(frame[3:6]) >> 5 & 0x1FFF if frame.startswith(b"\xff") else 0


def _has_complete_last_packet(file: InputFile, size: int) -> bool:
    """Test for the sync bytes of two transport packets at the end of the file."""
    file.seek(max(0, size - 3 * TS_PACKET_BYTES))
    tail = file.peek(3 * TS_PACKET_BYTES).rjust(3 * TS_PACKET_BYTES)
    return any(
        tail[-TS_PACKET_BYTES - trailer]
        == tail[-TS_PACKET_BYTES - trailer - stride]
        == TS_SYNC_BYTE
        for stride, trailer in TS_PACKET_STRIDES
    )


def _read_asf_size(header: bytes) -> int:
    match = ASF_FILE_SIZE.search(header)
    return int.from_bytes(match[1], "little") if match else 0


def _read_matroska_size(header: bytes) -> int:
    """Return the offset at which the segment ends, or 0 if its size is unknown (RFC 8794)."""
    if not (match := MATROSKA_SEGMENT.search(header)) or not match[1][0]:
        return 0
    width = 9 - match[1][0].bit_length()
    unknown_size = (1 << 7 * width) - 1
    size = int.from_bytes(match[1][:width]) & unknown_size
    return 0 if size == unknown_size else match.start(1) + width + size
