"""The inputs of the similarity functions: paths, directories, arrays and fingerprints."""

import io
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Unpack, cast

import numpy as np

from omnipulse import parallel
from omnipulse.atomic_write import FILE_KINDS
from omnipulse.audio.discovery import StrPath, find_audio
from omnipulse.audio.input_file import get_selected_stream
from omnipulse.audio.loading import Clip
from omnipulse.errors import AudioError, InputError
from omnipulse.parallel import Batch
from omnipulse.settings import Settings
from omnipulse.similarity.fingerprints import (
    Fingerprint,
    is_fingerprint_file,
    load_or_compute_fingerprint,
)

type Sound = Clip | Fingerprint
type Sounds = StrPath | Fingerprint | Iterable[Sound]


def expand_sounds(sounds: Sounds) -> list[Sound]:
    """Expand directories to their files, and drop repeated paths."""
    is_signal = isinstance(sounds, np.ndarray) and sounds.ndim == 1 and sounds.dtype.kind in "fiu"
    if is_signal or isinstance(sounds, str | os.PathLike | Fingerprint | io.IOBase):
        sounds = [cast(Sound, sounds)]
    if not isinstance(sounds, Iterable):
        raise InputError(f"expected paths, arrays or fingerprints, got {type(sounds).__name__}")
    expanded: list[Sound] = []
    seen: set[str] = set()
    for are_paths, group in groupby(sounds, lambda sound: isinstance(sound, str | os.PathLike)):
        if are_paths:
            paths = [
                path for path in _find_files(cast(Iterable[StrPath], group)) if path not in seen
            ]
            seen.update(paths)
            expanded += paths
        else:
            expanded += group
    return expanded


def _find_files(paths: Iterable[StrPath]) -> list[str]:
    """Find audio and fingerprints. An output of `embed` in a directory is neither."""
    paths = list(paths)
    named = {os.fspath(path) for path in paths}
    _, is_embeddings_file = FILE_KINDS["embeddings"]

    def is_skipped(path: str) -> bool:
        with suppress(OSError):  # Reading the file will report the error.
            return (
                is_fingerprint_file(path) and path not in named and is_embeddings_file(Path(path))
            )
        return False

    return [path for path in find_audio(paths, fingerprints=True) if not is_skipped(path)]


def infer_settings(sounds: Iterable[Sound]) -> Settings:
    """Return the settings of the first readable fingerprint, or else the defaults."""
    for sound in sounds:
        if isinstance(sound, Fingerprint) or is_fingerprint_file(sound):
            with suppress(AudioError):
                return load_or_compute_fingerprint(sound, None).settings
    return Settings()


def map_sounds[T](
    function: Callable[[Sound], T], sounds: Sequence[Sound], **options: Unpack[Batch]
) -> Iterator[tuple[int, T]]:
    """Yield the index and result of each usable sound. Only paths and arrays go to workers."""
    indices = []
    for index, sound in enumerate(sounds):
        if isinstance(sound, str | os.PathLike | np.ndarray):
            indices.append(index)
        else:
            yield index, function(sound)
    items, remaining_indices = [sounds[index] for index in indices], iter(indices)
    for item, result in parallel.map_parallel(
        function, items, estimate_cost=_estimate_cost_s, **options
    ):
        yield next(index for index in remaining_indices if sounds[index] is item), result


def _estimate_cost_s(sound: Sound) -> float:
    if isinstance(sound, np.ndarray):
        return parallel.estimate_cost_s(2 * sound.size)  # as a 16-bit WAV file
    return parallel.estimate_file_cost_s(sound)


def number_array_track(track: str, index: int) -> str:
    """Distinguish arrays, which are all named ``<array>``, by their index among the inputs."""
    return f"<array {index}>" if track == "<array>" else track


def is_same_sound(a: Sound, b: Sound) -> bool:
    """Return whether two sounds are the same file or the same object."""
    if isinstance(a, str | os.PathLike) and isinstance(b, str | os.PathLike):
        with suppress(OSError):
            return os.path.samefile(a, b) and get_selected_stream(a) == get_selected_stream(b)
        return False
    return a is b
