"""A connection that follows its file when that is replaced, and waits for locks interruptibly."""

import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from omnipulse.errors import CatalogueError

APPLICATION_ID = int.from_bytes(b"OmnP")
LOCK_TIMEOUT_S = 120
BUSY_TIMEOUT_S = 0.1  # SQLite waits in C, where Python cannot handle Ctrl-C.

type FileSignature = tuple[int, ...]  # empty if the file does not exist


class Database:
    """One SQLite file, shared by threads. Every SQLite error is raised as a `CatalogueError`.

    It uses the rollback journal rather than WAL, so that a catalogue stays one file, which can be
    copied, kept on a read-only drive, or read over a network.

    Parameters
    ----------
    initialize : callable
        Prepares each new connection. An empty file is replaced by a database in memory.
    missing_ok : bool
        Treat a nonexistent file as an empty one.
    """

    def __init__(
        self, path: str, initialize: Callable[[Database], None], *, missing_ok: bool
    ) -> None:
        self.path = path
        self.real_path = os.path.realpath(path)  # valid in any working directory
        self.signature: FileSignature | None = None  # of the file when it was last opened
        self._initialize, self._missing_ok = initialize, missing_ok
        self._connection = _open_connection(":memory:")
        self._may_reopen = True
        self._lock = threading.RLock()

    def close(self) -> None:
        """Close the file."""
        with self._lock:
            self._may_reopen = False
            self._connection.close()

    def create_file(self) -> None:
        """Create and initialise the file, if it does not exist or is empty."""
        with self._lock, self._translate_errors():
            if not self.fetch_value("SELECT file FROM pragma_database_list() WHERE seq = 0"):
                Path(self.real_path).parent.mkdir(parents=True, exist_ok=True)
                self._open_file(create=True)

    def require_file(self) -> None:
        """Raise `CatalogueError` if the file does not exist."""
        if not os.path.exists(self.real_path):
            raise CatalogueError(f"{self.path}: no such catalogue; create one with `add`")

    def execute_sql(self, sql: str, *parameters: object) -> list[Any]:
        """Run one statement, and return its rows."""
        deadline = time.monotonic() + LOCK_TIMEOUT_S
        with self._lock, self._translate_errors():
            # SQLite does not detect a file that was renamed or copied over the open one.
            may_reopen = self._may_reopen and not self._connection.in_transaction
            if may_reopen and self._read_signature() != self.signature:
                self._open_file(create=False)
            while True:
                try:
                    return self._connection.execute(sql, parameters).fetchall()
                except sqlite3.OperationalError as error:
                    is_locked = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
                    if not is_locked or time.monotonic() > deadline:
                        raise

    def fetch_value(self, sql: str, *parameters: object) -> Any:
        """Run one statement, and return its first value, or None if it has no rows."""
        rows = self.execute_sql(sql, *parameters)
        return rows[0][0] if rows else None

    def insert_row(self, table: str, *values: object) -> None:
        """Insert a row, or replace the one with the same key."""
        self.execute_sql(f"REPLACE INTO {table} VALUES ({', '.join('?' * len(values))})", *values)

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Write atomically, after waiting for any other writer."""
        with self._lock, self._translate_errors():
            try:
                self.execute_sql("BEGIN IMMEDIATE")
                yield
                self.execute_sql("COMMIT")
                if self._may_reopen:  # This connection's own write needs no reopening.
                    self.signature = self._read_signature()
            finally:
                self._connection.rollback()

    def _open_file(self, *, create: bool) -> None:
        self.signature, signature = None, self._read_signature()
        if signature:
            self._missing_ok = False
            self._reject_foreign_file()
        elif not (create or self._missing_ok):
            self.require_file()
        self._may_reopen = False
        try:
            if signature or create:
                self._replace_connection(format_uri(self.real_path, f"mode=rw{'c' * create}"))
            is_empty = not (create or (signature and self.fetch_value("PRAGMA page_count")))
            if is_empty:
                self._replace_connection(":memory:")
            self._initialize(self)  # which may modify the file
        finally:
            self._may_reopen = True
        self.signature = signature if is_empty else self._read_signature()

    def _replace_connection(self, uri: str) -> None:
        previous, self._connection = self._connection, _open_connection(uri)
        previous.close()

    def _read_signature(self) -> FileSignature:
        try:
            status = os.stat(self.real_path)
        except FileNotFoundError:
            return ()
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _reject_foreign_file(self) -> None:
        """Check the file without locking or recovery, which could modify another program's file."""
        is_foreign = not os.path.isfile(self.real_path)
        if not is_foreign and os.path.getsize(self.real_path):
            with closing(_open_connection(format_uri(self.real_path, "immutable=1"))) as connection:
                try:
                    (application_id,) = connection.execute("PRAGMA application_id").fetchone()
                    is_foreign = application_id != APPLICATION_ID
                except sqlite3.DatabaseError as error:
                    # Without recovery, a catalogue appears corrupt in the middle of a write.
                    is_foreign = error.sqlite_errorcode == sqlite3.SQLITE_NOTADB
        if is_foreign:
            raise CatalogueError(f"{self.path}: not an OmniPulse catalogue")

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise CatalogueError(f"{self.path}: {error}") from error
        except OSError as error:
            raise CatalogueError(f"{self.path}: {error.strerror}") from error


def format_uri(path: str, query: str) -> str:
    """Return the SQLite URI of `path`.

    Separators are escaped too: SQLite rejects the authority that a UNC path would otherwise have.
    """
    return f"file:{quote(os.fsencode(path), safe='')}?{query}"


def _open_connection(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        uri, timeout=BUSY_TIMEOUT_S, uri=True, isolation_level=None, check_same_thread=False
    )
    connection.setconfig(sqlite3.SQLITE_DBCONFIG_ENABLE_FKEY)
    # Corrupt text must reach the checksum, so that the error can name its track.
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection
