"""The ``matrix`` command, which writes all pairwise distances as CSV."""

import csv
from pathlib import Path

import click
lazy import numpy as np

import omnipulse as op
from omnipulse.atomic_write import write_atomically
from omnipulse.cli import options
from omnipulse.cli.formatting import escape_csv_cell, format_count, print_status
lazy from omnipulse.parallel import map_parallel

COST_PER_CELL_S = 4e-7


@click.command("matrix")
@options.paths
@click.option("--out", "output_path", required=True, metavar="FILE.csv", help="The output file.")
@options.metric
@options.plot
@options.add_stream_option("paths")
@options.add_batch_options
@options.add_settings_options
def write_matrix(
    paths: tuple[str, ...],
    output_path: str,
    metric: str,
    plot: str | None,
    batch: op.Batch,
    settings: op.Settings | None,
) -> None:
    """Write the distances between all pairs of files.

    \b
    Example:
      omnipulse matrix data/ --out distances.csv
    """
    # Both outputs are opened first, so that an unwritable path fails before any computation.
    with (
        options.open_figure(plot) as figure,
        write_atomically(output_path, "csv") as temporary_path,
    ):
        matrix = op.matrix(paths, metric=metric, settings=settings, **batch)
        if not matrix.tracks:
            raise op.InputError(f"{output_path}: not written, as there is no audio to measure")
        _write_csv(matrix, temporary_path, batch.get("jobs"))
        if figure is not None:
            op.plots.matrix_figure(matrix, figure, metric=metric)
    clip_count = format_count(len(matrix.tracks), "clip")
    print_status(f"wrote the distances between {clip_count} to {output_path}")


def _write_csv(matrix: op.DistanceMatrix, path: Path, jobs: int | None) -> None:
    """Write the matrix. Formatting takes longer than computing it, so the workers share that."""
    names = [escape_csv_cell("track", track) for track in matrix.tracks]
    rows = map_parallel(
        _format_row,
        list(matrix.distances),
        estimate_cost=lambda row: COST_PER_CELL_S * len(row),
        jobs=jobs,
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL).writerow(["", *names])
        name_writer = csv.writer(file, lineterminator="", quoting=csv.QUOTE_ALL)
        for name, (_, text) in zip(names, rows, strict=True):
            name_writer.writerow([name])
            file.write(text)


def _format_row(distances: np.ndarray) -> str:
    return ",%.8g" * len(distances) % tuple(distances.tolist()) + "\n"
