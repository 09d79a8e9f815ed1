"""Recognise a file's container by its content, and open the decoder for it."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import BinaryIO

lazy import av

from omnipulse.audio.base_decoder import AudioDecoder
from omnipulse.audio.input_file import (
    InputFile,
    StrPath,
    get_selected_stream,
    open_input,
)
from omnipulse.audio.input_file import get_clip_name as get_clip_name
from omnipulse.audio.pcm_decoder import PcmDecoder
from omnipulse.audio.pcm_headers import PCM_SIGNATURE, peek_pcm_header
from omnipulse.errors import AudioError, check_integer
lazy from omnipulse.audio.ffmpeg_decoder import FFmpegDecoder
lazy from omnipulse.audio.ogg_decoder import OggDecoder

type DecoderFactory = Callable[[InputFile, int | None], AudioDecoder]

SIGNATURE_BYTES = 1084  # A ProTracker module has its signature at offset 1080.
OGG_SIGNATURE = b"OggS\0"
MAX_OGG_PAGE_BYTES, LIVE_OGG_SEARCH_BYTES = 1 << 16, 1 << 14  # The second limits the latency.
ID3_HEADER = re.compile(rb"ID3[\2-\4].(.)([\0-\x7f]{4})", re.DOTALL)
ID3_HEADER_BYTES, ID3_FOOTER_FLAG = 10, 0x10


def _open_pcm(file: InputFile, stream: int | None) -> AudioDecoder:
    header = peek_pcm_header(file)
    return PcmDecoder(file, header, stream) if header else _open_ffmpeg(file, stream)


def _open_ogg(file: InputFile, stream: int | None) -> AudioDecoder:
    return OggDecoder(file, stream)


def _open_ffmpeg(file: InputFile, stream: int | None) -> AudioDecoder:
    return FFmpegDecoder(file, stream)


def _open_unrecognized(file: InputFile, stream: int | None) -> AudioDecoder:
    """Find the Ogg pages of a radio capture that starts inside a page, or with an HTTP header."""
    header = file.peek(LIVE_OGG_SEARCH_BYTES if file.is_live else MAX_OGG_PAGE_BYTES)
    return (_open_ogg if OGG_SIGNATURE in header else _open_ffmpeg)(file, stream)


def _reject_format(description: str) -> DecoderFactory:
    def raise_unsupported(file: InputFile, stream: int | None) -> AudioDecoder:
        raise AudioError(f"{file.name}: {description} is not supported; render it to WAV or FLAC")

    return raise_unsupported


# The decoder for each signature. FFmpeg also reads whatever matches none: MP3, AAC, FLAC, MPEG-TS
# and many more. It accepts an ID3 tag before those, but not before the containers listed here.
CONTAINERS: tuple[tuple[re.Pattern[bytes], DecoderFactory], ...] = tuple(
    (re.compile(signature, re.DOTALL), factory)
    for signature, factory in (
        (PCM_SIGNATURE.pattern, _open_pcm),  # WAV, W64, AIFF, CAF, AU
        (OGG_SIGNATURE, _open_ogg),
        (rb"wvpk|MAC |MPCK|MP\+|tBaK", _open_ffmpeg),  # WavPack, APE, Musepack, TAK
        (rb"....ftyp|\x1aE\xdf\xa3|0&\xb2u", _open_ffmpeg),  # MP4, Matroska, ASF
        (rb"MThd|RIFF....RMID", _reject_format("a MIDI file")),
        (rb"Extended Module: ", _reject_format("an XM tracker module")),
        (rb"IMPM", _reject_format("an IT tracker module")),
        (rb".{44}SCRM", _reject_format("an S3M tracker module")),
        (rb".{1080}(M[.!]K[.!]|FLT[48]|\dCHN|\d\dCH)", _reject_format("a MOD tracker module")),
    )
)


def _find_container(file: InputFile) -> DecoderFactory | None:
    """Look the signature up in `CONTAINERS`. On a match, hide the ID3v2 tags that precede it."""
    offset = 0
    while tag := ID3_HEADER.match(file.peek(offset + ID3_HEADER_BYTES), offset):
        size = sum(byte << 7 * index for index, byte in enumerate(reversed(tag[2])))
        offset += size + ID3_HEADER_BYTES * (2 if tag[1][0] & ID3_FOOTER_FLAG else 1)
    header = file.peek(offset + SIGNATURE_BYTES)
    file.raise_deferred_error()
    for signature, factory in CONTAINERS:
        if signature.match(header, offset):
            file.id3_prefix = file.read_exactly(offset)
            return factory
    return None


@contextmanager
def open_audio(source: StrPath | BinaryIO, *, stream: int | None = None) -> Iterator[AudioDecoder]:
    """Open a path or a binary file, or raise an `AudioError` that names it and the cause.

    `stream` is an index among the audio streams. By default, it is the one that `select_stream`
    attached to `source`, or else the file's default stream.
    """
    if stream is None:
        stream = get_selected_stream(source)
    else:
        check_integer("stream", stream, 0)
    with open_input(source) as file:
        open_decoder = _find_container(file) or _open_unrecognized
        try:
            with closing(open_decoder(file, stream)) as decoder:
                yield decoder
        except av.FFmpegError as error:
            raise AudioError(f"{file.name}: cannot be decoded: {error.strerror}") from error


def is_audio_file(path: str) -> bool:
    """Test whether a file has an audio signature or an audio stream, or cannot be inspected."""
    try:
        with open_input(path) as file:
            if _find_container(file) in (None, _open_ffmpeg):
                _open_ffmpeg(file, None).close()
    except AudioError as error:
        return isinstance(error.__cause__, PermissionError)
    return True


def measure_duration(source: StrPath | BinaryIO, max_duration_s: float) -> float:
    """Sum the packet durations without decoding, and stop once they exceed `max_duration_s`."""
    duration_s = 0.0
    with open_audio(source) as decoder:
        for packet_duration_s in decoder.iter_packet_durations():
            if (duration_s := duration_s + packet_duration_s) > max_duration_s:
                break
    return duration_s
