"""The ``identify`` command, which names the track that a clip comes from."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import (
    Column,
    OutputFormat,
    Record,
    format_duration,
    format_interval,
    format_track_name,
    print_records,
)
lazy from omnipulse.audio.input_file import get_selected_stream
lazy from omnipulse.catalogue.serialization import serialize_matches

COLUMNS = (
    Column("score", "{score:.2f}"),
    Column("offset", "{offset}"),
    Column("tempo", "{tempo:.2f}"),
    Column("pitch", "{pitch:+.1f}"),
    Column("matched", "{matched}"),
    Column("clip", "{query}", "left"),
    Column("track", "{track}", "left"),
)
NO_MATCH_MESSAGES = {
    None: "not in the catalogue",
    "silent": "silent",
    "too short": "too short to identify",
    "featureless": "featureless: under a second of sound other than silence, hum or noise",
}


@click.command("identify")
@options.paths
@options.dbs
@options.add_stream_option("paths")
@options.add_format_options("json")
@options.jobs
@options.scheduler
def identify_clips(
    paths: tuple[str, ...],
    dbs: tuple[str, ...],
    output_format: OutputFormat,
    jobs: int | None,
    scheduler: str | None,
) -> None:
    """Name the track that each clip comes from, and the offset in it. - reads standard input.

    \b
    Example:
      omnipulse identify clip.m4a --db music.db
    """
    if "-" in paths and (len(paths) > 1 or scheduler):
        raise click.UsageError("standard input (-) is identified on its own, without --scheduler")
    if "-" in paths and sys.stdin.isatty():
        raise click.UsageError("- reads audio from a pipe, and standard input is a terminal")
    batch = options.make_batch_options(jobs)
    with ExitStack() as stack:
        if scheduler:
            results = stack.enter_context(op.Cluster(scheduler)).identify_all(paths, dbs, **batch)
        else:
            catalogue = stack.enter_context(op.Catalogue(*dbs, create=False))
            if "-" in paths:
                clip = op.select_stream(sys.stdin.buffer, get_selected_stream(paths[0]))
                results = iter([("-", catalogue.identify(clip))])
            else:
                results = catalogue.identify_all(paths, **batch)
        records: Iterable[Record] = (serialize_matches(*result) for result in results)
        if output_format == "table":
            records = _iter_table_rows(records)
        print_records(records, output_format, columns=COLUMNS)


def _iter_table_rows(results: Iterable[Record]) -> Iterator[Record]:
    """Yield one row per match, and one for each clip without a match."""
    for result in results:
        for match in result["matches"]:
            yield match | {
                "query": result["query"],
                "track": format_track_name(match),
                "offset": format_duration(match["offset"]),
                "matched": format_interval(match["query_start"], match["query_end"]),
            }
        if not result["matches"]:
            yield {"query": result["query"], "track": NO_MATCH_MESSAGES[result["reason"]]}
