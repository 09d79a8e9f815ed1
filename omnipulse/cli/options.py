"""Arguments and options that several commands share."""

import functools
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from typing import Any

import click
from click.core import ParameterSource
lazy from matplotlib.figure import Figure
lazy from platformdirs import user_data_path

import omnipulse as op
from omnipulse.cli.formatting import OutputFormat, escape_control_characters, report_error
from omnipulse.errors import InputError
from omnipulse.settings import AUTO, CLOUDS, ENGINES, METRICS, Settings

type Command = Callable[..., None]

FORMAT_HELP: dict[OutputFormat, str] = {
    "json": "Print JSON, one object per line.",
    "csv": "Print CSV.",
    "labels": "Print Audacity labels.",
    "paths": "Print only the paths, one per line.",
}
SETTING_TYPES_AND_HELP: dict[str, tuple[Any, str]] = {
    "sample_rate": (int, "Resample to this rate, in hertz."),
    "J": (int, "The longest wavelet spans 2^J samples."),
    "Q": (int, "Wavelets per octave."),
    "T": (int, "Hop between frames, in samples; a power of two."),
    "order": (int, "Scattering order, 1 or 2.  [default: 1 if learned, else 2]"),
    "engine": (click.Choice(ENGINES), "The scattering implementation."),
    "cloud": (click.Choice(CLOUDS), "The type of point cloud.  [default: learned]"),
    "slices": (int, "Number of projection directions.  [default: 128 if learned, else 256]"),
    "p": (int, "Wasserstein order, 1 or 2."),
    "quantiles": (
        str,
        "Quantiles per slice, or 'none' for exact.  [default: 8 if learned, else 12]",
    ),
    "seed": (int, "Seed of the projection directions."),
}


def get_default_dbs() -> list[str]:
    """Return the default of ``--db``: the catalogue in the user's data directory."""
    return [str(user_data_path("omnipulse", appauthor=False) / "catalogue.db")]


def _require_single_db(ctx: click.Context, _: click.Parameter, dbs: tuple[str, ...]) -> str:
    if len(dbs) > 1:
        raise click.BadParameter("this command changes one catalogue at a time")
    return dbs[0]


paths = click.argument("paths", metavar="PATH...", nargs=-1, required=True)
db = click.option(
    "--db",
    metavar="FILE",
    multiple=True,
    default=get_default_dbs,
    callback=_require_single_db,
    help="The catalogue.  [default: in your data directory]",
)
dbs = click.option(
    "--db",
    "dbs",
    metavar="FILE",
    multiple=True,
    default=get_default_dbs,
    help="The catalogue; repeat to search several as one.  [default: in your data directory]",
)
jobs = click.option(
    "--jobs",
    type=click.IntRange(1, 4096),
    metavar="N",
    help="Number of worker processes.  [default: all cores]",
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address."
)
stream = click.option(
    "--stream",
    type=click.IntRange(0),
    metavar="N",
    help="Read audio stream N, counted from 0.  [default: each file's default stream]",
)
metric = click.option(
    "--metric",
    type=click.Choice(METRICS),
    default="sw",
    show_default=True,
    help="Sliced Wasserstein, or a baseline.",
)
plot = click.option("--plot", metavar="FILE", help="Also write a figure (.png, .svg or .pdf).")


def is_given(name: str) -> bool:
    """Return whether the user set the parameter `name`, as opposed to leaving its default."""
    return click.get_current_context().get_parameter_source(name) is not ParameterSource.DEFAULT


def add_format_options(*formats: OutputFormat, **help_texts: str) -> Callable[[Command], Command]:
    """Add one mutually exclusive flag per format, such as ``--json`` and ``--csv``.

    The command receives `output_format`, which is ``"table"`` if no flag is given.
    `help_texts` replaces the help text of a format.
    """

    def add_flags(command: Command) -> Command:
        @functools.wraps(command)
        def invoke_with_format(**values: Any) -> None:
            selected = [name for name in formats if values.pop(f"as_{name}")]
            if len(selected) > 1:
                *others, last = (f"--{name}" for name in formats)
                raise click.UsageError(f"choose one of {', '.join(others)} and {last}")
            command(**values, output_format=selected[0] if selected else "table")

        for name in reversed(formats):
            flags = ["--labels", "--audacity"] if name == "labels" else [f"--{name}"]
            help_text = help_texts.get(name, FORMAT_HELP[name])
            click.option(*flags, f"as_{name}", is_flag=True, help=help_text)(invoke_with_format)
        return invoke_with_format

    return add_flags


def add_stream_option(argument_name: str) -> Callable[[Command], Command]:
    """Add ``--stream``, which applies to the path or paths in the parameter `argument_name`."""

    def add_option(command: Command) -> Command:
        @stream
        @functools.wraps(command)
        def invoke_with_stream(stream: int | None, **values: Any) -> None:
            argument = values[argument_name]
            if isinstance(argument, str):
                values[argument_name] = op.select_stream(argument, stream)
            else:
                values[argument_name] = tuple(op.select_stream(path, stream) for path in argument)
            command(**values)

        return invoke_with_stream

    return add_option


def make_batch_options(jobs: int | None) -> op.Batch:
    """Return batch options that show a progress bar, and report a failed input and continue."""
    return {"jobs": jobs, "on_error": report_error, "progress": True}


def add_local_batch_options(command: Command) -> Command:
    """Add ``--jobs``. The command receives `batch`, an `omnipulse.Batch`."""

    @jobs
    @functools.wraps(command)
    def invoke_with_batch(jobs: int | None, **values: Any) -> None:
        command(**values, batch=make_batch_options(jobs))

    return invoke_with_batch


def add_batch_options(command: Command) -> Command:
    """Add ``--jobs`` and ``--scheduler``. The command receives `batch`, an `omnipulse.Batch`.

    With ``--scheduler``, the cluster stays connected until the command returns.
    """

    @add_local_batch_options
    @scheduler
    @functools.wraps(command)
    def invoke_with_cluster(batch: op.Batch, scheduler: str | None, **values: Any) -> None:
        with ExitStack() as stack:
            if scheduler:
                batch |= stack.enter_context(op.Cluster(scheduler)).batch()
            command(**values, batch=batch)

    return invoke_with_cluster


def add_settings_options(command: Command) -> Command:
    """Add one option per field of `Settings`. The command receives `settings`, or None."""

    @functools.wraps(command)
    def invoke_with_settings(**values: Any) -> None:
        arguments = {name: values.pop(name) for name in SETTING_TYPES_AND_HELP}
        arguments = {name: value for name, value in arguments.items() if is_given(name)}
        quantiles = str(arguments.get("quantiles", "")).lower()
        if quantiles in ("none", "0"):
            arguments["quantiles"] = None
        elif quantiles.isdecimal():
            arguments["quantiles"] = int(quantiles)
        try:
            settings = Settings(**arguments) if arguments else None
        except InputError as error:
            raise click.UsageError(str(error)) from error
        command(**values, settings=settings)

    for field in reversed(fields(Settings)):
        value_type, help_text = SETTING_TYPES_AND_HELP[field.name]
        short_flags = [f"-{field.name}"] if len(field.name) == 1 else []
        click.option(
            f"--{field.name.replace('_', '-')}",
            *short_flags,
            field.name,
            type=value_type,
            default=None if field.default is AUTO else field.default,
            metavar="N" if value_type in (int, str) else None,
            show_default=True,
            help=help_text,
        )(invoke_with_settings)
    return invoke_with_settings


def apply_given_settings(stored: Settings, settings: Settings) -> Settings:
    """Return `stored` with those fields of `settings` that the user gave as options."""
    names = filter(is_given, SETTING_TYPES_AND_HELP)
    return stored.with_changes(**{name: getattr(settings, name) for name in names})


@contextmanager
def open_catalogue(dbs: tuple[str, ...], settings: Settings | None) -> Iterator[op.Catalogue]:
    """Open existing catalogues, and require any settings options to match the stored settings."""
    with op.Catalogue(*dbs, create=False) as catalogue:
        try:
            if settings:
                apply_given_settings(catalogue.settings, settings).require_same(catalogue.settings)
        except InputError as error:
            raise InputError(f"{dbs[0]}: {error}") from error
        yield catalogue


@contextmanager
def open_figure(path: str | None) -> Iterator[Figure | None]:
    """Yield the figure for ``--plot`` and save it on exit, or yield None if `path` is None."""
    with ExitStack() as stack:
        try:
            figure = None if path is None else stack.enter_context(op.plots.saving(path))
        except InputError as error:
            message = escape_control_characters(error)
            raise click.BadParameter(message, param_hint="--plot") from error
        yield figure
