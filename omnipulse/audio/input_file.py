"""The bytes of one input, with lookahead, for a path, a binary file or a pipe."""

import io
import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, BinaryIO

from omnipulse.errors import AudioError, InputError, check_integer, check_path

StrPath = str | os.PathLike[str]


class InputFile:
    """A binary file whose I/O methods never raise. `raise_deferred_error` raises afterwards.

    FFmpeg calls these methods, and PyAV does not propagate their exceptions safely. It discards a
    `KeyboardInterrupt`, and raises others from its next call, which may be on another file.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name  # FFmpeg takes the extension as a hint.
        self.is_live = not (hasattr(file, "seekable") and file.seekable())
        self.id3_prefix = b""  # leading bytes that `seek` and `tell` hide
        self._file = file
        # On a live stream, return the available bytes instead of blocking for a full buffer.
        self._read = file.read1 if isinstance(file, io.BufferedReader) else file.read
        self._lookahead = b""
        self._error: BaseException | None = None

    def peek(self, size: int) -> bytes:
        """Return the next `size` bytes, or fewer at EOF, without consuming them."""
        parts, available = [self._lookahead], len(self._lookahead)
        while available < size and (data := self._read_file(size - available)):
            parts.append(data)
            available += len(data)
        self._lookahead = b"".join(parts)
        return self._lookahead[:size]

    def read(self, size: int) -> bytes:
        """Read up to `size` bytes. After an error, return EOF."""
        data, self._lookahead = self._lookahead[:size], self._lookahead[size:]
        return data or self._read_file(size)

    def read_exactly(self, size: int) -> bytes:
        """Read `size` bytes, or fewer at EOF."""
        self.peek(size)
        return self.read(size)

    def seekable(self) -> bool:
        """Return False for a pipe, and for an object that has only a `read` method."""
        return not self.is_live

    def tell(self) -> int:
        """Return the offset in bytes."""
        return self._file.tell() - len(self._lookahead) - len(self.id3_prefix)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Seek, or return -1: a corrupt header can request an invalid offset."""
        adjustment = {os.SEEK_SET: len(self.id3_prefix), os.SEEK_CUR: -len(self._lookahead)}
        try:
            self._file.seek(offset + adjustment.get(whence, 0), whence)
            self._lookahead = b""
            return self.tell()
        except OSError, ValueError, OverflowError:
            return -1
        except BaseException as error:
            self._error = error
            return -1

    def raise_deferred_error(self) -> None:
        """Raise the exception of an earlier `read` or `seek`, if any."""
        if isinstance(self._error, OSError):
            raise AudioError(f"{self.name}: {self._error.strerror or self._error}") from self._error
        if self._error:
            raise self._error

    def _read_file(self, size: int) -> bytes:
        try:
            return b"" if self._error else bytes(self._read(size))
        except BaseException as error:
            self._error = error
            return b""


@contextmanager
def open_input(source: StrPath | BinaryIO) -> Iterator[InputFile]:
    """Open a path or wrap a binary file, or raise an `AudioError` that names it and the cause."""
    name = get_clip_name(source)
    source = source.file if isinstance(source, _StreamFile) else source
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            try:
                source = stack.enter_context(open(check_path("the clip", source), "rb", 0))
            except OSError as error:
                raise AudioError(f"{name}: {error.strerror}") from error
            if stat.S_ISREG((status := os.fstat(source.fileno())).st_mode) and not status.st_size:
                raise AudioError(f"{name}: the file is empty")
        if isinstance(source, io.TextIOBase) or getattr(source, "closed", False):
            raise AudioError(f"{name}: expected a file that is open in binary mode")
        yield InputFile(source, name)


def get_clip_name(source: object) -> str:
    """Return the name of a clip for results and messages."""
    if isinstance(source, str | os.PathLike):
        return str(os.fspath(source))
    if not hasattr(source, "read"):
        return "<array>"
    return name if isinstance(name := getattr(source, "name", None), str) else "<stream>"


class _StreamPath(str):
    """A path with the index of the audio stream to decode."""

    audio_stream_index: int


class _StreamFile:
    """A proxy for a binary file, with the index of the audio stream to decode."""

    def __init__(self, file: BinaryIO, index: int) -> None:
        self.file, self.audio_stream_index = file, index

    def __getattr__(self, name: str) -> Any:
        return getattr(self.file, name)


def select_stream(source: StrPath | BinaryIO, index: int | None) -> Any:
    """Select one audio stream of a file that has several, such as a film's commentary.

    Parameters
    ----------
    source : path or binary file
        For a directory, the selection applies to every file in it.
    index : int or None
        Counted from 0 over the audio streams. None selects the file's default stream.

    Returns
    -------
    path or binary file
        Pass it in place of `source`, as in ``catalogue.identify(select_stream("film.mkv", 1))``.
    """
    if index is None:
        return source
    check_integer("stream", index, 0)
    if isinstance(source, str | os.PathLike):
        path = _StreamPath(check_path("source", source))
        path.audio_stream_index = index
        return path
    if not hasattr(source, "read"):
        raise InputError(f"expected a path or a binary file, got {type(source).__name__}")
    return _StreamFile(source.file if isinstance(source, _StreamFile) else source, index)


def get_selected_stream(source: object) -> int | None:
    """Return the index that `select_stream` attached to `source`, if any."""
    return getattr(source, "audio_stream_index", None)
