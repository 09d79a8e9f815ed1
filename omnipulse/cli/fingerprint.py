"""The ``fingerprint`` command, which saves similarity fingerprints as .npz files."""

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import OutputFormat, format_count, print_json, print_status
lazy from omnipulse.similarity.saving import iter_saved_fingerprints


@click.command("fingerprint")
@options.paths
@click.option("--out", "output_directory", required=True, metavar="DIR",
              help="The output directory.")  # fmt: skip
@options.add_stream_option("paths")
@options.add_format_options("json")
@options.add_batch_options
@options.add_settings_options
def write_fingerprints(
    paths: tuple[str, ...],
    output_directory: str,
    output_format: OutputFormat,
    batch: op.Batch,
    settings: op.Settings | None,
) -> None:
    """Save .npz fingerprints, which rank, compare and matrix accept in place of audio.

    \b
    Example:
      omnipulse fingerprint data/ --out fingerprints/
    """
    file_count = 0
    for saved, file in iter_saved_fingerprints(paths, output_directory, settings=settings, **batch):
        file_count += 1
        if output_format == "json":
            print_json({"track": saved.track, "duration": saved.duration, "file": str(file)})
    print_status(f"wrote {format_count(file_count, 'fingerprint')} to {output_directory}")
