"""Add files to a store, doing only the work that their changes require."""

import os
import stat
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache, partial

from omnipulse import parallel
from omnipulse.audio.discovery import find_audio
from omnipulse.audio.input_file import get_selected_stream
from omnipulse.catalogue.extraction import ExtractionResult, ExtractionTask, extract_features
from omnipulse.catalogue.records import Track
from omnipulse.catalogue.store import BlobTable, FileInfo, Store, StoredTrack
from omnipulse.catalogue.track_writer import TrackWriter
from omnipulse.catalogue.volumes import VolumeMonitor, get_inode, stat_online_files
from omnipulse.errors import AudioError, CatalogueError, warn
from omnipulse.parallel import Batch
from omnipulse.settings import Settings

COMMIT_INTERVAL_S = 0.1  # A commit waits for the disk, so short files share one.

type TrackCallback = Callable[[Track, str], object]


class Ingestion:
    """One call of `Catalogue.add`, which documents the parameters.

    A conversion to new `settings` stages each track's new embedding beside its current one. The
    catalogue switches in one transaction once every track has one, so it is never mixed.
    """

    def __init__(
        self,
        store: Store,
        on_track: TrackCallback,
        batch: Batch,
        *,
        rebuild: bool,
        segments: bool,
        settings: Settings | None,
    ) -> None:
        self._store, self._on_track, self._batch, self._rebuild = store, on_track, batch, rebuild
        self._on_error = batch.get("on_error") or warn
        self._settings = store.settings
        self._new_settings = None if settings == self._settings else settings
        self._has_segments = segments or store.count_blobs(BlobTable.SEGMENTS) > 0
        self._volumes = VolumeMonitor()
        self._writer = TrackWriter(store, self._volumes)

    def add_files(self, paths: Sequence[str] | None, exclude: str | Iterable[str]) -> None:
        """Add the files at `paths`, or update those of all stored tracks if it is None."""
        file_paths = find_audio(paths or (), exclude=exclude)
        directories = {os.path.realpath(path) for path in paths or () if os.path.isdir(path)}
        self._store.create_file()
        if self._new_settings:
            self._start_conversion(self._new_settings)
        if paths is None or self._new_settings:
            targets, tracks = set(map(os.path.realpath, file_paths)), self._store.find_all_tracks()
            complete_ids = self._select_complete_ids(tracks)
            file_paths += [
                stored.file.path
                for stored in tracks
                if stored.file.target not in targets and stored.track.id not in complete_ids
            ]
        self._run_tasks(self._plan_tasks(self._stat_files(file_paths, directories)))
        if self._new_settings:
            self._finish_conversion(self._new_settings)

    def _stat_files(self, paths: Iterable[str], added_directories: set[str]) -> Iterator[FileInfo]:
        @cache
        def find_root(directory: str) -> str | None:
            parent = os.path.dirname(directory)
            if directory in added_directories or (
                directory != parent and os.path.ismount(directory)
            ):
                return directory
            return None if directory == parent else find_root(parent)

        for name in paths:
            path, stream = os.path.abspath(name), get_selected_stream(name)
            try:
                status = os.stat(path)
            except OSError as error:
                self._on_error(AudioError(f"{path}: {error.strerror}"))
                continue
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                self._on_error(AudioError(f"{path}: a pipe or a device cannot be a track"))
                continue
            target = os.path.realpath(path)  # A symbolic link may point to another volume.
            root = find_root(os.path.dirname(target)) or os.path.dirname(target)
            source = self._volumes.get_volume_id(root), get_inode(status), stream
            yield FileInfo(path, target, root, status.st_size, status.st_mtime_ns, *source)

    def _plan_tasks(self, files: Iterable[FileInfo]) -> list[ExtractionTask]:
        """Report the files that need no reading, and return a task for each of the others."""
        pairs = self._pair_with_tracks(files)
        if roots := {t.file.root for _, t in pairs if t and not t.is_corrupt and not t.file.volume}:
            for root in roots:
                self._record_volumes(root)
            pairs = self._pair_with_tracks(file for file, _ in pairs)
        complete_ids = self._select_complete_ids(stored for _, stored in pairs if stored)
        tasks = []
        for file, stored in pairs:
            if stored and not stored.is_corrupt:
                file = self._inherit_source(file, stored.file)
            if stored and stored.track.id in complete_ids and _is_unchanged(file, stored.file):
                self._on_track(stored.track, "unchanged")
            else:
                tasks.append(self._make_task(file, stored))
        return tasks

    def _pair_with_tracks(
        self, files: Iterable[FileInfo]
    ) -> list[tuple[FileInfo, StoredTrack | None]]:
        return [(file, next(iter(self._store.find_tracks_at(file)), None)) for file in files]

    def _record_volumes(self, root: str) -> None:
        """Record the volume of the tracks that were offline during the migration from format 1."""
        store, volume = self._store, self._volumes.get_volume_id(root)
        with store.open_transaction():
            tracks = [
                stored
                for stored in store.find_tracks_under(root)
                if stored.file.root == root and not (stored.is_corrupt or stored.file.volume)
            ]
            statuses = stat_online_files([stored.file for stored in tracks])
            for (track, file, *_), status in zip(tracks, statuses, strict=True):
                if status:
                    file = file._replace(volume=volume, inode=get_inode(status))
                    store.relink_track(track.id, file, (track.title, track.artist, track.album))

    def _inherit_source(self, file: FileInfo, previous: FileInfo) -> FileInfo:
        """Keep the stream, name and root under which `file` was added before, if they are valid."""
        if file.stream is None:
            file = file._replace(stream=previous.stream)
        if previous.path != file.path and os.path.realpath(previous.path) == file.target:
            file = file._replace(path=previous.path)
        # With another inode, the file may now be on a drive that is mounted below the old root.
        is_same_file = (previous.target, previous.inode) == (file.target, file.inode)
        if is_same_file and self._volumes.is_online(previous):
            file = file._replace(root=previous.root, volume=previous.volume)
        return file

    def _select_complete_ids(self, tracks: Iterable[StoredTrack]) -> set[int]:
        """Select the tracks that need no work, provided that their files are unchanged."""
        tables = [BlobTable.SEGMENTS, BlobTable.SEGMENT_SUMMARIES] if self._has_segments else []
        if self._new_settings:  # An interrupted conversion is resumed.
            tables.append(BlobTable.STAGED_EMBEDDINGS)
        elif self._rebuild:
            return set()
        return self._store.select_intact_ids(tracks, tables)

    def _make_task(self, file: FileInfo, stored: StoredTrack | None) -> ExtractionTask:
        if self._rebuild or (stored and not self._store.is_intact(stored)):
            candidate_hashes = set()
        else:
            candidate_hashes = self._store.find_hashes_by_size(file.size)
            candidate_hashes |= {stored.audio_hash} if stored else set()
        return ExtractionTask(file, frozenset(candidate_hashes))

    def _run_tasks(self, tasks: list[ExtractionTask]) -> None:
        results = parallel.map_parallel(
            partial(
                extract_features,
                settings=self._settings,
                staged_settings=self._new_settings,
                with_segments=self._has_segments,
            ),
            tasks,
            estimate_cost=lambda task: parallel.estimate_cost_s(task.file.size, task.file.path),
            **self._batch,
        )
        pending: list[tuple[FileInfo, ExtractionResult]] = []
        last_commit_time = 0.0
        with closing(results):
            for task, result in results:
                pending.append((task.file, result))
                if time.monotonic() - last_commit_time > COMMIT_INTERVAL_S:
                    self._commit_results(pending)
                    pending, last_commit_time = [], time.monotonic()
        if pending:
            self._commit_results(pending)

    def _commit_results(self, results: list[tuple[FileInfo, ExtractionResult]]) -> None:
        changes, errors = [], []
        with self._store.open_transaction():
            self._require_same_settings()
            for file, result in results:
                try:
                    changes.append(self._writer.write_result(file, result))
                except AudioError as error:
                    errors.append(error)
        for track, change in changes:
            self._on_track(track, change)
        for rejection in errors:
            self._on_error(rejection)

    def _require_same_settings(self) -> None:
        store, new_settings = self._store, self._new_settings
        is_superseded = new_settings and not store.is_converting_to(new_settings)
        if is_superseded or store.settings != self._settings:
            raise CatalogueError(f"{store.path}: another process changed the settings; add again")

    def _start_conversion(self, settings: Settings) -> None:
        store = self._store
        with store.open_transaction():
            if store.settings != settings:  # Another process may have just created the file.
                store.start_conversion(settings)
                if not store.count_tracks():
                    store.finish_conversion(settings)
            if store.settings == settings:
                self._settings, self._new_settings = settings, None

    def _finish_conversion(self, settings: Settings) -> None:
        store = self._store
        with store.open_transaction():
            self._require_same_settings()
            tracks = store.find_all_tracks()
            if not (remaining := len(tracks) - len(self._select_complete_ids(tracks))):
                store.finish_conversion(settings)
        if remaining:
            warn(
                f"{store.path}: keeps its current settings, since {remaining} of its tracks could "
                "not be read. Restore or `remove` those, and repeat this command to do the rest"
            )


def _is_unchanged(file: FileInfo, previous: FileInfo) -> bool:
    """Compare two records of a file, except for the inode number, which FAT changes."""
    return file._replace(inode=previous.inode) == previous
