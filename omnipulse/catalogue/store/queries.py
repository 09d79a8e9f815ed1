"""Read and write the tracks of one catalogue file. Every value is verified as it is read."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import batched
from typing import NamedTuple

import numpy as np

from omnipulse.catalogue.records import Track
from omnipulse.catalogue.store import schema
from omnipulse.catalogue.store.database import Database
from omnipulse.catalogue.store.rows import (
    EMBEDDING_DTYPE,
    MAX_STEP_COUNT,
    MAX_TRACK_ID,
    FileInfo,
    StoredTrack,
    Tags,
    TrackFeatures,
    compute_checksum,
    compute_row_checksum,
    encode_embedding,
)
from omnipulse.catalogue.store.schema import BlobTable
from omnipulse.errors import CatalogueError
from omnipulse.recognition.binary_fingerprint import N_BANDS
from omnipulse.settings import Settings
from omnipulse.similarity.clouds import get_embedding_width

BATCH_SIZE = 256  # rows per query; no lock is held between batches
MAX_CANDIDATE_HASHES = 64
MAX_EMBEDDING_VALUE = 1e15  # Only corruption produces a larger one.
SUBFINGERPRINT_SIZE = N_BANDS // 8  # bytes
FILE_COLUMNS = "path, target, root, size, mtime_ns, title, artist, album"
AUDIO_COLUMNS = "audio_hash, format, duration, bit_rate, n_steps, silent"

_parse_settings = lru_cache(Settings.from_json)


class IndexedTrack(NamedTuple):
    """What an index records of a track. The checksum changes with the indexed blob."""

    track_id: int
    n_steps: int
    checksum: int


class Store:
    """One open catalogue file. Methods that write must be called inside `open_transaction`.

    Parameters
    ----------
    missing_ok : bool
        Treat a nonexistent file as an empty catalogue, until `create_file` is called.
    settings : Settings, optional
        The settings of a new catalogue.
    """

    def __init__(
        self, path: str, *, missing_ok: bool = False, settings: Settings | None = None
    ) -> None:
        initialize = partial(schema.prepare_schema, settings=settings or Settings())
        self._database = database = Database(path, initialize, missing_ok=missing_ok)
        self.path, self.real_path = database.path, database.real_path
        self.create_file, self.require_file = database.create_file, database.require_file
        self.close = database.close

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Write atomically, after waiting for any other writer."""
        if self._database.fetch_value("PRAGMA user_version") < schema.FORMAT:
            schema.upgrade_schema(self._database, self.settings)  # raises why it failed on opening
        with self._database.open_transaction():
            yield
            self._database.execute_sql("UPDATE state SET revision = revision + 1")

    def get_revision(self) -> str:
        """Return the catalogue's id, a hyphen, and a value that any modification changes."""
        rows = self._database.execute_sql("SELECT catalogue_id, revision FROM state")
        catalogue_id, revision = rows[0] if rows else ("", 0)
        return (
            f"{catalogue_id}-{compute_row_checksum((revision, self._database.signature)) % 2**64:x}"
        )

    # Settings

    @property
    def settings(self) -> Settings:
        """The settings of the stored embeddings."""
        sql = "SELECT json, settings_checksum FROM settings LEFT JOIN state"
        try:
            ((text, checksum),) = self._database.execute_sql(sql)
            if checksum not in (None, compute_row_checksum([text])):
                raise ValueError("checksum mismatch")
            return _parse_settings(text)
        except (TypeError, ValueError) as error:
            raise CatalogueError(f"{self.path}: the stored settings are corrupt") from error

    def is_converting_to(self, settings: Settings) -> bool:
        """Return whether the staged embeddings have `settings`."""
        return self._database.fetch_value("SELECT staged_json FROM state") == settings.to_json()

    def start_conversion(self, settings: Settings) -> None:
        """Accept staged embeddings with `settings`, and discard any with other settings."""
        if not self.is_converting_to(settings):
            self._clear_blobs(BlobTable.STAGED_EMBEDDINGS)
            self._database.execute_sql("UPDATE state SET staged_json = ?", settings.to_json())

    def finish_conversion(self, settings: Settings) -> None:
        """Replace the settings and all embeddings with the staged ones."""
        execute, text = self._database.execute_sql, settings.to_json()
        source, destination = BlobTable.STAGED_EMBEDDINGS, BlobTable.EMBEDDINGS
        self._clear_blobs(destination)
        execute(f"INSERT INTO {destination} SELECT * FROM {source}")
        execute("UPDATE checksums SET table_name = ? WHERE table_name = ?", destination, source)
        self._clear_blobs(source)
        execute("UPDATE settings SET json = ?", text)
        checksum = compute_row_checksum([text])
        execute("UPDATE state SET settings_checksum = ?, staged_json = NULL", checksum)

    # Reading tracks. `find_*` methods also return corrupt tracks, so that they can be repaired.

    def count_tracks(self) -> int:
        """Return the number of tracks."""
        return self._database.fetch_value("SELECT count(*) FROM tracks")

    def list_tracks(self) -> list[StoredTrack]:
        """List all tracks, in id order."""
        return self._require_intact(self.find_all_tracks())

    def get_track(self, track_id: int) -> StoredTrack | None:
        """Return the track with `track_id`, if any."""
        tracks = self._select_tracks("id = ?", track_id) if 0 < track_id < MAX_TRACK_ID else []
        return next(iter(self._require_intact(tracks)), None)

    def find_all_tracks(self) -> list[StoredTrack]:
        """Find all tracks, in id order."""
        return self._select_tracks("1")

    def find_tracks_at(self, file: FileInfo) -> list[StoredTrack]:
        """Find the tracks with the path or the target of `file`."""
        return self._select_tracks("path = ? OR target = ?", *map(os.fsencode, file[:2]))

    def find_tracks_under(self, path: str) -> list[StoredTrack]:
        """Find the track at `path`, or the tracks in the directory `path`."""
        conditions, parameters = [], list[bytes]()
        for column, name in ("path", os.path.abspath(path)), ("target", os.path.realpath(path)):
            prefix = os.fsencode(os.path.join(name, ""))
            conditions.append(f"{column} = ? OR ({column} > ? AND {column} < ?)")
            parameters += os.fsencode(name), prefix, prefix[:-1] + bytes([prefix[-1] + 1])
        return self._select_tracks(" OR ".join(conditions), *parameters)

    def find_tracks_by_hash(self, audio_hash: bytes, *, limit: int = -1) -> list[StoredTrack]:
        """Find the tracks with `audio_hash`."""
        return self._select_tracks("audio_hash = ?", audio_hash, limit=limit)

    def find_track_ids_by_length(self, min_steps: int, max_steps: int) -> list[int]:
        """Find the tracks whose binary fingerprints have from `min_steps` to `max_steps`."""
        sql = "SELECT id FROM tracks WHERE n_steps BETWEEN ? AND ?"
        return [track_id for (track_id,) in self._database.execute_sql(sql, min_steps, max_steps)]

    def find_hashes_by_size(self, size: int) -> set[bytes]:
        """Find the audio hashes of some tracks whose files had `size` bytes."""
        sql = f"SELECT audio_hash FROM tracks WHERE size = ? LIMIT {MAX_CANDIDATE_HASHES}"
        return {audio_hash for (audio_hash,) in self._database.execute_sql(sql, size)}

    def list_indexed_tracks(self, table: BlobTable) -> set[IndexedTrack]:
        """List the tracks that an up-to-date index of `table` contains."""
        sql = """SELECT tracks.id, n_steps, coalesce(checksum, audio_hash) FROM tracks
            LEFT JOIN checksums ON checksums.id = tracks.id AND table_name = ?"""
        tracks = set()
        for track_id, n_steps, checksum in self._database.execute_sql(sql, table):
            is_valid = isinstance(n_steps, int) and 0 <= n_steps < MAX_STEP_COUNT
            if not (is_valid and 0 < track_id < MAX_TRACK_ID):
                raise self.make_corruption_error(track_id)
            if not isinstance(checksum, int):  # Format 1 has only the audio hash.
                checksum = compute_row_checksum([checksum])
            tracks.add(IndexedTrack(track_id, n_steps, checksum))
        return tracks

    # Reading blobs

    def count_blobs(self, table: BlobTable) -> int:
        """Return the number of tracks that have a blob in `table`."""
        return self._database.fetch_value(
            "SELECT count(*) FROM checksums WHERE table_name = ?", table
        )

    def select_intact_ids(
        self, tracks: Iterable[StoredTrack], optional_tables: Iterable[BlobTable] = ()
    ) -> set[int]:
        """Select the tracks whose rows and blobs, including optional ones, exist and are intact."""
        track_ids = {stored.track.id for stored in tracks if not stored.is_corrupt}
        for table in BlobTable.BINARY_FINGERPRINTS, BlobTable.EMBEDDINGS, *optional_tables:
            batches = self._select_blobs(table, sorted(track_ids))
            track_ids = {i for blobs in batches for i, data in blobs.items() if data is not None}
        return track_ids

    def is_intact(self, stored: StoredTrack) -> bool:
        """Return whether a track's row, binary fingerprint and embedding match their checksums."""
        return bool(self.select_intact_ids([stored]))

    def iter_blobs(
        self, table: BlobTable, track_ids: Iterable[int] | None = None
    ) -> Iterator[dict[int, bytes]]:
        """Yield batches of the blobs in `table` by track id, for `track_ids` or for all tracks."""
        if track_ids is None:
            rows = self._database.execute_sql("SELECT id FROM tracks ORDER BY id")
            track_ids = (track_id for (track_id,) in rows)
        for batch in self._select_blobs(table, track_ids):
            blobs = {}
            for track_id, data in batch.items():
                if data is None:
                    raise self.make_corruption_error(track_id)
                blobs[track_id] = data
            if blobs:
                yield blobs

    def load_blob(self, table: BlobTable, track_id: int) -> bytes:
        """Load a track's blob, which is empty if the track has none or was removed."""
        return next(self.iter_blobs(table, [track_id]), {}).get(track_id, b"")

    def load_binary_fingerprint(self, track_id: int) -> np.ndarray:
        """Load a track's sub-fingerprints: uint8 of shape (n_steps, 16), or empty if removed."""
        data = self.load_blob(BlobTable.BINARY_FINGERPRINTS, track_id)
        if len(data) % SUBFINGERPRINT_SIZE:
            raise self.make_corruption_error(track_id)
        return np.frombuffer(data, np.uint8).reshape(-1, SUBFINGERPRINT_SIZE)

    def iter_embeddings(self, track_ids: Iterable[int]) -> Iterator[tuple[list[int], np.ndarray]]:
        """Yield batches of track ids and their embeddings: float32 of shape (n_tracks, width)."""
        width = get_embedding_width(self.settings)
        for blobs in self.iter_blobs(BlobTable.EMBEDDINGS, track_ids):
            embeddings = np.full((len(blobs), width), np.nan, np.float32)
            for row, data in zip(embeddings, blobs.values(), strict=True):
                if len(data) == row.nbytes:
                    row[:] = np.frombuffer(data, EMBEDDING_DTYPE)
            if not (is_valid := (np.abs(embeddings) < MAX_EMBEDDING_VALUE).all(axis=1)).all():
                raise self.make_corruption_error(list(blobs)[is_valid.argmin()])
            yield list(blobs), embeddings

    def load_embedding(self, track_id: int) -> np.ndarray:
        """Load a track's embedding, which is empty if the track was removed."""
        return next((rows[0] for _, rows in self.iter_embeddings([track_id])), np.empty(0))

    def load_features(self, stored: StoredTrack) -> TrackFeatures:
        """Load the features of a track."""
        track = stored.track
        arrays = self.load_binary_fingerprint(track.id), self.load_embedding(track.id)
        return TrackFeatures(track.format, track.duration, track.bit_rate, stored.silent, *arrays)

    # Writing

    def write_track(
        self,
        file: FileInfo,
        tags: Tags,
        audio_hash: bytes,
        features: TrackFeatures,
        previous: StoredTrack | None = None,
    ) -> Track:
        """Insert a track, or overwrite `previous` and keep its id."""
        if previous:
            self._allow_modification(previous)
        bits = features.binary_fingerprint
        values = (
            previous and previous.track.id,
            *_encode_file(file),
            *tags,
            audio_hash,
            features.format,
        )
        values += (features.duration, features.bit_rate, len(bits), features.silent)
        columns = f"{FILE_COLUMNS}, {AUDIO_COLUMNS}"
        placeholders = ", ".join(f"?{number}" for number in range(2, len(values) + 1))
        sql = f"""INSERT INTO tracks (id, {columns}) VALUES (?1, {placeholders})
            ON CONFLICT (id) DO UPDATE SET ({columns}) = ({placeholders}) RETURNING id"""
        track_id = int(self._database.fetch_value(sql, *values))
        self.write_blob(BlobTable.BINARY_FINGERPRINTS, track_id, bits.tobytes())
        self.write_blob(BlobTable.EMBEDDINGS, track_id, encode_embedding(features.embedding))
        return self._write_source(track_id, file)

    def relink_track(self, track_id: int, file: FileInfo, tags: Tags) -> Track:
        """Replace the file and the tags of a track."""
        sql = f"UPDATE tracks SET ({FILE_COLUMNS}) = (?, ?, ?, ?, ?, ?, ?, ?) WHERE id = ?"
        self._database.execute_sql(sql, *_encode_file(file), *tags, track_id)
        return self._write_source(track_id, file)

    def write_blob(self, table: BlobTable, track_id: int, data: bytes) -> None:
        """Store a track's blob with its checksum."""
        self._database.insert_row(table, track_id, data)
        self._database.insert_row("checksums", track_id, table, compute_checksum(data))

    def delete_tracks(self, tracks: Iterable[StoredTrack]) -> None:
        """Delete tracks with all their blobs."""
        for stored in tracks:
            self._allow_modification(stored)
            self._database.execute_sql("DELETE FROM tracks WHERE id = ?", stored.track.id)

    def make_corruption_error(self, track_id: int) -> CatalogueError:
        """Make the error for a track whose stored values OmniPulse cannot have written."""
        tracks = self._select_tracks("id = ?", track_id)
        return CatalogueError(
            f"{self.path}: the stored data of {tracks[0].file.path if tracks else track_id} is "
            "corrupt; `add` the file again to repair it, or `remove` it"
        )

    def _allow_modification(self, stored: StoredTrack) -> None:
        if stored.is_corrupt:  # SQLite refuses to modify a row that disagrees with its indexes.
            self._database.execute_sql("REINDEX tracks")

    def _write_source(self, track_id: int, file: FileInfo) -> Track:
        self._database.insert_row("sources", track_id, file.volume, file.inode, file.stream)
        return schema.write_row_checksum(self._database, track_id).track

    def _clear_blobs(self, table: BlobTable) -> None:
        self._database.execute_sql(f"DELETE FROM {table}")
        self._database.execute_sql("DELETE FROM checksums WHERE table_name = ?", table)

    def _require_intact(self, tracks: list[StoredTrack]) -> list[StoredTrack]:
        for stored in tracks:
            if stored.is_corrupt:
                raise self.make_corruption_error(stored.track.id)
        return tracks

    def _select_tracks(
        self, condition: str, *parameters: object, limit: int = -1
    ) -> list[StoredTrack]:
        # The subquery makes SQLite read every column from the table, and none from an index.
        sql = f"""SELECT t.*, checksum FROM ({schema.TRACK_ROWS}) AS t
            LEFT JOIN checksums ON checksums.id = t.id AND table_name = 'tracks'
            WHERE t.id IN (SELECT id FROM tracks WHERE {condition} LIMIT ?) ORDER BY t.id"""
        rows = self._database.execute_sql(sql, *parameters, limit)
        return [StoredTrack.from_row(row[:-1], row[-1]) for row in rows]

    def _select_blobs(
        self, table: BlobTable, track_ids: Iterable[int]
    ) -> Iterator[dict[int, bytes | None]]:
        """Yield batches of blobs by track id, with None for a blob that is corrupt or lost."""
        for batch in batched(track_ids, BATCH_SIZE, strict=False):
            sql = f"""SELECT tracks.id, CAST(data AS BLOB), checksum FROM tracks
                LEFT JOIN {table} USING (id)
                LEFT JOIN checksums ON checksums.id = tracks.id AND table_name = '{table}'
                WHERE tracks.id IN ({", ".join("?" * len(batch))}) ORDER BY tracks.id"""
            yield {
                track_id: data if checksum in (None, compute_checksum(data or b"")) else None
                for track_id, data, checksum in self._database.execute_sql(sql, *batch)
                if (data, checksum) != (None, None)
            }


def _encode_file(file: FileInfo) -> tuple[object, ...]:
    return *map(os.fsencode, (file.path, file.target, file.root)), file.size, file.mtime_ns
