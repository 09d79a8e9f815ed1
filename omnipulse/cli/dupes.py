"""The ``dupes`` command, which lists the tracks that share audio."""

from collections.abc import Iterator

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import (
    Column,
    OutputFormat,
    Record,
    format_count,
    format_duration,
    format_interval,
    format_track_path,
    print_records,
    print_status,
)
lazy from omnipulse.catalogue.serialization import serialize_duplicate, serialize_duplicate_group

CSV_FIELDS = ("a", "b", "kind", "keep", "verified", "score", "reason")
RELATIONS = {"same": "same", "contains": "contained", "variant": "variant", "overlap": "overlap"}


def _format_path(track: Record) -> str:
    return f"{track['track']} (changed)" if track["changed"] else format_track_path(track)


COLUMNS = (
    Column("group", "{group}"),
    Column("length", lambda row: format_duration(row["duration"])),
    Column("kbit/s", lambda row: round(row["bit_rate"] / 1000)),
    Column("format", "{format}", "left"),
    Column("relation", "{relation}", "left"),
    Column("difference", "{difference}", "left"),
    Column("track", _format_path, "left"),
)


@click.command("dupes")
@options.dbs
@options.add_format_options(
    "json", "csv", "paths", paths="Print only the files that are safe to delete, one per line."
)
@options.add_batch_options
def list_duplicates(dbs: tuple[str, ...], output_format: OutputFormat, batch: op.Batch) -> None:
    """List the tracks that share audio, and which copy to keep. Nothing is deleted.

    Each pair is verified on the audio. In a group, a file marked "same" has nothing audible that
    the file marked "keep" lacks. Every other file differs.

    \b
    Examples:
      omnipulse dupes --db music.db
      omnipulse dupes --db music.db --paths > redundant.txt
    """
    with op.Catalogue(*dbs, create=False) as catalogue:
        pairs = catalogue.duplicates(**batch)
    if output_format in ("json", "csv"):
        print_records(map(serialize_duplicate, pairs), output_format, csv_fields=CSV_FIELDS)
        return
    groups = op.group_duplicates(pairs)
    deletable = [{"track": track.track} for group in groups for track in group.deletable]
    if output_format == "paths":
        print_records(deletable, output_format)
        return
    print_records(_iter_table_rows(groups), output_format, columns=COLUMNS)
    pair_count, file_count = format_count(len(pairs), "pair"), format_count(len(deletable), "file")
    print_status(f"{pair_count} of tracks with shared audio; {file_count} safe to delete")


def _iter_table_rows(groups: list[op.DuplicateGroup]) -> Iterator[Record]:
    for number, group in enumerate(groups, 1):
        if number > 1:
            yield {}
        record = serialize_duplicate_group(group)
        yield record["keep"] | {"group": number, "relation": "keep" if group.deletable else ""}
        for pair, member in zip(group.pairs, record["members"], strict=True):
            relation = RELATIONS[pair.kind] if pair.verified else "unverified"
            yield member | {
                "group": number,
                "relation": relation,
                "difference": _format_difference(pair),
            }


def _format_difference(pair: op.Duplicate) -> str:
    """Format the reason of a pair and, for a partial match, its interval in the group's head."""
    if pair.kind in ("same", "variant"):
        return pair.reason
    span, other_count = pair.spans[0], len(pair.spans) - 1
    interval = f"at {format_interval(span.a_start, span.a_end)}" + f" +{other_count}" * bool(
        other_count
    )
    return ", ".join(filter(None, (pair.reason, interval)))
