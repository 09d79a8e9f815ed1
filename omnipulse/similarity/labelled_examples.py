"""Read labelled examples from subdirectories or from a CSV file."""

import csv
import io
import os
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

lazy import ftfy

from omnipulse.audio.discovery import SYSTEM_NAME, find_audio
from omnipulse.errors import InputError, warn

DELIMITERS = ",;\t|"
LABEL_HEADERS = ("label", "class", "category", "tag", "type")  # In order of precedence.
MAX_CSV_BYTES = 64 * 2**20
N_PROBED_ROWS = 100


class Row(NamedTuple):
    """The cells of a CSV record by column index, without the empty ones."""

    line_number: int
    cells: dict[int, str]


def read_examples(path: str) -> dict[str, list[str]]:
    """Return the audio files of each label, from the directory or CSV file at `path`."""
    return _read_subdirectories(path) if os.path.isdir(path) else _read_csv(path)


def _read_subdirectories(root: str) -> dict[str, list[str]]:
    examples: dict[str, list[str]] = defaultdict(list)
    for path in find_audio(root, fingerprints=True):
        top_level, *rest = Path(path).relative_to(root).parts or [""]
        examples[top_level if rest else ""].append(path)
    unlabelled = examples.pop("", [])
    if not examples:
        raise InputError(f"{root}: expected one subdirectory of audio files per label, found none")
    if unlabelled:
        warn(f"skipped {len(unlabelled)} outside the label subdirectories, such as {unlabelled[0]}")
    for directory in sorted(Path(root).glob("[!.]*/")):
        if directory.name not in examples and not SYSTEM_NAME.fullmatch(directory.name):
            warn(f"{directory}: skipped this label, which has no audio files")
    return {unicodedata.normalize("NFC", label): paths for label, paths in examples.items()}


def _read_csv(path: str) -> dict[str, list[str]]:
    """Read a table with one column of file names and one of labels, under an optional header."""
    text = _read_text(path)
    directories = (os.path.dirname(path), os.path.splitext(path)[0], "")
    tables = [_parse_rows(path, text, delimiter) for delimiter in DELIMITERS]
    # The delimiter and the file column are the ones under which most cells name existing files.
    file_counts = Counter(
        (table_index, column)
        for table_index, rows in enumerate(tables)
        for row in rows[:N_PROBED_ROWS]
        for column, cell in row.cells.items()
        if _locate_file(cell, directories)
    )
    if not file_counts:
        raise InputError(
            f"{path}: no row names an existing file; expected rows of FILE,LABEL, with paths that "
            "are absolute or relative to the CSV file"
        )
    (table_index, file_column), _ = file_counts.most_common(1)[0]
    rows = [row for row in tables[table_index] if file_column in row.cells]
    n_headers = _count_header_rows(rows, file_column, directories)
    headers, records = rows[:n_headers], rows[n_headers:]
    label_column = _select_label_column(path, headers, records, file_column)

    files: dict[str, Row] = {}
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    examples = defaultdict(list)
    for row in records:
        name, label = row.cells[file_column], row.cells.get(label_column)
        if any(row.cells == header.cells for header in headers):
            continue
        if label is None:
            warn(f"{path}, line {row.line_number}: skipped {name!r}, which has no label")
            continue
        file = _locate_file(name, directories) or os.path.join(directories[0], name)
        first = files.setdefault(os.path.abspath(file), row)
        if _fold_label(first.cells[label_column]) != _fold_label(label):
            raise InputError(
                f"{path}, line {row.line_number}: {name} has the label {label!r}, but "
                f"{first.cells[label_column]!r} on line {first.line_number}"
            )
        if first is row:
            spellings[_fold_label(label)][unicodedata.normalize("NFC", label)] += 1
            examples[_fold_label(label)].append(file)
    return {spellings[key].most_common(1)[0][0]: sorted(paths) for key, paths in examples.items()}


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_CSV_BYTES + 1)
        text = ftfy.guess_bytes(data[:MAX_CSV_BYTES])[0]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path}: {error}") from error
    if len(data) > MAX_CSV_BYTES or "\0" in text.rstrip("\0"):
        raise InputError(
            f"{path}: expected a directory or a CSV text file of up to {MAX_CSV_BYTES >> 20} MB; "
            "export a spreadsheet as CSV UTF-8"
        )
    return text.replace("\ufeff", "").rstrip("\0\x1a")


def _parse_rows(path: str, text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
    try:
        return [
            Row(reader.line_num, {i: cell for i, cell in enumerate(map(str.strip, cells)) if cell})
            for cells in reader
        ]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}") from error


def _locate_file(name: str, directories: tuple[str, ...]) -> str | None:
    """Return the first existing file that `name` denotes, relative to any of `directories`."""
    portable = os.path.expanduser(name.replace("\\", "/"))
    spellings = dict.fromkeys([name, *(unicodedata.normalize(f, portable) for f in ("NFC", "NFD"))])
    candidates = (os.path.join(directory, each) for directory in directories for each in spellings)
    return next(filter(os.path.isfile, candidates), None)


def _count_header_rows(rows: list[Row], file_column: int, directories: tuple[str, ...]) -> int:
    """Count the rows before the first one whose file has the extension of an existing file."""
    names = [row.cells[file_column] for row in rows]
    first_found = next(i for i, name in enumerate(names) if _locate_file(name, directories))
    extension = os.path.splitext(names[first_found])[1]
    return next(
        (i for i, name in enumerate(names) if extension and name.endswith(extension)), first_found
    )


def _select_label_column(
    path: str, headers: list[Row], records: list[Row], file_column: int
) -> int:
    """Return the column with one of LABEL_HEADERS, or else the only one besides `file_column`."""
    counts = Counter(column for row in records for column in row.cells if column != file_column)
    titles = {
        cell.casefold().removesuffix("s"): column
        for header in headers
        for column, cell in header.cells.items()
        if column in counts
    }
    for title in LABEL_HEADERS:
        if title.removesuffix("s") in titles:
            return titles[title.removesuffix("s")]
    if len(counts) == 1:
        return next(iter(counts))
    if not counts:
        raise InputError(f"{path}: expected a column of labels beside the file names, found none")
    raise InputError(
        f'{path}: {len(counts)} columns could be the labels; give one the header "label"'
    )


def _fold_label(label: str) -> str:
    """Return a key that ignores differences of case, spacing, Unicode form and final period."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().removesuffix(".").split())
