"""The ``compare`` command, which measures the distance between two files and aligns them."""

import os
from dataclasses import asdict
from functools import partial

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.compare_sets import print_set_distance
from omnipulse.cli.formatting import (
    Column,
    OutputFormat,
    Record,
    format_interval,
    print_line,
    print_records,
)
from omnipulse.errors import capture_warnings
lazy from omnipulse.audio.decoder import open_audio
lazy from omnipulse.similarity.fingerprints import is_fingerprint_file
lazy from omnipulse.similarity.ranking import compare_with_fingerprints

CSV_FIELDS = ("a", "b", "metric", "distance", "offset", "drift_ppm")
SPAN_COLUMNS = (
    Column("score", "{score:.2f}"),
    Column("in A", lambda span: format_interval(span["a_start"], span["a_end"])),
    Column("in B", lambda span: format_interval(span["b_start"], span["b_end"])),
    Column("tempo", "{tempo:.2f}"),
    Column("pitch", "{pitch:+.1f}"),
    Column("offset (s)", "{offset:.4f}"),
    Column("drift (ppm)", "{drift_ppm:+.1f}"),
)


@click.command("compare")
@click.argument("a")
@click.argument("b")
@options.dbs
@options.metric
@options.plot
@options.stream
@options.add_format_options(
    "json", "csv", "labels", labels="Print the shared audio as Audacity labels on A."
)
@options.add_batch_options
@options.add_settings_options
def compare_sounds(
    a: str,
    b: str,
    dbs: tuple[str, ...],
    metric: str,
    plot: str | None,
    stream: int | None,
    output_format: OutputFormat,
    batch: op.Batch,
    settings: op.Settings | None,
) -> None:
    """Measure the distance between two files, and locate any audio that they share.

    If A and B are directories, measure how far the set of sounds in B is from the reference set A.
    With --db, the sets are the catalogued tracks under them.

    \b
    Examples:
      omnipulse compare data/bd_haus.flac data/bd_tek.flac
      omnipulse compare real/ generated/
    """
    if stream is not None:
        a, b = _select_streams(a, b, stream)
    catalogues = dbs if options.is_given("dbs") else None
    if catalogues or os.path.isdir(a) or os.path.isdir(b):
        if plot or metric != "sw" or output_format == "labels":
            raise click.UsageError("--plot, --labels and --metric need two files, not directories")
        print_set_distance(a, b, catalogues, output_format, batch, settings)
        return
    with options.open_figure(plot) as figure:
        distance, first, second = compare_with_fingerprints(a, b, metric=metric, settings=settings)
        if figure is not None:
            op.plots.comparison_figure(first, second, figure)
    spans = _align_files(a, b)
    shared = None if spans is None else list(map(asdict, spans))
    if output_format == "table":
        print_line(f"{metric} distance: {distance:.4f}")
        if spans:
            order = "before" if spans[0].offset < 0 else "after"
            print_line(f"shared audio: B starts {abs(spans[0].offset):.4f} s {order} A\n")
            print_records(shared or [], output_format, columns=SPAN_COLUMNS)
        elif spans is not None:
            print_line("no shared audio found")
    elif output_format == "labels":
        if shared is None:
            raise op.InputError("--labels needs two audio files, not a fingerprint file or a pipe")
        print_records(shared, output_format, make_label=partial(_make_label, b))
    else:
        record = {"a": a, "b": b, "metric": metric, "distance": distance, "shared": shared}
        record |= {key: shared[0][key] if shared else None for key in ("offset", "drift_ppm")}
        print_records([record], output_format, csv_fields=CSV_FIELDS)


def _make_label(b: str, span: Record) -> tuple[float, float, str]:
    text = f"{os.path.basename(b)} {format_interval(span['b_start'], span['b_end'])}"
    return span["a_start"], span["a_end"], text


def _select_streams(a: str, b: str, index: int) -> tuple[str, str]:
    """Apply ``--stream`` to both paths, unless only one of them is a file with several streams."""
    a_index, b_index = (index if _has_several_streams(path) else None for path in (a, b))
    if a_index is None and b_index is None:
        a_index = b_index = index
    return op.select_stream(a, a_index), op.select_stream(b, b_index)


def _has_several_streams(path: str) -> bool:
    if not os.path.isfile(path) or is_fingerprint_file(path):
        return False
    with open_audio(path) as decoder:
        return decoder.stream_count > 1


def _align_files(a: str, b: str) -> list[op.Span] | None:
    """Align two files. Return None for an .npz file, which has no audio, or a consumed pipe."""
    if any(is_fingerprint_file(path) or not os.path.isfile(path) for path in (a, b)):
        return None
    with capture_warnings():  # Fingerprinting has already issued the decoder's warnings.
        return op.align(a, b)
