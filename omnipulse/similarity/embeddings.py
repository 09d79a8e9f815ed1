"""Sounds as vectors whose distances are those of `compare`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Protocol, Unpack, runtime_checkable

import numpy as np

from omnipulse.atomic_write import write_atomically
from omnipulse.audio.discovery import StrPath
from omnipulse.parallel import Batch
from omnipulse.settings import Settings
from omnipulse.similarity.clouds import get_embedding_width
from omnipulse.similarity.fingerprints import load_or_compute_fingerprint
from omnipulse.similarity.sounds import (
    Sound,
    Sounds,
    expand_sounds,
    infer_settings,
    map_sounds,
    number_array_track,
)
from omnipulse.thread_limit import limit_threads


@runtime_checkable
class EmbeddingStore(Protocol):
    """The part of `Catalogue` that `embed_sounds` reads."""

    @property
    def settings(self) -> Settings: ...

    def load_embeddings(self) -> Embeddings: ...


@dataclass(frozen=True, eq=False)
class Embeddings(Sequence[dict[str, Any]]):
    """One vector per sound. NumPy converts it to its array, and pandas to a row per sound.

    Attributes
    ----------
    tracks : list of str
    embeddings : ndarray of float32, shape (len(tracks), slices * quantiles)
        The Euclidean distance between two rows (Manhattan, if ``settings.p`` is 1) is the
        distance that `compare` returns.
    settings : Settings
    indices : ndarray of int, shape (len(tracks),)
        Each row's index among the inputs, after directories are expanded.
    """

    tracks: list[str]
    embeddings: np.ndarray
    settings: Settings
    indices: np.ndarray

    @classmethod
    def from_stored(
        cls,
        tracks: list[str],
        vectors: Sequence[np.ndarray] | np.ndarray,
        settings: Settings,
        indices: Iterable[int] | None = None,
    ) -> Embeddings:
        """Scale values of `Fingerprint.embedding`, whose distance is a mean rather than a sum."""
        width = get_embedding_width(settings)
        embeddings = np.array(vectors, np.float32).reshape(len(tracks), width)
        embeddings /= width ** (1 / settings.p)
        return cls(tracks, embeddings, settings, np.fromiter(indices or range(len(tracks)), int))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.embeddings, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.tracks)

    def __getitem__(self, index: Any) -> Any:
        """Return a row as a record with the keys ``track``, ``sw0``, ``sw1`` and so on."""
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        values = zip(get_feature_names(self.settings), self.embeddings[index].tolist(), strict=True)
        return {"track": self.tracks[index], **dict(values)}

    def save(self, path: StrPath) -> None:
        """Write the arrays ``tracks``, ``embeddings`` and ``settings`` to an ``.npz`` file."""
        with write_atomically(path, "embeddings") as temporary, temporary.open("wb") as file:
            tracks, settings = np.array(self.tracks, str), self.settings.to_json()
            np.savez(file, tracks=tracks, embeddings=self.embeddings, settings=settings)


type EmbeddingSource = Sounds | Embeddings | EmbeddingStore


def embed_sounds(
    sounds: EmbeddingSource,
    *,
    settings: Settings | None = None,
    sample_rate: float | None = None,
    **options: Unpack[Batch],
) -> Embeddings:
    """Compute a vector for each sound, in input order.

    Parameters
    ----------
    sounds : paths, directories, fingerprints and arrays; or a Catalogue; or Embeddings
        A file that cannot be used is skipped: see `Batch`. A catalogue needs no audio.
    settings : Settings, optional
        By default those of the catalogue or of the first fingerprint, or else ``Settings()``.
    sample_rate : float, optional
        The sample rate of any arrays.

    Examples
    --------
    >>> noises = np.random.default_rng(0).normal(size=(3, 16_000))
    >>> result = embed_sounds(noises, sample_rate=16_000)
    >>> result.tracks[0], result.embeddings.shape
    ('<array 0>', (3, 1024))
    """
    if isinstance(sounds, Embeddings | EmbeddingStore):
        (settings or sounds.settings).require_same(sounds.settings)
        return sounds if isinstance(sounds, Embeddings) else sounds.load_embeddings()
    expanded = expand_sounds(sounds)
    return compute_embeddings(
        expanded, settings or infer_settings(expanded), sample_rate, **options
    )


def expand_source(source: EmbeddingSource) -> EmbeddingSource:
    """Apply `expand_sounds`, unless `source` already holds embeddings."""
    return source if isinstance(source, Embeddings | EmbeddingStore) else expand_sounds(source)


def infer_shared_settings(*sources: Any) -> Settings:
    """Return the settings of stored embeddings or fingerprints in expanded `sources`, if any."""
    for source in sources:
        if isinstance(source, Embeddings | EmbeddingStore):
            return source.settings
    return infer_settings(chain.from_iterable(sources))


@limit_threads()
def compute_embeddings(
    sounds: Sequence[Sound], settings: Settings, sample_rate: float | None, **options: Unpack[Batch]
) -> Embeddings:
    """Embed `sounds` as they are listed, without expanding directories or dropping repeats."""
    get_embedding_width(settings)  # Rejects quantiles=None before any file is decoded.
    results = dict(map_sounds(partial(_embed_sound, settings, sample_rate), sounds, **options))
    indices = sorted(results)
    tracks = [number_array_track(results[index][0], index) for index in indices]
    return Embeddings.from_stored(
        tracks, [results[index][1] for index in indices], settings, indices
    )


def get_feature_names(settings: Settings) -> list[str]:
    """Return the names of an embedding's columns: ``sw0``, ``sw1`` and so on."""
    return [f"sw{column}" for column in range(get_embedding_width(settings))]


def _embed_sound(
    settings: Settings, sample_rate: float | None, sound: Sound
) -> tuple[str, np.ndarray]:
    fingerprint = load_or_compute_fingerprint(sound, settings, sample_rate=sample_rate)
    return fingerprint.track, fingerprint.embedding
