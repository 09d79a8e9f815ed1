"""Compare two clips, rank many against one, or measure all pairs."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, NamedTuple, Unpack

import numpy as np

from omnipulse import parallel
from omnipulse.audio.decoder import get_clip_name
from omnipulse.errors import InputError, check_choice, check_integer
from omnipulse.parallel import Batch
from omnipulse.settings import Settings
from omnipulse.similarity.fingerprints import (
    Fingerprint,
    is_fingerprint_file,
    load_or_compute_fingerprint,
)
from omnipulse.similarity.metrics import (
    METRIC_TABLE,
    Descriptor,
    compute_descriptor,
    compute_distance_matrix,
    compute_distances,
)
from omnipulse.similarity.sounds import (
    Sound,
    Sounds,
    expand_sounds,
    infer_settings,
    is_same_sound,
    map_sounds,
    number_array_track,
)
from omnipulse.thread_limit import limit_threads

MAX_MATRIX_CLIPS = 30_000  # 3.6 GB of distances
DISTANCE_BATCH_SIZE = 16  # candidates whose distances are computed at once


@dataclass(frozen=True)
class Neighbour:
    """A track, and its distance from the query."""

    track: str
    distance: float


@dataclass(frozen=True, eq=False)
class DistanceMatrix(Sequence[dict[str, float]]):
    """The distances between all `tracks`.

    NumPy converts it to its array, and pandas to a square table with a column per track.
    """

    tracks: list[str]
    distances: np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.distances, dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.tracks)

    def __getitem__(self, index: Any) -> Any:
        """Return a row as a mapping from each track to its distance."""
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        return dict(zip(self.tracks, self.distances[index].tolist(), strict=True))


class Ranking(NamedTuple):
    """A query, all its matches, and the fingerprints of the nearest few other than itself."""

    query: Fingerprint
    matches: list[Neighbour]
    nearest: list[Fingerprint]


def compare(
    a: Sound,
    b: Sound,
    *,
    metric: str = "sw",
    settings: Settings | None = None,
    sample_rate: float | None = None,
) -> float:
    """Compute the distance between two clips. The options are those of `rank`.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=16_000)
    >>> round(compare(noise, noise / 8, sample_rate=16_000), 3)
    0.0
    """
    return compare_with_fingerprints(
        a, b, metric=metric, settings=settings, sample_rate=sample_rate
    )[0]


def compare_with_fingerprints(
    a: Sound, b: Sound, *, metric: str, settings: Settings | None, sample_rate: float | None = None
) -> tuple[float, Fingerprint, Fingerprint]:
    """Run `compare`, and also return both fingerprints, for a plot."""
    config = _DistanceConfig(metric, settings or infer_settings([a, b]), sample_rate)
    first = config.get_fingerprint(a)
    second = _rename_fingerprint(first, b) if is_same_sound(a, b) else config.get_fingerprint(b)
    descriptors = [compute_descriptor(first, metric)], [compute_descriptor(second, metric)]
    return compute_distances(*descriptors, metric, config.settings).item(), first, second


def rank(
    query: Sound,
    candidates: Sounds,
    *,
    metric: str = "sw",
    top: int | None = None,
    start: float | None = None,
    end: float | None = None,
    exclude_self: bool = False,
    settings: Settings | None = None,
    sample_rate: float | None = None,
    **options: Unpack[Batch],
) -> list[Neighbour]:
    """Order `candidates` by their distance from `query`, nearest first.

    Parameters
    ----------
    query : path, Fingerprint or ndarray
    candidates : any number of the same
        Directories are searched. A file that cannot be used is skipped: see `Batch`.
    metric : {"sw", "l2", "mean-l2", "mfcc"}
    top : int, optional
        Return only this many.
    start, end : float, optional
        Use only this part of `query`, in seconds.
    exclude_self : bool
        Omit the query's own file or fingerprint. Copies of it are still listed.
    settings : Settings, optional
        By default those of the first fingerprint among the inputs, or else ``Settings()``.
    sample_rate : float, optional
        The sample rate of any arrays.

    Examples
    --------
    >>> t = np.arange(16_000) / 16_000
    >>> low, near, high = (np.sin(2 * np.pi * hertz * t) for hertz in (220, 233, 3000))
    >>> [match.track for match in rank(low, [high, near], sample_rate=16_000)]
    ['<array 1>', '<array 0>']
    """
    if top is not None:
        check_integer("top", top, 1)
    ranking = rank_with_fingerprints(
        query, candidates, 0, metric=metric, start=start, end=end, exclude_self=exclude_self,
        settings=settings, sample_rate=sample_rate, **options,
    )  # fmt: skip
    return ranking.matches[:top]


@limit_threads()
def rank_with_fingerprints(
    query: Sound,
    candidates: Sounds,
    n_nearest: int,
    *,
    metric: str,
    settings: Settings | None,
    start: float | None = None,
    end: float | None = None,
    exclude_self: bool = False,
    sample_rate: float | None = None,
    **options: Unpack[Batch],
) -> Ranking:
    """Run `rank`, and also return the `n_nearest` nearest fingerprints, for a plot."""
    sounds = expand_sounds(candidates)
    settings = settings or infer_settings([query, *sounds])
    config = _DistanceConfig(metric, settings, sample_rate, returns_fingerprints=n_nearest > 0)
    query_fingerprint = config.get_fingerprint(query, start=start, end=end)
    query_descriptor = compute_descriptor(query_fingerprint, metric)
    query_indices = {index for index, sound in enumerate(sounds) if is_same_sound(query, sound)}
    if start is None and end is None:  # The query is not decoded again: it may be a pipe.
        for index in query_indices:
            sounds[index] = _rename_fingerprint(query_fingerprint, sounds[index])

    ranked: list[tuple[float, int, str]] = []
    nearest: list[tuple[float, int, Fingerprint]] = []
    descriptions = map_sounds(config.describe_sound, sounds, **options)
    for index, (track, _, fingerprint), distance in config.iter_distances(
        query_descriptor, descriptions
    ):
        if exclude_self and (
            index in query_indices or is_same_sound(query_fingerprint.track, track)
        ):
            continue
        ranked.append((distance, index, number_array_track(track, index)))
        if fingerprint is not None and index not in query_indices:
            nearest = sorted([*nearest, (distance, index, fingerprint)])[:n_nearest]
    matches = [Neighbour(track, distance) for distance, _, track in sorted(ranked)]
    return Ranking(query_fingerprint, matches, [fingerprint for _, _, fingerprint in nearest])


@limit_threads()
def matrix(
    clips: Sounds,
    *,
    metric: str = "sw",
    settings: Settings | None = None,
    sample_rate: float | None = None,
    **options: Unpack[Batch],
) -> DistanceMatrix:
    """Compute the distances between all pairs of `clips`. The options are those of `rank`."""
    sounds = expand_sounds(clips)
    if len(sounds) > MAX_MATRIX_CLIPS:
        raise InputError(f"expected at most {MAX_MATRIX_CLIPS} clips, got {len(sounds)}")
    config = _DistanceConfig(metric, settings or infer_settings(sounds), sample_rate)
    results = sorted(map_sounds(config.describe_sound, sounds, **options))
    tracks = [number_array_track(result.track, index) for index, result in results]
    descriptors = [result.descriptor for _, result in results]
    jobs = parallel.count_jobs(options.get("jobs"))
    return DistanceMatrix(
        tracks, compute_distance_matrix(descriptors, metric, config.settings, jobs)
    )


class _Description(NamedTuple):
    track: str
    descriptor: Descriptor
    fingerprint: Fingerprint | None


@dataclass(frozen=True)
class _DistanceConfig:
    """The options that apply to every clip of one call."""

    metric: str
    settings: Settings
    sample_rate: float | None
    returns_fingerprints: bool = False  # They are large, so workers return them only on request.

    def __post_init__(self) -> None:
        check_choice("metric", self.metric, tuple(METRIC_TABLE))

    def get_fingerprint(self, sound: Sound, **interval: float | None) -> Fingerprint:
        return load_or_compute_fingerprint(
            sound,
            self.settings,
            sample_rate=self.sample_rate,
            mfcc=self.metric == "mfcc",
            **interval,
        )

    def describe_sound(self, sound: Sound) -> _Description:
        fingerprint = self.get_fingerprint(sound)
        descriptor = compute_descriptor(fingerprint, self.metric)
        return _Description(
            fingerprint.track, descriptor, fingerprint if self.returns_fingerprints else None
        )

    def iter_distances(
        self, query: Descriptor, candidates: Iterable[tuple[int, _Description]]
    ) -> Iterator[tuple[int, _Description, float]]:
        for batch in batched(candidates, DISTANCE_BATCH_SIZE, strict=False):
            indices, descriptions = zip(*batch, strict=True)
            descriptors = [description.descriptor for description in descriptions]
            (distances,) = compute_distances([query], descriptors, self.metric, self.settings)
            yield from zip(indices, descriptions, distances.tolist(), strict=True)


def _rename_fingerprint(fingerprint: Fingerprint, sound: Sound) -> Fingerprint:
    """Reuse a file's fingerprint for another path to that file."""
    is_audio_file = isinstance(sound, str | os.PathLike) and not is_fingerprint_file(sound)
    return replace(fingerprint, track=get_clip_name(sound)) if is_audio_file else fingerprint
