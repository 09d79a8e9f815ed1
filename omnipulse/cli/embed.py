"""The ``embed`` command, which writes one vector per sound for other tools."""

from pathlib import Path

import click

import omnipulse as op
from omnipulse.atomic_write import check_output_path
from omnipulse.cli import options
from omnipulse.cli.formatting import (
    OutputFormat,
    format_count,
    print_json,
    print_records,
    print_status,
)
from omnipulse.cli.sources import read_sounds
lazy from omnipulse.similarity.embeddings import get_feature_names


@click.command("embed")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@options.dbs
@click.option("--out", "output_path", metavar="FILE.npz",
              help="Write the arrays tracks, embeddings and settings to this file.")  # fmt: skip
@options.add_stream_option("paths")
@options.add_format_options("json", "csv")
@options.add_batch_options
@options.add_settings_options
def write_embeddings(
    paths: tuple[str, ...],
    dbs: tuple[str, ...],
    output_path: str | None,
    output_format: OutputFormat,
    batch: op.Batch,
    settings: op.Settings | None,
) -> None:
    """Write a vector for each file, or for each track of a catalogue.

    The Euclidean distance between two vectors is the distance that compare prints. With --db, PATH
    restricts the catalogue to those directories, and no audio is read.

    \b
    Examples:
      omnipulse embed data/ --out embeddings.npz
      omnipulse embed --db music.db --csv > embeddings.csv
    """
    if output_path is None and output_format == "table":
        raise click.UsageError("give --out FILE.npz, --json or --csv")
    if output_path is not None:
        check_output_path(output_path, "embeddings", paths)
        if not Path(output_path).expanduser().parent.is_dir():
            raise op.InputError(f"{output_path}: cannot be written: its directory does not exist")
    sounds, settings = read_sounds(paths, dbs, settings)
    result = op.embed_sounds(sounds, settings=settings, **batch)
    if not result.tracks:
        raise op.InputError("there are no sounds to embed")
    if output_path is not None:
        result.save(output_path)
        print_status(f"wrote {format_count(len(result), 'embedding')} to {output_path}")
    if output_format == "json":
        for track, embedding in zip(result.tracks, result.embeddings, strict=True):
            print_json({"track": track, "embedding": embedding.tolist()})
    elif output_format == "csv":
        print_records(result, "csv", csv_fields=["track", *get_feature_names(result.settings)])
