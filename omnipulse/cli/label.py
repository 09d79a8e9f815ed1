"""The ``label`` command, which classifies sounds from labelled examples."""

from dataclasses import asdict

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import (
    Column,
    OutputFormat,
    print_json,
    print_line,
    print_records,
    print_status,
)
from omnipulse.cli.sources import read_sounds
lazy from omnipulse.similarity.classification import fit_classifier_for

COLUMNS = (
    Column("label", lambda sound: sound["label"] or "-", "left"),
    Column("confidence", "{confidence:.2f}"),
    Column("best label", "{best_label}", "left"),
    Column("runner-up", "{runner_up}", "left"),
    Column("track", "{track}", "left"),
)
CSV_FIELDS = ("track", "label", "best_label", "confidence", "runner_up")


@click.command("label")
@click.argument("paths", metavar="[PATH]...", nargs=-1)
@click.option("--examples", required=True, metavar="DIRECTORY_OR_CSV",
              help="One subdirectory per label, or a CSV of file names and labels.")  # fmt: skip
@options.dbs
@click.option("--min-confidence", type=click.FloatRange(0, 1), default=0.5, metavar="P",
              show_default=True, help="Give no label below this confidence.")  # fmt: skip
@click.option("--evaluate", is_flag=True,
              help="Cross-validate on the examples, and print the confusion matrix.")  # fmt: skip
@options.plot
@options.add_stream_option("paths")
@options.add_format_options("json", "csv")
@options.add_batch_options
@options.add_settings_options
def label_files(
    paths: tuple[str, ...],
    examples: str,
    dbs: tuple[str, ...],
    min_confidence: float,
    evaluate: bool,
    plot: str | None,
    output_format: OutputFormat,
    batch: op.Batch,
    settings: op.Settings | None,
) -> None:
    """Label files, or the tracks of a catalogue, from labelled examples.

    With --db, PATH selects the catalogued tracks under it. --plot draws the confusion matrix of
    the examples.

    \b
    Examples:
      omnipulse label data/ --examples data/labels.csv
      omnipulse label --examples data/labels.csv --evaluate --plot confusion.png
    """
    only_evaluate = evaluate and not paths and not options.is_given("dbs")
    with options.open_figure(plot) as figure:
        sounds, settings = ([], settings) if only_evaluate else read_sounds(paths, dbs, settings)
        classifier = fit_classifier_for(sounds, examples, settings, **batch)
        if figure is not None:
            op.plots.confusion_figure(classifier, figure)
    if only_evaluate:
        _print_evaluation(classifier, output_format)
        return
    if evaluate:
        print_status(_format_accuracy(classifier))
    labelled = op.label_sounds(sounds, classifier, min_confidence=min_confidence, **batch)
    print_records(map(asdict, labelled), output_format, columns=COLUMNS, csv_fields=CSV_FIELDS)


def _format_accuracy(classifier: op.SoundClassifier) -> str:
    return (
        f"cross-validated accuracy: {classifier.accuracy_:.1%} "
        f"({classifier.confusion_matrix_.sum()} examples, {len(classifier.classes_)} classes)"
    )


def _print_evaluation(classifier: op.SoundClassifier, output_format: OutputFormat) -> None:
    labels, matrix = classifier.classes_.tolist(), classifier.confusion_matrix_.tolist()
    if output_format == "json":
        print_json({"accuracy": classifier.accuracy_, "labels": labels, "confusion_matrix": matrix})
    elif output_format == "csv":
        cells = (
            {"label": label, "predicted": predicted, "count": count}
            for label, row in zip(labels, matrix, strict=True)
            for predicted, count in zip(labels, row, strict=True)
        )
        print_records(cells, output_format, csv_fields=("label", "predicted", "count"))
    else:
        rows = (
            {"number": index + 1, "label": label, "recall": row[index] / sum(row)}
            | {f"count_{column}": count or "." for column, count in enumerate(row)}
            for index, (label, row) in enumerate(zip(labels, matrix, strict=True))
        )
        columns = [
            Column("", "{number}"),
            Column("label", "{label}", "left"),
            Column("recall", "{recall:.0%}"),
            *(Column(str(index + 1), f"{{count_{index}}}") for index in range(len(labels))),
        ]
        print_records(rows, output_format, columns=columns)
        print_line(f"\n{_format_accuracy(classifier)}")
