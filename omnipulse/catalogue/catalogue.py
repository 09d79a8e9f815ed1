"""The public interface of a catalogue, which delegates to the other modules of this package."""

import numbers
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from functools import lru_cache, partial
from itertools import chain
from typing import Any, Self, Unpack

from omnipulse import parallel
from omnipulse.audio.decoder import get_clip_name
from omnipulse.audio.discovery import StrPath, find_audio
from omnipulse.audio.loading import Clip
from omnipulse.catalogue import identification, monitoring, nearest, removal
from omnipulse.catalogue.ingest import Ingestion
from omnipulse.catalogue.nearest import Query
from omnipulse.catalogue.records import Duplicate, Matches, Play, Track
from omnipulse.catalogue.shards import Shards
from omnipulse.catalogue.store import Store, StoredTrack
from omnipulse.errors import (
    AudioError,
    InputError,
    check_callback,
    check_choice,
    check_integer,
    check_path,
    check_type,
    warn,
)
from omnipulse.parallel import Batch
from omnipulse.recognition.binary_fingerprint import RATES
from omnipulse.settings import Settings
from omnipulse.similarity.embeddings import Embeddings
from omnipulse.similarity.ranking import Neighbour
from omnipulse.thread_limit import iterate_with_thread_limit, limit_threads
lazy from omnipulse.catalogue.duplicate_candidates import find_candidates
lazy from omnipulse.catalogue.duplicates import verify_candidates
lazy from omnipulse.similarity.segments import Segments

MAX_EMBEDDING_DIM = 16_000
DUPLICATE_SEARCH_COST = 0.002  # CPU seconds for each second of audio

type Paths = StrPath | Iterable[StrPath]

_open_lock = threading.Lock()


class Catalogue:
    """A collection of tracks in one SQLite file, which can be searched without their audio.

    Other processes may use the file concurrently, and their changes are visible immediately.

    Parameters
    ----------
    path : path
    *more_paths : paths
        Further catalogues, or shards. All are searched as one, and cannot be modified.
    create : bool, optional
        What to do if the file does not exist: create it now, or raise `CatalogueError`. By default
        `add` creates it, and a search before that raises. With several paths, all must exist.
    settings : Settings, optional
        For the similarity fingerprints of a new catalogue. An existing one keeps its own.

    Examples
    --------
    >>> import tempfile
    >>> from omnipulse import load
    >>> clip = load("data/loop_compus.flac", rate=16_000)[32_000:80_000]
    >>> with tempfile.TemporaryDirectory() as root, Catalogue(f"{root}/loops.db") as catalogue:
    ...     tracks = catalogue.add(["data/loop_compus.flac", "data/loop_breakbeat.flac"])
    ...     match = catalogue.identify(clip, sample_rate=16_000)[0]
    >>> os.path.basename(match.track), round(match.offset, 1)
    ('loop_compus.flac', 2.0)
    """

    def __init__(
        self,
        path: StrPath,
        *more_paths: StrPath,
        create: bool | None = None,
        settings: Settings | None = None,
    ) -> None:
        _validate_settings(settings)
        unique_paths = {os.path.realpath(name): name for name in list_paths([path, *more_paths])}
        missing_ok = create is not False and not more_paths
        with ExitStack() as stack:
            stores = [
                stack.enter_context(closing(Store(name, missing_ok=missing_ok, settings=settings)))
                for name in unique_paths.values()
            ]
            if create and missing_ok:
                stores[0].create_file()
            self._all_shards = Shards(stores)
            self._all_shards.require_settings(settings or stores[0].settings)
            self._exit_stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the files."""
        self._exit_stack.close()

    def __len__(self) -> int:
        return self._all_shards.count_tracks()

    @property
    def settings(self) -> Settings:
        """The settings of the similarity fingerprints."""
        return self._all_shards.stores[0].settings

    @property
    def revision(self) -> str:
        """A value that is equal in every process, and changes whenever the catalogue does.

        The part before the first hyphen is a random id that stays constant for one catalogue.
        """
        return self._all_shards.get_revision()

    def tracks(self) -> list[Track]:
        """List every track, sorted by path."""
        return sorted(self._all_shards.list_tracks(), key=lambda track: track.track)

    def track(self, id: int) -> Track | None:
        """Return the track with `id`, if any."""
        check_type("id", id, numbers.Integral)
        return self._all_shards.get_track(id)

    def add(
        self,
        paths: Paths | None = None,
        *,
        exclude: str | Iterable[str] = (),
        rebuild: bool = False,
        segments: bool = False,
        settings: Settings | None = None,
        on_track: Callable[[Track, str], object] | None = None,
        **options: Unpack[Batch],
    ) -> list[Track]:
        """Add files and directories, and return their tracks. Unchanged files are not read again.

        Parameters
        ----------
        paths : path or iterable of paths, optional
            With `rebuild` or `segments`, the default is the files of all tracks.
        exclude : str or iterable of str
            Glob patterns of files and directories to skip: see `find_audio`.
        rebuild : bool
            Read the files again, whatever their size and modification time.
        segments : bool
            Also store what `find_similar_segments` needs. Later calls then do so too.
        settings : Settings, optional
            For an empty catalogue, or with `rebuild` to convert every track. Until all tracks have
            been read, the catalogue keeps its current settings; repeating the call reads the rest.
        on_track : callable, optional
            Receives each track once it is committed, with its change: ``"added"``,
            ``"replaced"``, ``"relinked"``, ``"rebuilt"`` or ``"unchanged"``.
        """
        check_callback("on_track", on_track)
        _validate_settings(settings)
        if settings and not rebuild and len(self):
            self._all_shards.require_settings(settings)
        paths = None if paths is None and (rebuild or segments) else list_paths(paths)
        store, tracks, changes = self._get_writable_store(missing_ok=paths is not None), [], set()

        def record_track(track: Track, change: str) -> None:
            tracks.append(track)
            changes.add(change)
            if on_track:
                on_track(track, change)

        Ingestion(
            store, record_track, options, rebuild=rebuild, segments=segments, settings=settings
        ).add_files(paths, exclude)
        if rebuild or changes - {"unchanged", "relinked"}:
            self._shards.update_indexes(include_embeddings=True)
        return tracks

    def remove(
        self,
        paths: Paths,
        *,
        dry_run: bool = False,
        on_error: Callable[[AudioError], object] | None = None,
    ) -> list[Track]:
        """Remove tracks or whole directories, and return the tracks. No audio file is modified."""
        check_callback("on_error", on_error)
        store = self._get_writable_store()
        tracks = removal.select_tracks_under(store, list_paths(paths), on_error or warn)
        return self._delete_tracks(tracks, dry_run)

    def remove_missing(
        self,
        paths: Paths | None = None,
        *,
        dry_run: bool = False,
        on_error: Callable[[AudioError], object] | None = None,
    ) -> list[Track]:
        """Remove the tracks whose files were deleted, and return them.

        The tracks of a volume that may be offline are kept, and reported to `on_error`. With
        `paths`, every missing track under them is removed, whatever its volume.
        """
        check_callback("on_error", on_error)
        store = self._get_writable_store()
        if paths is None:
            tracks = removal.select_deleted_tracks(store, on_error or warn)
        else:
            selected = removal.select_tracks_under(store, list_paths(paths), on_error or warn)
            tracks = list(filter(removal.is_missing, selected))
        return self._delete_tracks(tracks, dry_run)

    @limit_threads()
    def identify(self, clip: Clip, *, sample_rate: float | None = None) -> Matches:
        """List the tracks that any part of a clip comes from. An array needs its `sample_rate`.

        An empty result means "not in the catalogue", unless it has a `reason`.
        """
        return _identify_clip(self._shards, clip, sample_rate)

    def identify_all(self, paths: Paths, **options: Unpack[Batch]) -> Iterator[tuple[str, Matches]]:
        """Identify files and directories on all cores, and yield each clip with its matches."""
        return self._map_in_workers(_identify_clip, find_audio(paths), options)

    def scan(
        self,
        recording: Clip,
        *,
        sample_rate: float | None = None,
        start_time: datetime | None = None,
        live: bool = False,
        name: str | None = None,
        on_start: Callable[[Play], object] | None = None,
        on_progress: Callable[[float], object] | None = None,
    ) -> Iterator[Play]:
        """Yield each play of a track in a recording of any length, once it has ended.

        Parameters
        ----------
        recording : path, binary file or ndarray
            An array needs its `sample_rate`.
        start_time : datetime, optional
            When the recording began, so that plays have timestamps.
        live : bool
            The audio arrives in real time: reduce latency, and timestamp it on arrival.
        name : str, optional
            The name of the recording in the results.
        on_start : callable, optional
            Receives each play while it is incomplete, soon after it begins.
        on_progress : callable, optional
            Receives the seconds that have been read so far.
        """
        plays = monitoring.scan_recording(
            self._shards,
            recording,
            name=name or get_clip_name(recording),
            sample_rate=sample_rate,
            start_time=start_time,
            live=live,
            on_start=on_start,
            on_progress=on_progress,
        )
        return iterate_with_thread_limit(plays)

    def scan_all(
        self, paths: Paths, *, start_time: datetime | None = None, **options: Unpack[Batch]
    ) -> Iterator[Play]:
        """Scan the recordings in files and directories, one on each core."""
        scan_file = partial(_scan_file, start_time=start_time)
        results = self._map_in_workers(scan_file, find_audio(paths), options)
        return chain.from_iterable(plays for _, plays in results)

    def duplicates(self, **options: Unpack[Batch]) -> list[Duplicate]:
        """List the pairs of tracks that share audio, each verified on its files if possible.

        `group_duplicates` turns the result into groups, with the files that are safe to delete.
        """
        tracks = self._shards.list_stored_tracks()
        costs_s = {t.track.id: DUPLICATE_SEARCH_COST * t.track.duration for t in tracks}
        self._shards.update_indexes(include_embeddings=True)
        results = self._map_in_workers(find_candidates, list(costs_s), options, costs_s.__getitem__)
        return verify_candidates(tracks, [*found for _, found in results], options)

    def rank(self, query: Query, **options: Any) -> list[Neighbour]:
        """List the tracks that sound most like `query`, at the distances that `rank` gives.

        The options are those of `nearest`.
        """
        neighbours = self.nearest(query, **options)
        return [Neighbour(track.track, distance) for track, distance in neighbours]

    @limit_threads()
    def nearest(
        self,
        query: Query,
        *,
        top: int = 10,
        sample_rate: float | None = None,
        start: float | None = None,
        end: float | None = None,
        exclude_self: bool = False,
        directories: Paths | None = None,
    ) -> list[tuple[Track, float]]:
        """Return the `top` tracks that sound most like `query`, each with its distance.

        Parameters
        ----------
        query : path, binary file, ndarray, Fingerprint or Track
            An array needs its `sample_rate`. A track is read from the catalogue.
        start, end : float, optional
            Use only the audio of `query` between these times, in seconds.
        exclude_self : bool
            Omit the track of the query's own file.
        directories : path or iterable of paths, optional
            Rank only the tracks in these directories.
        """
        check_integer("top", top, 1)
        shards = self._shards
        embedding = nearest.embed_query(shards, query, sample_rate, start, end)
        return nearest.find_nearest_tracks(
            shards,
            embedding,
            top=top,
            directories=[] if directories is None else list_paths(directories),
            excluded_path=nearest.get_query_path(query) if exclude_self else None,
        )

    def load_embeddings(self, *, directories: Paths | None = None) -> Embeddings:
        """Return what `embed_sounds` would, for all tracks or those in `directories`."""
        selected = [] if directories is None else list_paths(directories)
        return nearest.load_embeddings(self._shards, selected)

    def load_segments(self, id: int) -> Segments | None:
        """Return the segments of the track with `id`, if it has any, for use as an example."""
        shards = self._shards
        if (track := self.track(id)) and (data := shards.load_segments(id)):
            return Segments.from_bytes(data, track.track)
        return None

    def load_segment_summaries(self) -> dict[int, bytes]:
        """Return the codes that `find_similar_segments` searches first, by track id."""
        return self._shards.load_segment_summaries()

    @property
    def _shards(self) -> Shards:
        """The shards, ready for a search, which requires their files to exist."""
        self._all_shards.refresh_indexes()
        return self._all_shards

    def _get_writable_store(self, *, missing_ok: bool = False) -> Store:
        store, *others = (self._all_shards if missing_ok else self._shards).stores
        if others:
            raise InputError("tracks are added to and removed from one catalogue at a time")
        return store

    def _delete_tracks(self, tracks: list[StoredTrack], dry_run: bool) -> list[Track]:
        if tracks and not dry_run:
            with (store := self._get_writable_store()).open_transaction():
                store.delete_tracks(tracks)
        return sorted((stored.track for stored in tracks), key=lambda track: track.track)

    def _map_in_workers[Item, Result](
        self,
        function: Callable[[Shards, Item], Result],
        items: Sequence[Item],
        options: Batch,
        estimate_cost: Callable[[Item], float] | None = None,
    ) -> Iterator[tuple[Item, Result]]:
        """Yield each item with ``function(shards, item)``, computed locally or in workers."""
        self._shards.update_indexes()  # once, rather than in every worker
        return parallel.map_parallel(
            partial(run_on_shards, self._shards.real_paths, function),  # type: ignore[arg-type]
            items,
            local_function=partial(function, self._shards),
            estimate_cost=estimate_cost,
            **options,
        )


def open_cached_catalogue(paths: tuple[str, ...]) -> Catalogue:
    """Return the catalogue at `paths`, which then stays open in this process."""
    with _open_lock:  # The threads of a Dask worker share one copy of the index.
        return _open_catalogue(paths)


def run_on_shards[*Arguments, Result](
    paths: tuple[str, ...], function: Callable[[Shards, *Arguments], Result], *arguments: *Arguments
) -> Result:
    """Call `function` with the shards at `paths`. This is the entry point of a worker."""
    return function(open_cached_catalogue(paths)._shards, *arguments)


def list_paths(paths: Any) -> list[str]:
    """Validate one path or several, and return them as a list with ``~`` expanded."""
    is_iterable = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    return [check_path("each argument", path) for path in (paths if is_iterable else [paths])]


@lru_cache(maxsize=64)
def _open_catalogue(paths: tuple[str, ...]) -> Catalogue:
    return Catalogue(*paths, create=False)


def _identify_clip(shards: Shards, clip: Clip, sample_rate: float | None = None) -> Matches:
    search = partial(identification.search_chunk, shards)
    return identification.identify_clip(search, clip, sample_rate)


def _scan_file(shards: Shards, path: str, start_time: datetime | None) -> list[Play]:
    return list(monitoring.scan_recording(shards, path, name=path, start_time=start_time))


def _validate_settings(settings: Settings | None) -> None:
    if settings is None:
        return
    check_type("settings", settings, Settings)
    check_choice("a catalogue's sample_rate", settings.sample_rate, RATES)
    dimension = settings.slices * (settings.quantiles or 0)
    if settings.cloud == "energy" or not 0 < dimension <= MAX_EMBEDDING_DIM:
        raise InputError(
            f"a catalogue needs slices x quantiles from 1 to {MAX_EMBEDDING_DIM}, "
            "and no energy cloud"
        )
