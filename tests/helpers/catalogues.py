"""Modify and query a test catalogue, with file names in place of paths."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

import omnipulse as op
from helpers import RATE
from helpers.cli import invoke_cli_json
from helpers.synthesis import synthesize_music
from omnipulse.catalogue.store.database import Database
from omnipulse.catalogue.store.schema import FORMAT_2_TABLES

TUNES = [synthesize_music(6, seed=seed) for seed in range(4)]


def add_files(db, *arguments):
    """Run `add`, and map each file name to its change."""
    rows = invoke_cli_json("add", *arguments, "--db", db)
    return {Path(row["track"]).name: row["change"] for row in rows}


def list_names(db):
    """Run `list`, and return the file names."""
    return [Path(row["track"]).name for row in invoke_cli_json("list", "--db", db)]


def identify_tune(db, seed):
    """Return the file names that match an excerpt of ``TUNES[seed]``."""
    with op.Catalogue(db, create=False) as catalogue:
        matches = catalogue.identify(TUNES[seed][RATE : 4 * RATE], sample_rate=RATE)
    return [Path(match.track).name for match in matches]


def execute_sql(db, script):
    """Modify a catalogue file directly."""
    with closing(sqlite3.connect(db)) as connection:
        connection.executescript(script)


def fail_if_called(monkeypatch, owner, name):
    """Replace the function `name` of `owner` with one that fails the test."""
    monkeypatch.setattr(owner, name, lambda *_, **__: pytest.fail(f"{name} was called"))


def query_sql(db, sql):
    """Read a catalogue file directly."""
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(sql).fetchall()


def downgrade_to_format_1(db):
    """Drop the tables that format 2 added."""
    statements = [f"DROP TABLE {name};" for name in FORMAT_2_TABLES]
    execute_sql(db, f"{' '.join(statements)} PRAGMA user_version = 1")


def record_crash_images(monkeypatch, db, directory):
    """Return a list that receives what a kill would leave of `db` after each write statement."""
    images, execute = [], Database.execute_sql

    def execute_and_copy(database, sql, *parameters):
        is_write = database.real_path == str(db) and not sql.startswith("SELECT")
        if is_write:
            execute(database, "PRAGMA cache_size = 1")  # so that a transaction reaches the file
        rows = execute(database, sql, *parameters)
        if is_write:
            images.append(directory / f"crash-{len(images)}.db")
            for suffix in "", "-journal":
                with suppress(FileNotFoundError):
                    shutil.copy(f"{db}{suffix}", f"{images[-1]}{suffix}")
        return rows

    monkeypatch.setattr(Database, "execute_sql", execute_and_copy)
    return images


@contextmanager
def copy_read_only(db):
    """Yield a copy of `db` that can be neither modified nor given a journal or a cache."""
    user_id = os.geteuid()
    with tempfile.TemporaryDirectory() as directory:
        copy = shutil.copy(db, directory)
        os.chmod(copy, 0o444)
        os.chmod(directory, 0o555)
        os.seteuid(user_id or 65534)  # Permissions do not apply to root.
        try:
            yield Path(copy)
        finally:
            os.seteuid(user_id)
