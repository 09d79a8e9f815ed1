"""The ``find`` command, which locates the events in recordings that sound like some examples."""

from contextlib import ExitStack
from dataclasses import asdict, fields

import click
lazy from tqdm import tqdm

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import (
    Column,
    OutputFormat,
    Record,
    format_duration,
    print_records,
    print_status,
)

COLUMNS = (
    Column("", "{rank}"),
    Column("distance", "{distance:.4f}"),
    Column("start", lambda match: format_duration(match["start"])),
    Column("end", lambda match: format_duration(match["end"])),
    Column("track", "{track}", "left"),
)


@click.command("find")
@click.argument("examples", metavar="EXAMPLE...", nargs=-1, required=True)
@click.option("--in", "paths", metavar="PATH", multiple=True,
              help="A recording or a directory to search; repeat for several.")  # fmt: skip
@options.dbs
@click.option("--not", "negatives", metavar="EXAMPLE", multiple=True,
              help="A sound to rank lower; repeat for several.")  # fmt: skip
@click.option("--top", type=click.IntRange(1), metavar="N",
              help="Number of hits.  [default: 10, or all within --max-distance]")  # fmt: skip
@click.option("--max-distance", type=click.FloatRange(0), metavar="D",
              help="Omit hits beyond this distance. Unrelated sounds are at about 1.")  # fmt: skip
@options.plot
@options.add_stream_option("paths")
@options.add_format_options("json", "csv", "labels")
@options.add_batch_options
def find_segments(
    examples: tuple[str, ...],
    paths: tuple[str, ...],
    dbs: tuple[str, ...],
    negatives: tuple[str, ...],
    top: int | None,
    max_distance: float | None,
    plot: str | None,
    output_format: OutputFormat,
    batch: op.Batch,
) -> None:
    """List where in recordings, or in a catalogue, something sounds like the examples.

    \b
    Examples:
      omnipulse find data/drum_snare_hard.flac data/sn_dolf.flac --in data/loop_breakbeat.flac
      omnipulse find owl.wav --not dog.wav --in night.flac --labels > labels.txt
      omnipulse add field/ --db field.db --segments && omnipulse find owl.wav --db field.db
    """
    if paths and options.is_given("dbs"):
        raise click.UsageError("give either --in or --db, not both")
    if output_format == "labels" and len(op.find_audio(paths, fingerprints=True)) != 1:
        raise click.UsageError("--labels is for one recording at a time, given with --in")
    with options.open_figure(plot) as figure, ExitStack() as stack:
        bar = stack.enter_context(tqdm(unit=" s", delay=1, leave=False, disable=None))
        matches = op.find_similar_segments(
            examples,
            paths or stack.enter_context(op.Catalogue(*dbs, create=False)),
            negatives=negatives,
            top=top,
            max_distance=max_distance,
            on_progress=lambda seconds: bar.update(round(seconds) - bar.n),
            **batch,
        )
        if figure is not None:
            op.plots.segment_matches_figure(matches, figure)
    if not matches:
        print_status("no hits")
    records: list[Record] = list(map(asdict, matches))
    if output_format != "json":
        records = [{"rank": rank, **record} for rank, record in enumerate(records, 1)]
    print_records(
        records,
        output_format,
        columns=COLUMNS,
        csv_fields=[field.name for field in fields(op.SegmentMatch)],
        make_label=lambda hit: (hit["start"], hit["end"], f"{hit['rank']}: {hit['distance']:.3f}"),
    )
