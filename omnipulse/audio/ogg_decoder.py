"""Decode Ogg files and streams link by link (RFC 3533).

A chained stream, such as internet radio, starts a new link with new codec headers for each song.
FFmpeg keeps the headers of the first link, so each link is opened as a container of its own.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise

import av

from omnipulse.audio.ffmpeg_decoder import FFmpegDecoder
from omnipulse.audio.input_file import InputFile
from omnipulse.audio.samples import Chunk
from omnipulse.errors import AudioError

CAPTURE_PATTERN = b"OggS\0"
FIRST_PAGE_PATTERN = CAPTURE_PATTERN + b"\2"  # with the "beginning of stream" flag
PAGE_HEADER_BYTES = 27  # The last one counts the segment sizes that follow.
SERIAL_NUMBER = slice(14, 18)
READ_BYTES = 1 << 16
CODEC_HEADER = re.compile(rb"[\1\3\5]vorbis|OpusHead|OpusTags")


class OggDecoder(FFmpegDecoder):
    """Decodes the links in sequence. The codec and the tags are those of the first link."""

    def __init__(self, file: InputFile, stream: int | None) -> None:
        self._is_truncated = False
        self._links = _split_links(self._iter_pages(file))
        super().__init__(file, stream)

    def iter_packet_durations(self) -> Iterator[float]:
        for _ in self._open_links():
            yield from super().iter_packet_durations()

    def _decode_chunks(self) -> Iterator[Chunk]:
        for _ in self._open_links():
            yield from super()._decode_chunks()

    def _decode_packets(self) -> Iterator[tuple[float, av.AudioFrame]]:
        """In a video, date the first page from the second: FFmpeg starts delayed audio at 0."""
        results = super()._decode_packets()
        if self.has_video:
            first_results, page_offsets = [], set()
            for result in results:
                first_results.append(result)
                page_offsets.add(self._last_packet and self._last_packet.pos)
                if len(page_offsets) > 1:
                    break
            for (_, later), (_, earlier) in pairwise(reversed(first_results)):
                earlier.pts = None if later.pts is None else later.pts - earlier.samples
            yield from first_results
        yield from results

    def _get_first_input(self) -> _LinkFile:
        link = next(self._links, _LinkFile(iter(()), has_headers=False))
        if not link.has_headers and (next_link := next(self._links, None)):
            self._report_damage("the start has no codec headers, and was skipped")
            return next_link
        return link

    def _open_links(self) -> Iterator[None]:
        """Yield once for the open link, and once after opening each later one."""
        yield
        for link in self._links:
            try:
                self._open_container(link)
            except AudioError:
                self._file.raise_deferred_error()
                self._report_damage("a damaged link of the chain was skipped")
            else:
                yield

    def _check_completeness(self) -> None:
        if self._is_truncated:
            self._report_truncation()

    def _iter_pages(self, file: InputFile) -> Iterator[bytes]:
        """Yield each complete page, skipping corrupt bytes. FFmpeg verifies the checksums."""
        buffer = bytearray()
        while data := file.read(READ_BYTES):
            buffer += data
            while (start := buffer.find(CAPTURE_PATTERN)) >= 0:
                del buffer[:start]
                if len(buffer) < PAGE_HEADER_BYTES:
                    break
                body_start = _find_body_start(buffer)
                end = body_start + sum(buffer[PAGE_HEADER_BYTES:body_start])
                # After a reconnection, a link starts inside the last page of the previous one.
                if (link_start := buffer.find(FIRST_PAGE_PATTERN, 1, end)) > 0:
                    del buffer[:link_start]
                elif len(buffer) >= end:
                    yield bytes(buffer[:end])
                    del buffer[:end]
                else:
                    break
            else:
                del buffer[: -len(CAPTURE_PATTERN)]
        # Many intact files lack the "end of stream" flag, so only a partial page shows truncation.
        self._is_truncated = buffer.startswith(CAPTURE_PATTERN)


def _find_body_start(page: bytes | bytearray) -> int:
    return PAGE_HEADER_BYTES + page[PAGE_HEADER_BYTES - 1]


def _split_links(pages: Iterable[bytes]) -> Iterator[_LinkFile]:
    """Group the pages by link. A link opens with the first page of each of its streams."""
    link_index, was_first_page = 0, False

    def get_link_index(page: bytes) -> int:
        nonlocal link_index, was_first_page
        is_first_page = page.startswith(FIRST_PAGE_PATTERN)
        link_index += is_first_page and not was_first_page
        was_first_page = is_first_page
        return link_index

    for index, link_pages in groupby(pages, get_link_index):
        yield _LinkFile(_drop_repeated_headers(link_pages), has_headers=index > 0)


def _drop_repeated_headers(pages: Iterable[bytes]) -> Iterator[bytes]:
    """Drop the pages that repeat a stream's codec headers, which FFmpeg rejects."""
    seen_headers = set()
    for page in pages:
        if header := CODEC_HEADER.match(page, _find_body_start(page)):
            if (key := (page[SERIAL_NUMBER], header[0])) in seen_headers:
                continue
            seen_headers.add(key)
        yield page


class _LinkFile:
    """The pages of one link, as a non-seekable file."""

    def __init__(self, pages: Iterator[bytes], *, has_headers: bool) -> None:
        self.has_headers = has_headers
        self._pages = pages
        self._unread = b""

    def read(self, size: int) -> bytes:
        data = self._unread or next(self._pages, b"")
        self._unread = data[size:]
        return data[:size]
