"""The ``rank`` command, which lists the sounds nearest to a query."""

import re
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import (
    Column,
    OutputFormat,
    Record,
    print_json,
    print_records,
    print_status,
)
lazy from omnipulse.catalogue.serialization import serialize_neighbours
lazy from omnipulse.similarity.fingerprints import load_or_compute_fingerprint
lazy from omnipulse.similarity.ranking import Ranking, rank_with_fingerprints
lazy from omnipulse.similarity.sounds import is_same_sound

MAX_PLOTTED_SCALOGRAMS = 4
CSV_FIELDS = ("query", "rank", "track", "distance")
COLUMNS = (
    Column("", "{rank}"),
    Column("distance", "{distance:.4f}"),
    Column("track", "{track}", "left"),
)


def _parse_time(ctx: click.Context, _: click.Parameter, text: str | None) -> float | None:
    """Convert seconds, ``M:SS`` or ``H:MM:SS`` to seconds."""
    if text is None:
        return None
    if not re.fullmatch(r"(\d+:){0,2}(\d+\.?\d*|\.\d+)", text):
        raise click.BadParameter(f"expected seconds or [H:]M:SS, got {text!r}")
    return sum(float(part) * 60**power for power, part in enumerate(reversed(text.split(":"))))


@click.command("rank")
@click.argument("query")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.dbs
@click.option("--top", type=click.IntRange(1), default=10, metavar="N", show_default=True,
              help="Number of results.")  # fmt: skip
@click.option("--start", callback=_parse_time, metavar="TIME",
              help="Use QUERY from this time, in seconds or as M:SS.")  # fmt: skip
@click.option("--end", callback=_parse_time, metavar="TIME", help="Use QUERY up to this time.")
@click.option("--exclude-self", is_flag=True, help="Omit the file of QUERY from the results.")
@options.metric
@options.plot
@options.add_stream_option("query")
@options.add_format_options("json", "csv", "paths")
@options.add_batch_options
@options.add_settings_options
def rank_sounds(
    query: str,
    paths: tuple[str, ...],
    dbs: tuple[str, ...],
    top: int,
    metric: str,
    plot: str | None,
    output_format: OutputFormat,
    batch: op.Batch,
    settings: op.Settings | None,
    **query_options: Any,
) -> None:
    """List the files, or the tracks of a catalogue, that sound most like QUERY.

    With --db, PATH restricts the catalogue to those directories.

    \b
    Examples:
      omnipulse rank data/drum_snare_hard.flac data/ --top 5 --exclude-self
      omnipulse rank field.wav --start 1:20 --end 1:23 --db sounds.db
    """
    uses_catalogue = options.is_given("dbs") or not paths
    if uses_catalogue and metric != "sw":
        raise click.UsageError(f"a catalogue holds only the sw metric; {metric} needs audio files")
    n_plotted = min(top, MAX_PLOTTED_SCALOGRAMS) if plot else 0
    with options.open_figure(plot) as figure:
        if uses_catalogue:
            with options.open_catalogue(dbs, settings) as catalogue:
                ranking, result = _rank_catalogue(
                    catalogue, query, paths, top, n_plotted, **query_options
                )
        else:
            ranking = rank_with_fingerprints(
                query, paths, n_plotted, metric=metric, settings=settings, **query_options, **batch
            )
            result = {"query": query, "matches": list(map(asdict, ranking.matches[:top]))}
        if figure is not None:
            op.plots.ranking_figure(
                ranking.query, ranking.matches[:top], ranking.nearest, figure, metric=metric
            )
    if output_format == "json":
        print_json(result)
    else:
        matches = enumerate(result["matches"], 1)
        rows = ({"query": query, "rank": rank, **match} for rank, match in matches)
        print_records(rows, output_format, columns=COLUMNS, csv_fields=CSV_FIELDS)


def _rank_catalogue(
    catalogue: op.Catalogue,
    query: str,
    directories: tuple[str, ...],
    top: int,
    n_plotted: int,
    *,
    start: float | None,
    end: float | None,
    exclude_self: bool,
) -> tuple[Ranking, Record]:
    """Rank a catalogue, and fingerprint the `n_plotted` nearest files if they are readable."""
    fingerprint = load_or_compute_fingerprint(query, catalogue.settings, start=start, end=end)
    nearest = catalogue.nearest(
        fingerprint, top=top, exclude_self=exclude_self, directories=directories or None
    )
    if not len(catalogue):
        print_status("the catalogue is empty")
    matches = [op.Neighbour(track.track, distance) for track, distance in nearest]
    other_paths = [match.track for match in matches if not is_same_sound(query, match.track)]
    plotted = []
    for path in other_paths[:n_plotted]:
        with suppress(op.AudioError):
            plotted.append(load_or_compute_fingerprint(path, catalogue.settings))
    return Ranking(fingerprint, matches, plotted), serialize_neighbours(query, nearest)
