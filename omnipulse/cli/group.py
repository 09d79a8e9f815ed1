"""The ``group`` command, which clusters sounds and maps them."""

from dataclasses import asdict

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import Column, OutputFormat, format_count, print_records, print_status
from omnipulse.cli.sources import read_sounds

COLUMNS = (
    Column("group", "{group}"),
    Column("", lambda sound: "medoid" if sound["is_medoid"] else "", "left"),
    Column("x", "{x:.2f}"),
    Column("y", "{y:.2f}"),
    Column("track", "{track}", "left"),
)
CSV_FIELDS = ("track", "group", "is_medoid", "x", "y")


@click.command("group")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.dbs
@click.option("--groups", type=click.IntRange(1), metavar="N",
              help="Number of groups.  [default: chosen from the sounds]")  # fmt: skip
@click.option("--link-to", type=click.Path(file_okay=False), metavar="DIRECTORY",
              help="Also create a directory of links here for each group.")  # fmt: skip
@options.plot
@options.add_stream_option("paths")
@options.add_format_options("json", "csv")
@options.add_batch_options
@options.add_settings_options
def list_groups(
    paths: tuple[str, ...],
    dbs: tuple[str, ...],
    groups: int | None,
    link_to: str | None,
    plot: str | None,
    output_format: OutputFormat,
    batch: op.Batch,
    settings: op.Settings | None,
) -> None:
    """Sort files, or the tracks of a catalogue, into groups that sound alike.

    With --db, PATH selects the catalogued tracks under it.

    \b
    Examples:
      omnipulse group data/ --plot map.png --link-to sorted/
      omnipulse group --db samples.db --groups 20 --csv
    """
    with options.open_figure(plot) as figure:
        source, settings = read_sounds(paths, dbs, settings)
        sounds = op.group_sounds(source, groups=groups, settings=settings, **batch)
        if figure is not None:
            op.plots.group_figure(sounds, figure)
    if output_format == "table":
        sounds.sort(key=lambda sound: (sound.group, not sound.is_medoid))
    print_records(map(asdict, sounds), output_format, columns=COLUMNS, csv_fields=CSV_FIELDS)
    if link_to is not None:
        directories = op.link_groups(sounds, link_to)
        print_status(f"linked {format_count(len(directories), 'group')} in {link_to}")
