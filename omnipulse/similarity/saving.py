"""Fingerprint many files into a directory."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

import xxhash

from omnipulse import parallel
from omnipulse.audio.discovery import StrPath, find_audio
from omnipulse.errors import AudioError, OmniPulseError, check_path
from omnipulse.parallel import Batch
from omnipulse.settings import Settings
from omnipulse.similarity.fingerprints import Fingerprint, fingerprint

MAX_STEM_BYTES = 230  # With a hash and the extension, a file name stays within 255 bytes.


def save_fingerprints(
    paths: StrPath | Iterable[StrPath],
    output_directory: StrPath,
    *,
    settings: Settings | None = None,
    **options: Unpack[Batch],
) -> Iterator[tuple[Fingerprint, Path]]:
    """Write ``NAME.npz`` in `output_directory` for each audio file.

    If another file has that name already, a hash of the audio's path is added to it.

    Returns
    -------
    iterator of (Fingerprint, Path)
        All files are written before the call returns. The iterator reads them back one by one.
    """
    results = iter_saved_fingerprints(paths, output_directory, settings=settings, **options)
    saved = [(result.track, path) for result, path in results]
    return ((replace(Fingerprint.load(path), track=track), path) for track, path in saved)


def iter_saved_fingerprints(
    paths: StrPath | Iterable[StrPath],
    output_directory: StrPath,
    *,
    settings: Settings | None,
    **options: Unpack[Batch],
) -> Iterator[tuple[Fingerprint, Path]]:
    """Run `save_fingerprints` lazily, and yield each fingerprint once it is written."""
    output_directory = check_path("the output directory", output_directory)
    try:
        os.makedirs(output_directory, exist_ok=True)
    except OSError as error:
        raise OmniPulseError(f"{output_directory}: cannot be written: {error.strerror}") from error
    compute_fingerprint = partial(fingerprint, settings=settings)
    for _, result in parallel.map_parallel(compute_fingerprint, find_audio(paths), **options):
        output_path = _choose_output_path(os.path.abspath(result.track), Path(output_directory))
        result.save(output_path)
        yield result, output_path


def _choose_output_path(track: str, output_directory: Path) -> Path:
    stem = os.fsdecode(os.fsencode(os.path.basename(track))[:MAX_STEM_BYTES]).lstrip(".")
    default_path = output_directory / f"{stem}.npz"
    with suppress(AudioError):
        if not default_path.exists() or Fingerprint.load(default_path).track == track:
            return default_path
    return output_directory / f"{stem}.{xxhash.xxh3_64_hexdigest(os.fsencode(track))}.npz"
