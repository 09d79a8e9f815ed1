"""The ``scan`` command, which finds every play in recordings and live streams."""

import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime

import click
lazy from tqdm import tqdm

import omnipulse as op
from omnipulse.audio.input_file import get_selected_stream
from omnipulse.cli import options
from omnipulse.cli.formatting import (
    OutputFormat,
    Record,
    escape_control_characters,
    format_count,
    format_duration,
    format_tags,
    format_track_name,
    print_line,
    print_records,
    print_status,
    report_error,
)
lazy from omnipulse.catalogue.serialization import serialize_play

# The widths are fixed because each row is printed as soon as its play ends.
TABLE_ROW = "{:>10} {:>10} {:>9} {:>9} {:>6} {:>6} {:>6} {:>6}  {}"
TABLE_HEADERS = ("start", "end", "from", "to", "score", "tempo", "pitch", "heard")


def _parse_timestamp(ctx: click.Context, _: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError as error:
        message = f"expected a time like 2027-01-31T18:00:00Z, got {text!r}"
        raise click.BadParameter(message) from error


@click.command("scan")
@options.paths
@options.dbs
@options.add_stream_option("paths")
@options.add_format_options("json", "csv", "labels")
@options.plot
@click.option(
    "--start-time",
    metavar="TIME",
    callback=_parse_timestamp,
    help="When the recording began, in ISO 8601. Local time, unless it names a zone.",
)
@options.add_local_batch_options
def scan_recordings(
    paths: tuple[str, ...],
    dbs: tuple[str, ...],
    output_format: OutputFormat,
    plot: str | None,
    start_time: datetime | None,
    batch: op.Batch,
) -> None:
    """List every play of a catalogue track in recordings, or in a live stream if PATH is -.

    \b
    Examples:
      omnipulse scan show.mp3 --db music.db --csv > airplay.csv
      curl -sN https://radio.example/live.mp3 | omnipulse scan - --db music.db
    """
    is_live = "-" in paths
    if is_live and len(paths) > 1:
        raise click.UsageError("a live stream (-) is scanned on its own")
    if is_live and os.isatty(0):
        raise click.UsageError("- reads audio from a pipe, and standard input is a terminal")
    files = [] if is_live else op.find_audio(paths)
    if len(files) > 1 and (output_format == "labels" or start_time):
        raise click.UsageError("--labels and --start-time are for one recording at a time")

    plotted_plays: list[op.Play] = []

    def iter_plays(catalogue: op.Catalogue) -> Iterator[op.Play]:
        if is_live:
            plays = _scan_stdin(catalogue, get_selected_stream(paths[0]), start_time)
        elif len(files) == 1:
            plays = _scan_file(catalogue, files[0], start_time)
        else:
            plays = catalogue.scan_all(files, **batch)
        try:
            for play in plays:
                if plot:
                    plotted_plays.append(play)
                yield play
        except op.AudioError as error:  # The plays before the error are still plotted.
            report_error(error)

    with op.Catalogue(*dbs, create=False) as catalogue, options.open_figure(plot) as figure:
        if output_format == "table":
            _print_play_table(iter_plays(catalogue), show_queries=len(files) > 1)
        else:
            print_records(
                map(serialize_play, iter_plays(catalogue)),
                output_format,
                csv_fields=[field.name for field in fields(op.Play)],
                make_label=_make_label,
            )
        if figure is not None:
            op.plots.timeline_figure(plotted_plays, figure)


def _scan_file(
    catalogue: op.Catalogue, path: str, start_time: datetime | None
) -> Iterator[op.Play]:
    with tqdm(unit=" s", unit_scale=True, delay=1, leave=False, disable=None) as bar:
        for play in catalogue.scan(
            path, start_time=start_time, on_progress=lambda seconds: bar.update(seconds - bar.n)
        ):
            bar.clear()
            yield play


def _scan_stdin(
    catalogue: op.Catalogue, stream_index: int | None, start_time: datetime | None
) -> Iterator[op.Play]:
    def report_start(play: op.Play) -> None:
        track_name = format_track_name(serialize_play(play))
        print_status(f"{format_duration(play.query_start)} now playing: {track_name}")

    with _close_stdin_on_signals(), open(0, "rb", 0, closefd=False) as stream:
        stream.name = "-"
        source = op.select_stream(stream, stream_index)
        yield from catalogue.scan(source, live=True, start_time=start_time, on_start=report_start)


@contextmanager
def _close_stdin_on_signals() -> Iterator[None]:
    """Turn SIGINT and SIGTERM into end of file on stdin, so that the current play is reported."""

    def redirect_stdin(*_: object) -> None:
        with open(os.devnull, "rb") as null_device:
            os.dup2(null_device.fileno(), 0)  # Python retries the interrupted read, and gets EOF.

    signals = (signal.SIGINT, signal.SIGTERM)
    previous_handlers = {number: signal.signal(number, redirect_stdin) for number in signals}
    try:
        yield
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _make_label(play: Record) -> tuple[float, float, str]:
    text = format_tags(play) if play["title"] else os.path.basename(play["track"])
    return play["query_start"], play["query_end"], text


def _print_play_table(plays: Iterable[op.Play], *, show_queries: bool) -> None:
    """Print each play as it arrives, with a header for each recording."""
    current_query, play_count = None, 0
    for play in plays:
        if play.query != current_query:
            if show_queries:
                print_line("\n" * bool(play_count) + escape_control_characters(play.query))
            last_header = f"{'UTC':<21}track" if play.start_time else "track"
            print_line(TABLE_ROW.format(*TABLE_HEADERS, last_header))
        current_query, play_count = play.query, play_count + 1
        times_s = play.query_start, play.query_end, play.track_start, play.track_end
        timestamp = f"{play.start_time:%Y-%m-%d %H:%M:%S}  " if play.start_time else ""
        row = TABLE_ROW.format(
            *map(format_duration, times_s),
            f"{play.score:.2f}",
            f"{play.tempo:.2f}",
            f"{play.pitch:+.1f}",
            f"{play.share:.0%}",
            timestamp + format_track_name(serialize_play(play)),
        )
        print_line(escape_control_characters(row))
    print_status(format_count(play_count, "play"))
