"""Write output files atomically, and never over an input or a file of another kind."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal
lazy import zipfile

from omnipulse.errors import InputError, OmniPulseError, check_path

type FileKind = Literal["csv", "embeddings", "fingerprint", "image", "index"]

HEADER_BYTES = 4096
# The formats that Matplotlib writes.
IMAGE_SIGNATURE = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*|RIFF....WEBP|....ftypavif|%PDF|%!PS|%% Creator"
    rb"|(<\?xml[^>]*>\s*)?(<!DOCTYPE )?<?svg",
    re.DOTALL,
)
DATA_SIGNATURE = re.compile(  # common audio files, catalogues and archives
    rb"RIFF|RF64|FORM|fLaC|OggS|ID3[\2-\4]|....ftyp|\x1aE\xdf\xa3|SQLite|PK\x03\x04", re.DOTALL
)
CSV_HEADER = re.compile(rb'(""|"?track"?),')  # how the CSV files of OmniPulse start


def _read_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def _is_csv(path: Path) -> bool:
    header = _read_header(path)
    return b"\0" not in header and bool(path.suffix.lower() == ".csv" or CSV_HEADER.match(header))


def _is_index(path: Path) -> bool:
    """A corrupt cache must be replaceable, so only the signature of another format excludes it."""
    header = _read_header(path)
    is_foreign = DATA_SIGNATURE.match(header) or IMAGE_SIGNATURE.match(header)
    return path.suffix == ".faiss" and not is_foreign


def _has_arrays(path: Path, *names: str) -> bool:
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return {f"{name}.npy" for name in names} <= set(archive.namelist())
    return False


# For each kind, its description and a predicate on an existing file.
FILE_KINDS: frozendict[str, tuple[str, Callable[[Path], bool]]] = frozendict(
    csv=("a CSV file", _is_csv),
    embeddings=("an embeddings file", lambda path: _has_arrays(path, "tracks", "embeddings")),
    fingerprint=("a fingerprint", lambda path: _has_arrays(path, "format", "track", "settings")),
    image=("an image", lambda path: bool(IMAGE_SIGNATURE.match(_read_header(path)))),
    index=("an index cache", _is_index),
)


def check_output_path(
    path: str | os.PathLike[str], kind: FileKind, inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Raise `InputError` if `path` is a non-empty file of another `kind`, or one of `inputs`."""
    path = check_path("the output", path)
    description, is_same_kind = FILE_KINDS[kind]
    with _convert_os_errors(path):
        if not os.path.isfile(path) or not os.path.getsize(path):
            return
        if not is_same_kind(Path(path).resolve()):
            raise InputError(f"{path}: not overwritten, because it exists and is not {description}")
        if any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
            raise InputError(f"{path}: not overwritten, because it is also an input")


@contextmanager
def write_atomically(path: str | os.PathLike[str], kind: FileKind) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` if no exception is raised.

    An existing file is replaced only if it is of the same `kind`: see `check_output_path`.
    """
    path = check_path("the output", path)
    check_output_path(path, kind)
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".omnipulse-{os.urandom(6).hex()}{target.suffix}"
    try:
        with _convert_os_errors(path):
            if os.path.exists(path) and not os.path.isfile(path):
                open(path, "ab").close()  # Raises for a directory.
                yield Path(path)  # A pipe or a device is written directly.
            else:
                temporary.touch(target.stat().st_mode & 0o777 | 0o200 if target.exists() else 0o666)
                yield temporary
                check_output_path(path, kind)  # The file may have appeared since.
                temporary.replace(target)
    finally:
        with suppress(OSError):
            temporary.unlink()


@contextmanager
def _convert_os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OmniPulseError(f"{path}: cannot be written: {error.strerror}") from error
