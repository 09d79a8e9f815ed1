"""The ``experiment`` command, which reproduces the silence/sine/noise experiment."""

from dataclasses import asdict

import click

import omnipulse as op
from omnipulse.cli import options
from omnipulse.cli.formatting import Column, OutputFormat, print_json, print_line, print_records
from omnipulse.settings import ENGINES
lazy from omnipulse.similarity.experiments import PUBLISHED

L2_COLUMN = Column("flattened L2", "{l2:.3f}")
TABLE_COLUMNS = {
    "silence": (
        Column("from silence to", "{name}"),
        Column("published SW", "{published:.6f}"),
        Column("SW", "{sw:.5f}"),
        L2_COLUMN,
    ),
    "shift": (Column("burst moved, samples", "{name}"), Column("SW", "{sw:.3f}"), L2_COLUMN),
    "pitch": (Column("tone moved, semitones", "{name}"), Column("SW", "{sw:.3f}"), L2_COLUMN),
}


@click.command("experiment")
@click.option("--engine", type=click.Choice(ENGINES), default="fast", show_default=True,
              help="The scattering implementation.")  # fmt: skip
@options.plot
@options.add_format_options("json")
def run_experiment(engine: str, plot: str | None, output_format: OutputFormat) -> None:
    """Reproduce the silence/sine/noise experiment, and show where L2 saturates.

    \b
    Example:
      omnipulse experiment --plot experiment.png
    """
    with options.open_figure(plot) as figure:
        result = op.experiment(engine=engine)
        if figure is not None:
            op.plots.experiment_figure(result, figure)
    tables = asdict(result)
    tables["silence"]["published"] = PUBLISHED
    if output_format == "json":
        print_json(tables)
        return
    for index, (key, columns) in enumerate(TABLE_COLUMNS.items()):
        if index:
            print_line()
        rows = (
            {"name": name} | {metric: distances[name] for metric, distances in tables[key].items()}
            for name in tables[key]["sw"]
        )
        print_records(rows, output_format, columns=columns)
