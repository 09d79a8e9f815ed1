"""The tables of a catalogue, and the migration from format 1. See docs/formats.md.

Format 2 only adds tables, so a migration rewrites no stored value, and a format-1 file that
cannot be written is read through empty temporary versions of those tables.
"""

import os
from enum import StrEnum

from omnipulse.catalogue import volumes
from omnipulse.catalogue.store.database import APPLICATION_ID, Database
from omnipulse.catalogue.store.rows import StoredTrack, compute_checksum, compute_row_checksum
from omnipulse.errors import CatalogueError
from omnipulse.settings import Settings

FORMAT = 2


class BlobTable(StrEnum):
    """The tables that hold one blob for each track."""

    BINARY_FINGERPRINTS = "prints"
    EMBEDDINGS = "embeddings"
    STAGED_EMBEDDINGS = "staged_embeddings"  # under the settings of an unfinished conversion
    SEGMENTS = "segments"
    SEGMENT_SUMMARIES = "segment_summaries"


TRACK_REFERENCE = "id INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE"
BLOB_COLUMNS = f"({TRACK_REFERENCE} PRIMARY KEY, data BLOB NOT NULL)"
FORMAT_1_TABLES = {
    "settings": "(json TEXT NOT NULL)",
    # Paths are bytes, since a file name need not be valid UTF-8.
    "tracks": """(
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        path BLOB NOT NULL UNIQUE,
        target BLOB NOT NULL UNIQUE,
        root BLOB NOT NULL,
        size INTEGER NOT NULL,
        mtime_ns INTEGER NOT NULL,
        title TEXT, artist TEXT, album TEXT,
        audio_hash BLOB NOT NULL,
        format TEXT NOT NULL,
        duration REAL NOT NULL,
        bit_rate INTEGER NOT NULL,
        n_steps INTEGER NOT NULL,
        silent INTEGER NOT NULL
    )""",
    BlobTable.BINARY_FINGERPRINTS: BLOB_COLUMNS,
    BlobTable.EMBEDDINGS: BLOB_COLUMNS,
}
FORMAT_2_TABLES = {
    "state": "(catalogue_id TEXT, revision INTEGER, settings_checksum INTEGER, staged_json TEXT)",
    "sources": f"({TRACK_REFERENCE} PRIMARY KEY, volume TEXT, inode INTEGER, stream INTEGER)",
    "checksums": f"""(
        {TRACK_REFERENCE}, table_name TEXT NOT NULL, checksum INTEGER NOT NULL,
        PRIMARY KEY (id, table_name)
    ) WITHOUT ROWID""",
    BlobTable.STAGED_EMBEDDINGS: BLOB_COLUMNS,
    BlobTable.SEGMENTS: BLOB_COLUMNS,
    BlobTable.SEGMENT_SUMMARIES: BLOB_COLUMNS,
}
TRACK_ROWS = "SELECT tracks.*, volume, inode, stream FROM tracks LEFT JOIN sources USING (id)"


def prepare_schema(database: Database, settings: Settings) -> None:
    """Create the tables of an empty database with `settings`, or migrate an older format."""
    if (version := _read_format(database)) == FORMAT:
        return
    try:
        upgrade_schema(database, settings)
    except CatalogueError:
        if version != 1:
            raise
        _create_tables(database, FORMAT_2_TABLES, schema="temp")


def upgrade_schema(database: Database, settings: Settings) -> None:
    """Bring the file to the current format, in one transaction."""
    with database.open_transaction():
        version = _read_format(database)  # Another process may have upgraded it first.
        if version < 1:
            _create_format_1(database, settings)
        if version < 2:
            _migrate_to_format_2(database)


def write_row_checksum(database: Database, track_id: int) -> StoredTrack:
    """Store the checksum of a track's rows in `tracks` and `sources`, and return the track."""
    (row,) = database.execute_sql(f"{TRACK_ROWS} WHERE id = ?", track_id)
    database.insert_row("checksums", track_id, "tracks", checksum := compute_row_checksum(row))
    return StoredTrack.from_row(row, checksum)


def _read_format(database: Database) -> int:
    """Return the format number, which is 0 for an empty database."""
    sql = """SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
        FROM pragma_application_id(), pragma_user_version()"""
    ((application_id, version, table_count),) = database.execute_sql(sql)
    if not table_count:
        return 0
    if application_id != APPLICATION_ID or version < 1:
        raise CatalogueError(f"{database.path}: not an OmniPulse catalogue")
    if version > FORMAT:
        raise CatalogueError(f"{database.path}: format {version} needs a newer OmniPulse")
    return version


def _create_tables(database: Database, tables: dict[str, str], schema: str = "main") -> None:
    for name, columns in tables.items():
        database.execute_sql(f"DROP TABLE IF EXISTS temp.{name}")
        database.execute_sql(f"CREATE TABLE {schema}.{name} {columns}")


def _create_format_1(database: Database, settings: Settings) -> None:
    _create_tables(database, FORMAT_1_TABLES)
    database.execute_sql("CREATE INDEX tracks_by_hash ON tracks (audio_hash)")
    database.execute_sql("CREATE INDEX tracks_by_size ON tracks (size)")
    database.insert_row("settings", settings.to_json())
    database.execute_sql(f"PRAGMA application_id = {APPLICATION_ID}")


def _migrate_to_format_2(database: Database) -> None:
    _create_tables(database, FORMAT_2_TABLES)
    settings_checksum = compute_row_checksum([database.fetch_value("SELECT json FROM settings")])
    database.insert_row("state", os.urandom(8).hex(), 0, settings_checksum, None)
    monitor = volumes.VolumeMonitor()
    all_tracks = (StoredTrack.from_row(row, None) for row in database.execute_sql(TRACK_ROWS))
    # Without a checksum, a corrupt row still fails validation.
    tracks = [stored for stored in all_tracks if not stored.is_corrupt]
    statuses = volumes.stat_online_files([stored.file for stored in tracks])
    for stored, status in zip(tracks, statuses, strict=True):
        track_id, file = stored.track.id, stored.file
        if status:
            volume, inode = monitor.get_volume_id(file.root), volumes.get_inode(status)
            database.insert_row("sources", track_id, volume, inode, None)
        write_row_checksum(database, track_id)
        for table in BlobTable.BINARY_FINGERPRINTS, BlobTable.EMBEDDINGS:
            sql = f"SELECT CAST(data AS BLOB) FROM {table} WHERE id = ?"
            data = database.fetch_value(sql, track_id) or b""
            database.insert_row("checksums", track_id, table, compute_checksum(data))
    database.execute_sql("PRAGMA user_version = 2")
