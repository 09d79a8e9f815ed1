"""The output of ``compare DIRECTORY DIRECTORY``: the distance between two sets of sounds."""

from dataclasses import asdict

import omnipulse as op
from omnipulse.cli.formatting import OutputFormat, print_line, print_records
from omnipulse.cli.sources import read_sounds


def print_set_distance(
    a: str,
    b: str,
    dbs: tuple[str, ...] | None,
    output_format: OutputFormat,
    batch: op.Batch,
    settings: op.Settings | None,
) -> None:
    """Compare the files under `a` and `b`, or the tracks under them in the catalogues `dbs`."""
    if dbs:
        first, second = (read_sounds([path], dbs, settings)[0] for path in (a, b))
        result = op.compare_sets(first, second)
    else:
        result = op.compare_sets(a, b, settings=settings, **batch)
    if output_format == "table":
        print_line(f"set distance: {result.distance:.4f} ± {result.standard_error:.4f}")
        print_line(f"p-value: {result.p_value:.3f} ({result.a_count} and {result.b_count} sounds)")
    else:
        record = {"a": a, "b": b, **asdict(result)}
        print_records([record], output_format, csv_fields=list(record))
