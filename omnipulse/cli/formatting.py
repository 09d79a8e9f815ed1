"""Print results and messages, escaping file names and tags for terminals and spreadsheets."""

import csv
import io
import json
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import click
lazy from tabulate import tabulate
lazy from tqdm import tqdm

from omnipulse.errors import OmniPulseError

type OutputFormat = Literal["table", "json", "csv", "labels", "paths"]
type Record = Mapping[str, Any]
"""One result, as one line of ``--json`` holds it."""

# Control characters, bidirectional overrides, and the surrogates of a name that is not UTF-8.
UNSAFE_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
FORMULA_PREFIXES = tuple("=+-@\t\r")
PATH_FIELDS = frozenset({"query", "track", "file", "a", "b", "keep"})
ERROR_REPORTED_KEY = "omnipulse.error_reported"


@dataclass(frozen=True)
class Column:
    """A table column.

    Attributes
    ----------
    cell : str or callable
        A `str.format` template over a record's keys, or a function of the record. The cell is
        empty if the record lacks a key that it needs, or if a template's value is None.
    """

    header: str
    cell: str | Callable[[Record], object]
    align: Literal["left", "right"] = "right"

    def format_cell(self, record: Record) -> str:
        """Return this column's escaped text for `record`."""
        try:
            if isinstance(self.cell, str):
                present = {key: value for key, value in record.items() if value is not None}
                return escape_control_characters(self.cell.format_map(present))
            return escape_control_characters(self.cell(record))
        except KeyError:
            return ""


def print_records(
    records: Iterable[Record],
    output_format: OutputFormat,
    *,
    columns: Sequence[Column] = (),
    csv_fields: Sequence[str] = (),
    make_label: Callable[[Record], tuple[float, float, str]] | None = None,
) -> None:
    """Print `records` to stdout in `output_format`, escaped as that format requires.

    Every format except the table is flushed record by record.

    Parameters
    ----------
    columns
        The columns of ``"table"``.
    csv_fields
        The keys that ``"csv"`` prints, in order. Those in `PATH_FIELDS` are escaped as paths.
        The header is omitted if stdout is a file that already has content.
    make_label
        Returns a record's start and end in seconds and its text, for ``"labels"``.
    """
    if output_format == "table":
        _print_table(records, columns)
        return
    if output_format == "csv" and not _is_appending():
        _print_csv_row(csv_fields)
    for record in records:
        if output_format == "json":
            print_json(record)
        elif output_format == "csv":
            _print_csv_row(escape_csv_cell(field, record[field]) for field in csv_fields)
        elif output_format == "paths":
            _print_path(record["track"])
        elif make_label:
            start_s, end_s, text = make_label(record)
            print_line(f"{start_s:.3f}\t{end_s:.3f}\t{escape_control_characters(text)}")


def _print_table(records: Iterable[Record], columns: Sequence[Column]) -> None:
    rows = []
    try:
        for record in records:
            rows.append([column.format_cell(record) for column in columns])
    finally:  # An interrupted batch still prints the rows that it completed.
        if rows:
            headers = [column.header for column in columns]
            alignments = [column.align for column in columns]
            print_line(tabulate(rows, headers, disable_numparse=True, colalign=alignments))


def _is_appending() -> bool:
    """Return whether stdout is a non-empty regular file, as with ``>> log.csv``."""
    try:
        status = os.fstat(sys.stdout.fileno())
    except io.UnsupportedOperation:  # An in-memory stream has no file descriptor.
        return False
    return stat.S_ISREG(status.st_mode) and status.st_size > 0


def _print_csv_row(cells: Iterable[object]) -> None:
    line = io.StringIO()
    csv.writer(line, lineterminator="").writerow(cells)
    print_line(line.getvalue())


def _print_path(path: str) -> None:
    """Print the exact bytes of `path` to a pipe, and its escaped form to a terminal."""
    path = _escape_path_prefix(path)
    needs_escaping = sys.stdout.isatty() or "\n" in path
    print_line(escape_control_characters(path) if needs_escaping else os.fsencode(path))


def print_json(record: Record) -> None:
    """Print `record` as one line of JSON."""
    print_line(json.dumps(record))


def print_line(text: str | bytes = "") -> None:
    """Write one line to stdout, unescaped, and flush it."""
    try:
        click.echo(text)
    except BrokenPipeError:  # Click handles this by exiting without a message.
        raise
    except OSError as error:
        sys.stdout = io.StringIO()  # Otherwise Python retries the failed flush at exit.
        raise OmniPulseError(f"the output cannot be written: {error.strerror}") from error


def print_status(message: object) -> None:
    """Write one escaped line to stderr, without corrupting a progress bar."""
    tqdm.write(escape_control_characters(message), sys.stderr)


def report_error(error: Exception) -> None:
    """Print `error` to stderr, and make the exit status 1."""
    print_status(f"error: {error}")
    click.get_current_context().meta[ERROR_REPORTED_KEY] = True


def has_reported_error() -> bool:
    """Return whether the current command has called `report_error`."""
    return ERROR_REPORTED_KEY in click.get_current_context().meta


def show_warning(message: Warning | str, *_: object, **__: object) -> None:
    """Replace `warnings.showwarning`, omitting the source location."""
    print_status(f"warning: {message}")


def escape_control_characters(text: object) -> str:
    """Replace the characters that a terminal would interpret with backslash escapes."""
    return UNSAFE_CHARACTERS.sub(lambda match: ascii(match[0])[1:-1], str(text))


def escape_csv_cell(field: str, value: object) -> object:
    """Escape control characters in `value`, and any prefix that starts a spreadsheet formula."""
    if not isinstance(value, str):
        return value
    if field in PATH_FIELDS:
        value = _escape_path_prefix(value)
    elif value.startswith(FORMULA_PREFIXES):
        value = f"'{value}"
    return escape_control_characters(value)


def _escape_path_prefix(path: str) -> str:
    """Prefix ``./`` to a path that would parse as a spreadsheet formula or a command option."""
    return os.path.join(".", path) if path != "-" and path.startswith(FORMULA_PREFIXES) else path


def format_duration(seconds: float) -> str:
    """Format `seconds` as ``M:SS.s``, or as ``H:MM:SS.s`` from one hour up."""
    minutes, tenths = divmod(round(abs(seconds) * 10), 600)
    prefix = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{'-' if seconds <= -0.05 else ''}{prefix}:{tenths / 10:04.1f}"


def format_interval(start_s: float, end_s: float) -> str:
    """Format a time interval as ``M:SS.s-M:SS.s``."""
    return f"{format_duration(start_s)}-{format_duration(end_s)}"


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 track" or "2 tracks"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def format_tags(record: Record) -> str:
    """Format the tags of a track, match or play as "artist - title", omitting absent ones."""
    return " - ".join(filter(None, (record["artist"], record["title"])))


def format_track_name(record: Record) -> str:
    """Format the path of a match or play, followed by its tags if it has any."""
    tags = format_tags(record)
    return f"{record['track']} ({tags})" if tags else record["track"]


def format_track_path(record: Record) -> str:
    """Format the path of a track, marked if its file is missing."""
    return f"{record['track']} (missing)" if record["missing"] else record["track"]
