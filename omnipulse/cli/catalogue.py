"""The ``add``, ``list`` and ``remove`` commands, which maintain a catalogue."""

from collections import Counter

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import (
    Column,
    OutputFormat,
    escape_control_characters,
    format_count,
    format_duration,
    format_track_path,
    print_json,
    print_line,
    print_records,
    print_status,
    report_error,
)
lazy from omnipulse.catalogue.serialization import serialize_track

TRACK_COLUMNS = (
    Column("length", lambda track: format_duration(track["duration"])),
    Column("artist", "{artist}", "left"),
    Column("title", "{title}", "left"),
    Column("album", "{album}", "left"),
    Column("track", format_track_path, "left"),
)


@click.command("add")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.db
@click.option(
    "--exclude", metavar="GLOB", multiple=True, help="Skip matching files and directories."
)
@click.option("--rebuild", is_flag=True, help="Read files again, even if they seem unchanged.")
@click.option("--segments", is_flag=True, help="Also store what `find --db` needs.")
@options.add_stream_option("paths")
@options.add_format_options("json")
@options.add_settings_options
@options.add_batch_options
def add_tracks(
    paths: tuple[str, ...],
    db: str,
    exclude: tuple[str, ...],
    rebuild: bool,
    segments: bool,
    output_format: OutputFormat,
    batch: op.Batch,
    settings: op.Settings | None,
) -> None:
    """Add files and directories to a catalogue. Run it again to pick up changes.

    The settings apply to the similarity fingerprints. The first `add` fixes them, and --rebuild
    converts the catalogue to others. Without PATH, --rebuild and --segments apply to every track.

    \b
    Examples:
      omnipulse add ~/Music --exclude "Podcasts" --db music.db
      omnipulse add --rebuild --cloud learned --db music.db
    """
    if not (paths or rebuild or segments):
        raise click.UsageError("give the files or directories to add")
    counts: Counter[str] = Counter()

    def report_change(track: op.Track, change: str) -> None:
        counts[change] += 1
        if output_format == "json":
            print_json({**serialize_track(track), "change": change})

    def report_failure(error: op.AudioError) -> None:
        counts["failed"] += 1
        report_error(error)

    batch["on_error"] = report_failure
    with op.Catalogue(db) as catalogue:
        catalogue.add(
            paths or None,
            exclude=exclude,
            rebuild=rebuild,
            segments=segments,
            settings=settings and options.apply_given_settings(catalogue.settings, settings),
            on_track=report_change,
            **batch,
        )
        track_count = len(catalogue)
    changes = sorted(counts, key=lambda change: (change == "failed", change))
    summary = ", ".join(f"{counts[change]} {change}" for change in changes) or "nothing added"
    summary += f"; {format_count(track_count, 'track')} in {db}"
    if output_format == "table":
        print_line(escape_control_characters(summary))
    elif counts["failed"]:
        print_status(summary)


@click.command("list")
@options.dbs
@options.add_format_options("json")
def list_tracks(dbs: tuple[str, ...], output_format: OutputFormat) -> None:
    """List the tracks in a catalogue, and mark those whose files are missing.

    \b
    Example:
      omnipulse list --db music.db
    """
    with op.Catalogue(*dbs, create=False) as catalogue:
        tracks = catalogue.tracks()
    print_records(map(serialize_track, tracks), output_format, columns=TRACK_COLUMNS)
    if output_format == "table":
        total_duration = format_duration(sum(track.duration for track in tracks))
        print_status(f"{format_count(len(tracks), 'track')}, {total_duration} in all")


@click.command("remove")
@click.argument("paths", metavar="[TRACK]...", nargs=-1)
@options.db
@click.option("--missing", is_flag=True, help="Remove only tracks whose files are missing.")
@click.option("--dry-run", is_flag=True, help="Only list what would be removed.")
@options.add_format_options("json")
def remove_tracks(
    paths: tuple[str, ...], db: str, missing: bool, dry_run: bool, output_format: OutputFormat
) -> None:
    """Remove tracks or whole directories from a catalogue. No audio file is modified.

    --missing alone keeps the tracks of a drive that may be unplugged. With paths, it removes every
    missing track under them.

    \b
    Examples:
      omnipulse remove ~/Music/Demos --db music.db
      omnipulse remove --missing --dry-run --db music.db
    """
    if not (paths or missing):
        raise click.UsageError("give the tracks to remove, or --missing")
    with op.Catalogue(db, create=False) as catalogue:
        if missing:
            tracks = catalogue.remove_missing(paths or None, dry_run=dry_run, on_error=report_error)
        else:
            tracks = catalogue.remove(paths, dry_run=dry_run, on_error=report_error)
    print_records(map(serialize_track, tracks), output_format, columns=TRACK_COLUMNS)
    print_status(f"{'would remove' if dry_run else 'removed'} {format_count(len(tracks), 'track')}")
